"""Run any other architecture through open_clip's own modules."""

from typing import Any

import open_clip
import torch
from torch import Tensor

from reelseek.encoders.catalog import Model
from reelseek.encoders.hardware import Hardware


def _load(model: Model) -> Any:
    weights = None if model.open_clip_name.startswith("local-dir:") else str(model.weights)
    network = open_clip.create_model(model.open_clip_name, weights, pretrained_text=False, require_pretrained=True)
    return network.eval().requires_grad_(False)


class ImageTower:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        self._network, self._hardware = _load(model), hardware
        self._network.text = self._network.transformer = None
        self._network.to(hardware.device)
        self._mean, self._std = (255 * torch.tensor(values, device=hardware.device) for values in model.mean_and_std)

    def __call__(self, pixels: Tensor) -> Tensor:
        device, dtype = self._hardware.device, self._hardware.dtype
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return self._network.encode_image(((pixels - self._mean) / self._std).permute(0, 3, 1, 2))


class TextTower:
    def __init__(self, model: Model, hardware: Hardware) -> None:
        self.tokenizer = open_clip.get_tokenizer(model.open_clip_name)
        self._network = _load(model)
        self._network.visual = None
        self._network.to(hardware.device)

    def __call__(self, tokens: Tensor) -> Tensor:
        return self._network.encode_text(tokens)
