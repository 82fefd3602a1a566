"""Run plain CLIP's image tower straight from its weights, doing only the work that an embedding needs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from reelseek.encoders.catalog import QUICK_GELU, Model
from reelseek.encoders.hardware import Hardware
from reelseek.encoders.kernels import (
    LEAST,
    Activation,
    Linear,
    NormedInt8Linear,
    NormedLinear,
    RowInt8Linear,
    attend,
    mix,
)

MID_GREY = 128


class _Weights:
    """Holds the tower's tensors in float32, and the rotation of its residual stream."""

    def __init__(self, model: Model, hardware: Hardware) -> None:
        self._tensors, self._device = load_file(model.weights), hardware.device
        self.rotate: Callable[[Tensor], Tensor] = mix if hardware.int8_limit else lambda x: x

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[f"visual.{name}"].to(self._device, torch.float32)

    def reader(self, norm: str, weight: Tensor, bias: Tensor | float, gain: float = 1.0) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of a layer that reads the stream, with the norm's scale and shift folded in."""
        return self.rotate(weight * (gain * self[f"{norm}.weight"])), gain * (bias + weight @ self[f"{norm}.bias"])

    def writer(self, name: str, gain: float = 1.0) -> tuple[Tensor, Tensor]:
        return self.rotate(self[f"{name}.weight"].T / gain).T, self.rotate(self[f"{name}.bias"])


class _Block:
    def __init__(self, weights: _Weights, number: int, heads: int, quick_gelu: bool, hardware: Hardware) -> None:
        at, gain = f"transformer.resblocks.{number}", QUICK_GELU if quick_gelu else 1.0
        normed = NormedInt8Linear if hardware.int8_limit else NormedLinear
        attention = weights[f"{at}.attn.in_proj_weight"], weights[f"{at}.attn.in_proj_bias"]
        widening = weights[f"{at}.mlp.c_fc.weight"], weights[f"{at}.mlp.c_fc.bias"]
        self._heads = heads
        self._project = normed(*weights.reader(f"{at}.ln_1", *attention), hardware)
        activation: Activation = "swish" if quick_gelu else "gelu"
        self._widen = normed(*weights.reader(f"{at}.ln_2", *widening, gain), hardware, activation)
        merging, narrowing = weights.writer(f"{at}.attn.out_proj"), weights.writer(f"{at}.mlp.c_proj", gain)
        if hardware.int8_limit and hardware.dtype == torch.float32:  # bf16 leaves too little to gain
            self._merge: Callable[[Tensor], Tensor] = RowInt8Linear(*merging, hardware)
            self._narrow: Callable[[Tensor], Tensor] = RowInt8Linear(*narrowing, hardware, LEAST[activation])
        else:
            self._merge, self._narrow = Linear(*merging, hardware), Linear(*narrowing, hardware)

    def __call__(self, x: Tensor, last: bool) -> Tensor:
        """Apply the block. The last one finishes only the class token."""
        count, length, width = x.shape
        projected = self._project(x).view(count, length, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
        seen = attend(projected).transpose(1, 2).reshape(count, length, width)
        if last:
            x, seen = x[:, 0].contiguous(), seen[:, 0].contiguous()
        x += self._merge(seen)
        x += self._narrow(self._widen(x))
        return x


class ClipImageTower:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        config: dict[str, Any] = model.config["vision_cfg"]
        weights = _Weights(model, hardware)
        mean, std = (torch.tensor(values, device=hardware.device) for values in model.mean_and_std)
        # Patches are read as they lie in memory, red, green and blue together, and normalised by the weights.
        kernel = weights["conv1.weight"].permute(0, 2, 3, 1) / (255 * std)
        self._patch = kernel.shape[1]
        self._embed = Linear(kernel.flatten(1), (kernel * (MID_GREY - 255 * mean)).sum((1, 2, 3)), hardware)
        self._positions = weights["positional_embedding"].clone()
        self._positions[0] += weights["class_embedding"]
        self._norm = weights["ln_pre.weight"], weights["ln_pre.bias"]
        self._rotate, self._dtype = weights.rotate, hardware.dtype
        self._stream_dtype = torch.float32 if hardware.device.type == "cpu" else hardware.dtype
        heads = len(kernel) // config.get("head_width", 64)
        block = partial(
            _Block, weights, heads=heads, quick_gelu=bool(model.config.get("quick_gelu")), hardware=hardware
        )
        with ThreadPoolExecutor(4) as pool:
            self._blocks = list(pool.map(block, range(config.get("layers", 12))))
        exact = Hardware(hardware.device, torch.float32)
        self._head = NormedLinear(*weights.reader("ln_post", weights["proj"].T, 0.0), exact)

    def __call__(self, pixels: Tensor) -> Tensor:
        """Embed uint8 pixels shaped [pictures, height, width, 3]."""
        size, count = self._patch, len(pixels)
        rows, columns = pixels.shape[1] // size, pixels.shape[2] // size
        grid = pixels[:, : rows * size, : columns * size].reshape(count, rows, size, columns, size * 3)
        patches = grid.transpose(2, 3).reshape(count, rows * columns, -1).to(self._dtype).sub_(MID_GREY)
        x = self._positions.repeat(count, 1, 1)
        x[:, 1:] += self._embed(patches)
        x = self._rotate(F.layer_norm(x, x.shape[-1:], *self._norm)).to(self._stream_dtype)
        for block in self._blocks:
            x = block(x, last=block is self._blocks[-1])
        return self._head(x.float())
