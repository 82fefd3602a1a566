"""Score videos from their moment vectors."""

import numpy as np

from reelseek.arrays import Floats, Ints


def score_videos(products: Floats, bounds: Ints, top: int) -> Floats:
    """Return the mean of each video's `top` largest dot products, as [queries, videos].

    `products` is [queries, moments], and video i owns the moments `bounds[i]:bounds[i + 1]`.
    """
    if top == 1:
        return np.maximum.reduceat(products, bounds[:-1], axis=1)
    lengths = np.diff(bounds)
    scores = np.empty((len(products), len(lengths)), products.dtype)
    for length in np.unique(lengths):
        videos = np.flatnonzero(lengths == length)
        best = products.take(bounds[videos, None] + np.arange(length), axis=1)
        if length > top:
            best.partition(-top, axis=2)
        scores[:, videos] = np.sort(best[:, :, -top:], axis=2).mean(axis=2)
    return scores
