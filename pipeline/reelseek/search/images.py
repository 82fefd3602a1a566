"""Turn an image into a query."""

import io
import os
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

from PIL import Image

from reelseek.arrays import Floats, Pixels
from reelseek.decoding.images import read_image
from reelseek.encoders.catalog import Model
from reelseek.errors import ReelseekError, UsageError
from reelseek.sources.entries import locate
from reelseek.storage.clients import check_reachable
from reelseek.storage.files import open_file
from reelseek.tracks.picture.index_model import bind_model
from reelseek.tracks.picture.settings import Settings
from reelseek.tracks.search import Queries

if TYPE_CHECKING:
    from reelseek.encoders.towers import ImageEncoder

ImageInput: TypeAlias = str | os.PathLike[str] | bytes | Image.Image


def image_query(image: ImageInput, settings: Settings) -> Queries:
    framing = image_model(settings).framing
    if isinstance(image, bytes | Image.Image):
        pixels = read_image(io.BytesIO(image) if isinstance(image, bytes) else image, framing)
    elif isinstance(image, str | os.PathLike):
        check_reachable(path := locate(image))
        try:
            with open_file(path) as file:
                pixels = read_image(file, framing)
        except (OSError, ReelseekError) as error:
            raise ReelseekError(f"cannot read the image {path}: {getattr(error, 'strerror', None) or error}") from error
    else:
        raise UsageError(f"an image must be a path, a file's bytes or a PIL image, not {type(image).__name__}")
    return visual_query(encode_image(pixels, settings))


def visual_query(vector: Floats) -> Queries:
    """Make a query from the unit vector of an image or of a stored frame."""
    return Queries(["0"], vectors=vector[None], visual=True)


def encode_image(pixels: Pixels, settings: Settings) -> Floats:
    return _encoder(settings).encode(pixels[None])[0]


@lru_cache(maxsize=1)
def image_model(settings: Settings) -> Model:
    if settings.model is None:
        raise ReelseekError("this index holds features from no named model, so it cannot read an image")
    return bind_model(settings)[1]


@lru_cache(maxsize=1)
def _encoder(settings: Settings) -> "ImageEncoder":
    """Load it in float32, as for sentences: one picture does not repay packing the weights for faster arithmetic."""
    import torch

    from reelseek.encoders.hardware import Hardware, pick_hardware
    from reelseek.encoders.towers import ImageEncoder

    return ImageEncoder(image_model(settings), Hardware(pick_hardware().device, torch.float32))
