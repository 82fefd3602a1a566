"""Compute signals that peak where a video changes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reelseek.arrays import Floats
from reelseek.method.settings import Method

STILL = 1e-8  # a step between frames this short counts as no movement
NOVELTY_REACH = 4  # frames on either side of a boundary


def boundary_signal(frames: Floats, method: Method) -> tuple[Floats, int]:
    """Return the signal for unit frames, and its lag: value t is about the boundary before frame t + lag."""
    if method.signal == "velocity":
        return _turns(frames), 2
    return changes(frames) if method.signal == "cosine" else _novelty(frames), 1


def changes(frames: Floats) -> Floats:
    """Return 1 minus the cosine of neighbouring frames."""
    return 1 - np.einsum("ij,ij->i", frames[:-1], frames[1:])


def _turns(frames: Floats) -> Floats:
    """Return 1 minus the cosine of neighbouring velocities."""
    velocity = np.diff(frames, axis=0)
    speed = np.linalg.norm(velocity, axis=1)
    velocity /= speed[:, None] + STILL
    signal = 1 - np.clip(np.einsum("ij,ij->i", velocity[:-1], velocity[1:]), -1, 1)
    signal[(speed[:-1] <= STILL) & (speed[1:] <= STILL)] = 0
    return signal


def _novelty(frames: Floats) -> Floats:
    """Slide a tapered checkerboard kernel along the diagonal of the self-similarity matrix.

    The kernel is the outer product of one window with itself, so the matrix need not be made.
    """
    offsets = np.arange(-NOVELTY_REACH, NOVELTY_REACH) + 0.5
    window = np.sign(offsets) * np.exp(-2 * (offsets / NOVELTY_REACH) ** 2)
    padded = np.pad(frames, [(NOVELTY_REACH, NOVELTY_REACH), (0, 0)], mode="edge")
    contrast = sliding_window_view(padded, len(window), axis=0)[1:-1] @ (window / np.abs(window).sum())
    return np.einsum("ij,ij->i", contrast, contrast)
