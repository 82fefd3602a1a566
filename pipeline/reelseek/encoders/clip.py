"""Run open_clip's plain CLIP architecture straight from its weights, doing only the work that an embedding needs."""

import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from reelseek.encoders.catalog import Model
from reelseek.encoders.hardware import Hardware
from reelseek.encoders.kernels import Linear, NormedInt8Linear, NormedLinear, attend, mix

QUICK_GELU = 1.702  # QuickGELU(x) is swish(1.702 x) / 1.702
MID_GREY = 128
_PLAIN_SETTINGS = {
    "vision_cfg": {"image_size", "layers", "width", "head_width", "mlp_ratio", "patch_size", "patch_dropout"},
    "text_cfg": {"context_length", "vocab_size", "width", "heads", "layers", "mlp_ratio"},
}


def is_plain_clip(model: Model) -> bool:
    """Whether the model uses no setting beyond those that this module implements."""
    config = model.config
    return (
        model.weights.suffix == ".safetensors"
        and config.keys() - {"quick_gelu"} == {"embed_dim", *_PLAIN_SETTINGS}
        and all(config[tower].keys() <= known for tower, known in _PLAIN_SETTINGS.items())
        and isinstance(config["vision_cfg"].get("layers", 12), int)
    )


class _Weights:
    """A tower's tensors in float32, and the rotation of its residual stream."""

    def __init__(self, model: Model, prefix: str, hardware: Hardware) -> None:
        self._tensors, self._prefix, self._device = load_file(model.weights), prefix, hardware.device
        self.turn: Callable[[Tensor], Tensor] = mix if hardware.int8_limit else lambda x: x

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[self._prefix + name].to(self._device, torch.float32)

    def reader(self, norm: str, weight: Tensor, bias: Tensor | float, gain: float = 1.0) -> tuple[Tensor, Tensor]:
        """A product that reads the stream, with the normalisation's scale and shift folded in."""
        return self.turn(weight * (gain * self[f"{norm}.weight"])), gain * (bias + weight @ self[f"{norm}.bias"])

    def writer(self, name: str, gain: float = 1.0) -> tuple[Tensor, Tensor]:
        return self.turn(self[f"{name}.weight"].T / gain).T, self.turn(self[f"{name}.bias"])


