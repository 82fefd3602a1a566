"""Find the pictures that resemble every sentence, by a bank of everyday ones, so that they can be discounted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reelseek.arrays import Floats

SOFTNESS = 0.02  # in cosine: sentences this much further from a picture count for 1/e as much
WEAK_BELOW = 0.07  # a query's cosine with a frame, less the frame's familiarity
ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Bank:
    sentences: Floats  # unit vectors

    def familiarity(self, vectors: Floats) -> Floats:
        """Return each vector's soft maximum of products with the sentences."""
        parts = []
        for at in range(0, len(vectors), ROWS_AT_ONCE):
            products = vectors[at : at + ROWS_AT_ONCE].astype(np.float32) @ self.sentences.T
            best = products.max(axis=1)
            parts.append(best + SOFTNESS * np.log(np.exp((products - best[:, None]) / SOFTNESS).mean(axis=1)))
        return np.concatenate(parts)

    @cached_property
    def common(self) -> Floats:
        """Return what all sentences share, scaled so that its product with one is 1 on average.

        Taking x times this from a vector lowers its product with any sentence by about x.
        """
        mean = self.sentences.mean(axis=0, dtype=np.float64)
        return mean / (mean @ mean)
