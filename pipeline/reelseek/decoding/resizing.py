"""Scale, crop and pad a picture as open_clip does."""

import numpy as np
from PIL import Image

from reelseek.arrays import Pixels
from reelseek.decoding.framing import Framing


def framed(image: Image.Image, framing: Framing, shown: tuple[int, int]) -> Pixels:
    """Fit an RGB image to the framing, as [height, width, 3]. `shown` is its width and height on screen."""
    width, height = scaled_size(*shown, framing)
    kept = min(width, framing.width), min(height, framing.height)
    left, top = round((width - kept[0]) / 2), round((height - kept[1]) / 2)
    across, down = image.width / width, image.height / height
    right, bottom = min((left + kept[0]) * across, image.width), min((top + kept[1]) * down, image.height)
    resample = Image.Resampling.BILINEAR if framing.interpolation == "bilinear" else Image.Resampling.BICUBIC
    image = image.resize(kept, resample, (left * across, top * down, right, bottom))
    if kept != (framing.width, framing.height):
        padded = Image.new("RGB", (framing.width, framing.height), (framing.fill_color,) * 3)
        padded.paste(image, ((framing.width - kept[0]) // 2, (framing.height - kept[1]) // 2))
        image = padded
    return np.asarray(image)


def scaled_size(width: int, height: int, framing: Framing) -> tuple[int, int]:
    if framing.resize_mode == "squash":
        return framing.width, framing.height
    wider = width * framing.height > height * framing.width
    if framing.resize_mode == "longest":
        scale = framing.width / width if wider else framing.height / height
        return max(round(width * scale), 1), max(round(height * scale), 1)
    if wider:
        return framing.height * width // height, framing.height
    return framing.width, framing.width * height // width
