"""Run any other architecture through open_clip's own modules."""

from collections.abc import Sequence
from typing import Any

import open_clip
import torch
from torch import Tensor

from reelseek.arrays import Floats
from reelseek.encoders.catalog import Model
from reelseek.encoders.hardware import Hardware, pick_hardware

TEXT_BATCH = 64


def _load(model: Model) -> Any:
    weights = None if model.open_clip_name.startswith("local-dir:") else str(model.weights)
    network = open_clip.create_model(model.open_clip_name, weights, pretrained_text=False, require_pretrained=True)
    return network.eval().requires_grad_(False)


class OpenClipImageTower:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        self._network, self._hardware = _load(model), hardware
        self._network.text = self._network.transformer = None
        self._network.to(hardware.device)
        self._mean, self._std = (255 * torch.tensor(values, device=hardware.device) for values in model.mean_and_std)

    def __call__(self, pixels: Tensor) -> Tensor:
        device, dtype = self._hardware.device, self._hardware.dtype
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return self._network.encode_image(((pixels - self._mean) / self._std).permute(0, 3, 1, 2))


class OpenClipTextTower:
    def __init__(self, model: Model, on_cpu: bool) -> None:
        self._tokenizer, self._network = open_clip.get_tokenizer(model.open_clip_name), _load(model)
        self.context_length: int = self._tokenizer.context_length
        self._network.visual, self._device = None, pick_hardware(on_cpu).device
        self._network.to(self._device)

    def __call__(self, texts: Sequence[str]) -> tuple[Floats, list[int]]:
        batches = (self._tokenizer(texts[at : at + TEXT_BATCH]) for at in range(0, len(texts), TEXT_BATCH))
        with torch.inference_mode():
            vectors = torch.cat([self._network.encode_text(tokens.to(self._device)).cpu() for tokens in batches])
        return vectors.numpy(), [len(self._tokenizer.encode(text, add_special_tokens=True)) for text in texts]
