"""Decode on an NVIDIA GPU's video engines, for the files that it gives the same pictures for, and sooner."""

from functools import cache

import av
from av.codec.hwaccel import HWAccel

from reelseek.decoding.messages import GPU_PIXELS


def suits(codec: av.VideoCodecContext, first: av.VideoFrame) -> bool:
    plain = first.format.name == "yuv420p" and not first.interlaced_frame
    return plain and codec.codec.canonical_name == "h264" and first.width * first.height >= GPU_PIXELS


def accelerator(gpu: int) -> HWAccel | None:
    """Return FFmpeg's settings for a GPU, or None if it cannot decode, as in a container with no `video` capability."""
    return _settings(gpu) if _context(gpu) else None


def _settings(gpu: int) -> HWAccel:
    return HWAccel("cuda", str(gpu), allow_software_fallback=False, is_hw_owned=True)


@cache
def _context(gpu: int) -> HWAccel | None:
    """Create a CUDA context for the life of the process, so that each file need not wait for its own.

    FFmpeg refuses a context that torch has set up first, so this works only in a decoder's process.
    """
    try:
        return _settings(gpu).create(av.Codec("h264"))
    except (av.FFmpegError, NotImplementedError, ValueError):
        return None