class _Block:
    def __init__(self, weights: _Weights, number: int, heads: int, quick_gelu: bool, hardware: Hardware) -> None:
        at, gain = f"transformer.resblocks.{number}", QUICK_GELU if quick_gelu else 1.0
        normed = NormedInt8Linear if hardware.int8_limit else NormedLinear
        attention = weights[f"{at}.attn.in_proj_weight"], weights[f"{at}.attn.in_proj_bias"]
        widening = weights[f"{at}.mlp.c_fc.weight"], weights[f"{at}.mlp.c_fc.bias"]
        self._heads = heads
        self._project = normed(*weights.reader(f"{at}.ln_1", *attention), hardware)
        self._merge = Linear(*weights.writer(f"{at}.attn.out_proj"), hardware)
        self._widen = normed(
            *weights.reader(f"{at}.ln_2", *widening, gain), hardware, "swish" if quick_gelu else "gelu"
        )
        self._narrow = Linear(*weights.writer(f"{at}.mlp.c_proj", gain), hardware)

    def __call__(self, x: Tensor, causal: bool, only: Tensor | None) -> Tensor:
        """With `only`, finish just that token of each sequence."""
        count, length, width = x.shape
        projected = self._project(x).view(count, length, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
        seen = attend(projected, causal).transpose(1, 2).reshape(count, length, width)
        if only is not None:
            rows = torch.arange(count, device=x.device)
            x, seen = x[rows, only], seen[rows, only]
        x += self._merge(seen)
        x += self._narrow(self._widen(x))
        return x


class _Transformer:
    """From token embeddings to the embedding of one chosen token per sequence."""

    def __init__(
        self, weights: _Weights, model: Model, layers: int, heads: int, head: tuple[str, str], hardware: Hardware
    ) -> None:
        quick_gelu, (norm, projection) = bool(model.config.get("quick_gelu")), head
        with ThreadPoolExecutor(4) as pool:
            self._blocks = list(pool.map(lambda n: _Block(weights, n, heads, quick_gelu, hardware), range(layers)))
        exact = Hardware(hardware.device, torch.float32)
        self._head = NormedLinear(*weights.reader(norm, weights[projection].T, 0.0), exact)

    def __call__(self, x: Tensor, chosen: Tensor, causal: bool) -> Tensor:
        for block in self._blocks:
            x = block(x, causal, chosen if block is self._blocks[-1] else None)
        return self._head(x.float())


class ImageTower:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        config: dict[str, Any] = model.config["vision_cfg"]
        weights = _Weights(model, "visual.", hardware)
        mean, std = (torch.tensor(values, device=hardware.device) for values in model.mean_and_std)
        # Patches are read as they lie in memory, red, green and blue together, and normalised by the weights.
        kernel = weights["conv1.weight"].permute(0, 2, 3, 1) / (255 * std)
        self._patch = kernel.shape[1]
        self._embed = Linear(kernel.flatten(1), (kernel * (MID_GREY - 255 * mean)).sum((1, 2, 3)), hardware)
        self._positions = weights["positional_embedding"].clone()
        self._positions[0] += weights["class_embedding"]
        self._norm = weights["ln_pre.weight"], weights["ln_pre.bias"]
        self._turn, self._dtype = weights.turn, hardware.dtype
        self._stream_dtype = torch.float32 if hardware.device.type == "cpu" else hardware.dtype
        heads = len(kernel) // config.get("head_width", 64)
        self._transformer = _Transformer(weights, model, config.get("layers", 12), heads, ("ln_post", "proj"), hardware)

    def __call__(self, pixels: Tensor) -> Tensor:
        """`pixels` is [pictures, height, width, 3], uint8."""
        size, count = self._patch, len(pixels)
        rows, columns = pixels.shape[1] // size, pixels.shape[2] // size
        grid = pixels[:, : rows * size, : columns * size].reshape(count, rows, size, columns, size * 3)
        patches = grid.transpose(2, 3).reshape(count, rows * columns, -1).to(self._dtype).sub_(MID_GREY)
        x = self._positions.repeat(count, 1, 1)
        x[:, 1:] += self._embed(patches)
        x = self._turn(F.layer_norm(x, x.shape[-1:], *self._norm)).to(self._stream_dtype)
        return self._transformer(x, torch.zeros(count, dtype=torch.long, device=x.device), causal=False)


@cache
def _tokenizer_module() -> ModuleType:
    """open_clip's tokenizer without its package, whose import (timm, torchvision) would double a search's time."""
    package = importlib.util.find_spec("open_clip")
    assert package and package.origin
    spec = importlib.util.spec_from_file_location("open_clip.tokenizer", Path(package.origin).with_name("tokenizer.py"))
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


class TextTower:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        config: dict[str, Any] = model.config["text_cfg"]
        self.tokenizer = _tokenizer_module().SimpleTokenizer(context_length=config.get("context_length", 77))
        weights = _Weights(model, "", hardware)
        self._words, self._positions = weights["token_embedding.weight"], weights["positional_embedding"]
        self._turn = weights.turn
        layers, heads = config.get("layers", 12), config.get("heads", 8)
        self._transformer = _Transformer(weights, model, layers, heads, ("ln_final", "text_projection"), hardware)

    def __call__(self, tokens: Tensor) -> Tensor:
        ends = tokens.argmax(dim=1)
        length = int(ends.max()) + 1  # no token sees those after it, so the padding can go
        return self._transformer(self._turn(self._words[tokens[:, :length]] + self._positions[:length]), ends, True)
