"""Encode sampled frames with the picture track's model."""

from dataclasses import dataclass

from reelseek.arrays import Floats, Pixels
from reelseek.decoding.framing import Framing
from reelseek.encoders.catalog import Model
from reelseek.tracks.picture.index_model import bind_model
from reelseek.tracks.picture.settings import Settings


@dataclass(frozen=True)
class PictureEncoder:
    """Finds the model on the machine that decodes, since its files may lie elsewhere on each."""

    settings: Settings

    def framing(self) -> Framing:
        return bind_model(self.settings)[1].framing

    def load(self) -> "_LoadedPictureEncoder":
        return _LoadedPictureEncoder(bind_model(self.settings)[1], self.settings.precision)


class _LoadedPictureEncoder:
    def __init__(self, model: Model, precision: str) -> None:
        from reelseek.encoders.towers import ImageEncoder

        self._encoder, self._precision = ImageEncoder(model), precision
        self.batch_size, self.device = self._encoder.batch_size, str(self._encoder.hardware.device)

    def encode(self, pixels: Pixels) -> Floats:
        return self._encoder.encode(pixels).astype(self._precision)
