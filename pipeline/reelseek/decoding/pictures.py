"""Turn a decoded frame into the picture that a player shows, at the size that an encoder takes."""

from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from reelseek.arrays import Floats, Pixels
from reelseek.decoding.framing import Framing
from reelseek.decoding.resizing import framed, scaled_size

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


class FrameConverter:
    """Converts the frames of one stream. `first` carries the orientation: some files state it only once."""

    def __init__(self, first: av.VideoFrame) -> None:
        self._sideways, self._flips = _orientation(first)
        self._shrinker, self._converter = VideoReformatter(), VideoReformatter()

    def shown_size(self, frame: av.VideoFrame, pixel_aspect: float) -> tuple[int, int]:
        """Return the width and height on screen."""
        width = max(round(frame.width * pixel_aspect), 1) if abs(pixel_aspect - 1) > NEARLY_SQUARE else frame.width
        return (frame.height, width) if self._sideways else (width, frame.height)

    def picture(self, frame: av.VideoFrame, pixel_aspect: float, framing: Framing) -> Pixels:
        """Return the frame as [height, width, 3] RGB, framed for an encoder."""
        shown = self.shown_size(frame, pixel_aspect)
        return framed(self._upright(frame, *self._stored_size(*scaled_size(*shown, framing))), framing, shown)

    def encodable(self, frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
        """Return the frame as upright SDR yuv420p of this size on screen. An odd side repeats its last line."""
        width, height = self._stored_size(width, height)
        if is_hdr(frame):
            frame = av.VideoFrame.from_ndarray(self._tone_mapped(frame, width, height), "rgb24")
            frame.color_primaries, frame.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        from_rgb = frame.format.is_rgb or frame.format.has_palette
        frame = self._converter.reformat(
            frame,
            width,
            height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709 if from_rgb else None,
            interpolation="BICUBIC",
            src_color_range=frame.color_range,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        if not self._flips and width % 2 == height % 2 == 0:
            return frame
        planes = (
            Image.frombuffer("L", (p.width, p.height), bytes(p), "raw", "L", p.line_size, 1) for p in frame.planes
        )
        luma, *chroma = (np.asarray(self._turned(plane)) for plane in planes)
        luma = np.pad(luma, [(0, side % 2) for side in luma.shape], mode="edge")  # chroma is rounded up already
        turned = np.concatenate([plane.ravel() for plane in (luma, *chroma)])
        upright = av.VideoFrame.from_ndarray(turned.reshape(-1, luma.shape[1]), "yuv420p")
        copy_colour_tags(frame, upright)
        return upright

    def _stored_size(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self._sideways else (width, height)

    def _tone_mapped(self, frame: av.VideoFrame, width: int, height: int) -> Pixels:
        deep = self._shrinker.reformat(frame, width, height, "rgb48le", interpolation="AREA", threads=1)
        return _tone_map(np.asarray(deep.to_ndarray(), np.uint16), frame.color_trc)

    def _upright(self, frame: av.VideoFrame, width: int, height: int) -> Image.Image:
        width, height = min(frame.width, HEADROOM * width), min(frame.height, HEADROOM * height)
        if is_hdr(frame):
            pixels = self._tone_mapped(frame, width, height)
        else:
            if (width, height) != (frame.width, frame.height):
                layout = "rgb24" if frame.format.is_rgb or frame.format.has_palette else None
                frame = self._shrinker.reformat(frame, width, height, layout, interpolation="AREA", threads=1)
            pixels = np.asarray(self._converter.reformat(frame, format="rgb24", threads=1).to_ndarray(), np.uint8)
        return self._turned(Image.fromarray(pixels))

    def _turned(self, image: Image.Image) -> Image.Image:
        for flip in self._flips:
            image = image.transpose(flip)
        return image


def copy_colour_tags(source: av.VideoFrame, target: av.VideoFrame | av.VideoCodecContext) -> None:
    for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(target, tag, getattr(source, tag))


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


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
    """Return the display light of each 16-bit code, with diffuse white at 1. The constants are ITU-R BT.2100's."""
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
