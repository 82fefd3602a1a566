"""Names for the arrays that the stages pass to each other."""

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
