"""A video, or a window of it, decoded for the model."""

import math
from dataclasses import dataclass

import numpy as np

from reelseek.arrays import Pixels
from reelseek.errors import BadVideoError
from reelseek.grounding.intervals import Interval
from reelseek.grounding.sampling import FPS, FRAMES_PER_PATCH, PATCH, choose_frames
from reelseek.media.decoder import Decoder
from reelseek.media.excerpts import ExcerptRequest
from reelseek.media.framing import Framing
from reelseek.media.messages import Chunk, Facts

DECODER_THREADS = 4


@dataclass(frozen=True)
class Clip:
    """Times count from the window's start."""

    pixels: Pixels  # [frames, height, width, 3]
    times_s: list[float]
    duration_s: float

    @property
    def grid(self) -> tuple[int, int, int]:
        frames, height, width, _ = self.pixels.shape
        return frames // FRAMES_PER_PATCH, height // PATCH, width // PATCH


def read_clip(decoder: Decoder, path: str, window: Interval | None = None) -> Clip:
    """A damaged video is refused: the model would take what it cannot see for an absence."""
    start_s, end_s = window or (0.0, math.inf)
    request = ExcerptRequest(
        path, FPS, Framing(), DECODER_THREADS, start_s, end_s, fingerprint=False, choose=choose_frames
    )
    *messages, facts = decoder.decode(request)
    assert isinstance(facts, Facts)
    if facts.failure:
        raise BadVideoError(facts.failure)
    chunks = [message for message in messages if isinstance(message, Chunk)]
    return Clip(
        np.concatenate([chunk.pixels for chunk in chunks]),
        np.concatenate([chunk.times_s for chunk in chunks]).tolist(),
        round(end_s - start_s, 6) if window else facts.duration_s,
    )
