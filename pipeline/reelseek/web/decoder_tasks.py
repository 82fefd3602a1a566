"""Do what the server leaves to decoder processes. They import this module, so it stays light."""

import io
from collections.abc import Callable

from PIL import Image

from reelseek.arrays import Pixels
from reelseek.decoding.framing import Framing
from reelseek.decoding.images import read_image
from reelseek.decoding.ranges import RangeReader
from reelseek.decoding.streams import sound_streams
from reelseek.sources.originals import Original

THUMBNAIL_SIDE = 560
PLAYABLE_FORMATS = {"mov", "matroska"}
PLAYABLE_PICTURES = {"h264": {"yuv420p", "yuvj420p"}, "vp8": {"yuv420p"}, "vp9": {"yuv420p"}, "av1": {"yuv420p"}}
PLAYABLE_SOUND = {"aac", "mp3", "opus", "vorbis", "flac"}
SAME_CLOCK_S = 0.1


def make_thumbnail(original: Original, time_s: float, on_progress: Callable[[], None]) -> bytes:
    video = RangeReader(original, on_progress)
    scale = min(THUMBNAIL_SIDE / max(video.width, video.height), 1)
    shape = Framing(max(round(video.height * scale), 1), max(round(video.width * scale), 1), "squash")
    _, pixels = video.still(min(time_s, original.duration_s), shape)
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=82)
    return content.getvalue()


def probe(original: Original, on_progress: Callable[[], None]) -> tuple[bool, bool]:
    """Tell whether a browser would show the file as it was indexed, on the same clock, and whether it has sound."""
    video = RangeReader(original, on_progress)
    with video.open() as source:
        sounds = sound_streams(source.file)
        direct = (
            source.format in PLAYABLE_FORMATS
            and len(source.file.streams.video) == 1
            and source.codec.pix_fmt in PLAYABLE_PICTURES.get(source.codec.codec.canonical_name, ())
            and len(sounds) <= 1  # a browser would play only one of the channels
            and all(sound.codec.canonical_name in PLAYABLE_SOUND for sound in sounds)
            and abs(video.origin_s) < SAME_CLOCK_S
            and video.stated_duration_s is not None
        )
        return direct, bool(sounds)


def read_upload(content: bytes, framing: Framing, _: Callable[[], None]) -> Pixels:
    return read_image(io.BytesIO(content), framing)
