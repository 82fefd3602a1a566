"""Embed pictures as unit vectors."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F

from reelseek.arrays import Floats, Pixels
from reelseek.encoders import clip
from reelseek.encoders.catalog import Model, loading
from reelseek.encoders.hardware import Hardware, pick_hardware

CPU_BATCH, GPU_BATCH = 8, 128


class ImageEncoder:
    """Runs a model's image tower. `encode` may run in several threads at once."""

    def __init__(self, model: Model, hardware: Hardware | None = None) -> None:
        self.hardware = hardware or pick_hardware()
        self.batch_size = CPU_BATCH if self.hardware.device.type == "cpu" else GPU_BATCH
        self._tower: Callable[[torch.Tensor], torch.Tensor]
        with loading(model):
            if model.is_plain_clip:
                self._tower = clip.ClipImageTower(model, self.hardware)
            else:
                from reelseek.encoders import general

                self._tower = general.OpenClipImageTower(model, self.hardware)

    def encode(self, pixels: Pixels) -> Floats:
        """Embed pixels shaped [pictures, height, width, 3] and framed as the model wants."""
        batch = torch.from_numpy(np.require(pixels, requirements=["C", "W"])).to(self.hardware.device)
        with torch.inference_mode():
            return F.normalize(self._tower(batch).float(), dim=1).cpu().numpy()
