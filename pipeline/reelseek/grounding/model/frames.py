"""Decode a video, or a window of it, for the model."""

import math
from dataclasses import dataclass

import numpy as np

from reelseek.arrays import Pixels
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.framing import Framing
from reelseek.decoding.messages import Chunk, DecodeRequest, DecodeResult
from reelseek.errors import BadVideoError
from reelseek.grounding.intervals import Interval
from reelseek.grounding.model.sampling import FPS, FRAMES_PER_PATCH, PATCH, choose_frames

DECODER_THREADS = 4


@dataclass(frozen=True)
class VideoFrames:
    """Holds the sampled frames. Their times count from the window's start."""

    pixels: Pixels  # [frames, height, width, 3]
    times_s: list[float]
    duration_s: float

    @property
    def grid(self) -> tuple[int, int, int]:
        frames, height, width, _ = self.pixels.shape
        return frames // FRAMES_PER_PATCH, height // PATCH, width // PATCH


def read_clip(decoder: Decoder, path: str, window: Interval | None = None) -> VideoFrames:
    """Decode the frames. A damaged video is refused: the model would take what it cannot see for an absence."""
    start_s, end_s = window or (0.0, math.inf)
    request = DecodeRequest(
        path, FPS, (Framing(),), DECODER_THREADS, start_s, end_s, fingerprint=False, choose=choose_frames
    )
    *messages, decoded = decoder.decode(request)
    assert isinstance(decoded, DecodeResult)
    if decoded.failure:
        raise BadVideoError(decoded.failure)
    chunks = [message for message in messages if isinstance(message, Chunk)]
    return VideoFrames(
        np.concatenate([chunk.pixels[0] for chunk in chunks]),
        np.concatenate([chunk.times_s for chunk in chunks]).tolist(),
        round(end_s - start_s, 6) if window else decoded.duration_s,
    )
