"""Say which stretch of a video each sampled frame stands for.

Time is cut into slots of 1 / fps seconds. Between two samples of ordinary video lie frames that were not sampled, so
the picture may change anywhere between them. A *held* frame stays on screen until the next sample, so the times at
which it comes and goes are known exactly.
"""

import numpy as np
from numpy.typing import NDArray

from reelseek.arrays import Floats

CLOCK_SLACK_S = 0.0006  # Matroska rounds times to a millisecond
LONG_SLOTS = 1.1  # in a video that has held frames, one that lasts this long is most likely held too


def held_frames(times_s: Floats, durations_s: Floats, fps: float) -> NDArray[np.bool_]:
    """Mark the held frames in [videos, frames] of times.

    A frame is held if an empty slot follows it, or if it is not the first of its slot, since it was then sampled for
    the time that it stays.
    """
    steps = np.diff(np.floor((np.column_stack([times_s, durations_s]) + CLOCK_SLACK_S) * fps))
    held = steps > 1
    held[:, 1:] |= steps[:, :-1] == 0
    return held


def frame_extents(times_s: Floats, durations_s: Floats, fps: float) -> tuple[Floats, Floats]:
    """Give the edges between [videos, frames] of times, from 0 to the duration, and how many times each counts.

    An edge lies midway between two frames, but at the later one's own time if either is held. So do all the edges of
    a video that shows held frames for most of its length, such as a slideshow. A held frame counts once for each slot
    that it fills; in a slideshow, every frame counts at least once a second.
    """
    held, lengths_s = held_frames(times_s, durations_s, fps), np.diff(np.column_stack([times_s, durations_s]))
    long_s = lengths_s.sum(axis=1, where=held | (lengths_s * fps > LONG_SLOTS))
    slideshow = (held.any(axis=1) & (long_s > durations_s / 2))[:, None]
    exact = held[:, :-1] | held[:, 1:] | slideshow
    between_s = np.where(exact, times_s[:, 1:], (times_s[:, :-1] + times_s[:, 1:]) / 2)
    repeats = np.maximum(lengths_s * np.where(slideshow, max(fps, 1), held * fps), 1)
    return np.column_stack([np.zeros(len(times_s)), between_s, durations_s]), repeats
