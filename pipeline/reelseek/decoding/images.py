"""Read a still image as a viewer shows it."""

import io
from contextlib import suppress
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from reelseek.arrays import Pixels
from reelseek.decoding.framing import Framing
from reelseek.decoding.resizing import framed
from reelseek.errors import ReelseekError

FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "TIFF", "BMP")  # others, such as EPS, would run programs
MAX_PIXELS = 128_000_000

register_heif_opener(thumbnails=False)


def read_image(source: BinaryIO | Image.Image, framing: Framing) -> Pixels:
    """Return the picture upright, in sRGB and on white, framed for an encoder. An animation gives its first."""
    try:
        image = source if isinstance(source, Image.Image) else Image.open(source, formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image = _in_srgb(_eight_bit(ImageOps.exif_transpose(image)))
        return framed(image, framing, image.size)
    except UnidentifiedImageError:
        raise ReelseekError(f"not an image in one of the formats {', '.join(FORMATS)}") from None
    except Image.DecompressionBombError:
        raise ReelseekError(f"the image has more than the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # each of Pillow's readers has its own
        raise ReelseekError(f"the image is damaged: {error}") from error


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey to 8 bits, which Pillow would clip to white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32))
    whites = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    white = next((level for level in whites if values.max() <= level), values.max())
    return Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))


def _in_srgb(image: Image.Image) -> Image.Image:
    profile, alpha = image.info.get("icc_profile"), None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    image = image if image.mode in ("CMYK", "L") else image.convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # viewers, too, pass over a profile that is broken or does not fit
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    image = image.convert("RGB")
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
