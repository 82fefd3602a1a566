"""Score videos from their moment vectors."""

import numpy as np

from reelseek.arrays import Floats, Ints


def score_videos(queries: Floats, moments: Floats, bounds: Ints, top: int) -> Floats:
    """[queries, videos]: the mean of each video's `top` largest dot products.

    Video i owns the rows `bounds[i]:bounds[i + 1]` of `moments`.
    """
    products = queries @ moments.T
    if top == 1:
        return np.maximum.reduceat(products, bounds[:-1], axis=1)
    lengths = np.diff(bounds)
    scores = np.empty((len(queries), len(lengths)), products.dtype)
    for length in np.unique(lengths):
        videos = np.flatnonzero(lengths == length)
        best = products.take(bounds[videos, None] + np.arange(length), axis=1)
        if length > top:
            best.partition(-top, axis=2)
        scores[:, videos] = np.sort(best[:, :, -top:], axis=2).mean(axis=2)
    return scores
