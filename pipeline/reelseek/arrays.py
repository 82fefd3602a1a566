"""Name the types of the arrays that the stages pass to each other, and give the operations that they share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Pixels = NDArray[np.uint8]

SHORTEST_LENGTH = 1e-12


def rescale(vectors: Floats, power: float = 1.0) -> Floats:
    """Divide each row by its length raised to `power`: 1 gives unit vectors, 0 changes nothing."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(lengths, SHORTEST_LENGTH)[..., None] ** power


def widen(values: Floats) -> Floats:
    """Return finite values as float32. For float16, moving the bits is five times as fast as NumPy's cast."""
    if values.dtype != np.float16:
        return values.astype(np.float32, copy=False)
    bits = values.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # copies of the sign
    wide = bits.view(np.float32)
    wide *= np.float32(2.0**112)  # the difference between the exponents' biases
    return wide


def ranges(starts: Ints, counts: Ints) -> Ints:
    """Return the runs `starts[i]:starts[i] + counts[i]`, one after another."""
    return np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())


def find_sorted(values: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Return where each wanted value starts among sorted values, and how many times it is there."""
    starts = np.searchsorted(values, wanted)
    return starts, np.searchsorted(values, wanted, "right") - starts


def run_bounds(values: Ints) -> Ints:
    """Return where each run of equal values starts, and then the length."""
    return np.append(np.flatnonzero(np.diff(values, prepend=values[:1] - 1)), len(values))
