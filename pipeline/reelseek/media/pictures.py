"""Turn a decoded frame into the picture that a player shows, at the size that an encoder takes."""

from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorTrc, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from reelseek.arrays import Floats, Pixels
from reelseek.media.framing import Framing

# Frames shrink to this multiple of their final size before colour conversion. CLIP notices resampling filters:
# leaving the last step to Pillow, as open_clip does, holds embeddings at cosine 0.997 where FFmpeg alone gives 0.98.
HEADROOM = 2
# Rounding a size to even numbers leaves pixel shapes like 448:447. Correcting those only blurs the picture.
NEARLY_SQUARE = 0.01

BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
HDR_WHITE_NITS = 203  # diffuse white, by ITU-R BT.2408
KNEE = 0.5  # of white: darker light is kept as it is, brighter light is rolled off


class Viewer:
    """Shows the frames of one stream. `first` carries the orientation: some files state it only once."""

    def __init__(self, first: av.VideoFrame) -> None:
        self._sideways, self._flips = _orientation(first)
        self._shrinker, self._converter = VideoReformatter(), VideoReformatter()

    def shown_size(self, frame: av.VideoFrame, pixel_aspect: float) -> tuple[int, int]:
        """Width and height on screen."""
        width = max(round(frame.width * pixel_aspect), 1) if abs(pixel_aspect - 1) > NEARLY_SQUARE else frame.width
        return (frame.height, width) if self._sideways else (width, frame.height)

    def picture(self, frame: av.VideoFrame, pixel_aspect: float, framing: Framing) -> Pixels:
        """[height, width, 3] RGB."""
        width, height = _scaled_size(*self.shown_size(frame, pixel_aspect), framing)
        image = self._upright(frame, *((height, width) if self._sideways else (width, height)))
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

    def _upright(self, frame: av.VideoFrame, width: int, height: int) -> Image.Image:
        width, height = min(frame.width, HEADROOM * width), min(frame.height, HEADROOM * height)
        if frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
            deep = self._shrinker.reformat(frame, width, height, "rgb48le", interpolation="AREA", threads=1)
            pixels = _tone_map(np.asarray(deep.to_ndarray(), np.uint16), frame.color_trc)
        else:
            if (width, height) != (frame.width, frame.height):
                layout = "rgb24" if frame.format.is_rgb or frame.format.has_palette else None
                frame = self._shrinker.reformat(frame, width, height, layout, interpolation="AREA", threads=1)
            pixels = np.asarray(self._converter.reformat(frame, format="rgb24", threads=1).to_ndarray(), np.uint8)
        image = Image.fromarray(pixels)
        for flip in self._flips:
            image = image.transpose(flip)
        return image


def _scaled_size(width: int, height: int, framing: Framing) -> tuple[int, int]:
    if framing.resize_mode == "squash":
        return framing.width, framing.height
    wider = width * framing.height > height * framing.width
    if framing.resize_mode == "longest":
        scale = framing.width / width if wider else framing.height / height
        return max(round(width * scale), 1), max(round(height * scale), 1)
    if wider:
        return framing.height * width // height, framing.height
    return framing.width, framing.width * height // width


def _orientation(frame: av.VideoFrame) -> tuple[bool, list[Image.Transpose]]:
    """Read the display matrix, which maps (x, y) to (ax + cy, bx + dy), as the nearest of the eight right ones."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    sideways = abs(b) > abs(a)
    steps = {
        Image.Transpose.TRANSPOSE: sideways,
        Image.Transpose.FLIP_LEFT_RIGHT: (c if sideways else a) < 0,
        Image.Transpose.FLIP_TOP_BOTTOM: (b if sideways else d) < 0,
    }
    return sideways, [step for step, needed in steps.items() if needed]


@cache
def _light_table(transfer: int) -> Floats:
    """Display light for each 16-bit code, with diffuse white at 1. The constants are ITU-R BT.2100's."""
    code = np.linspace(0, 1, 1 << 16)
    if transfer == ColorTrc.SMPTE2084:
        root = code ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(code <= 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return (nits / HDR_WHITE_NITS).astype(np.float32)


def _tone_map(codes: NDArray[np.uint16], transfer: int) -> Pixels:
    light = np.maximum(_light_table(transfer)[codes] @ BT2020_TO_BT709.T, 0)
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], KNEE))
    excess = (peak - KNEE) / (1 - KNEE)
    light *= ((KNEE + (1 - KNEE) * excess / (1 + excess)) / peak)[..., None]  # one gain per pixel keeps its hue
    return (light ** (1 / 2.4) * 255 + 0.5).astype(np.uint8)
