"""Estimate how far a mean over queries might move with another sample of videos."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000

Bounds = dict[str, list[float]]


def intervals_95(videos: Sequence[str], columns: Mapping[str, ArrayLike]) -> Bounds | None:
    """Bootstrap each column's mean. Queries about one video are not independent, so whole videos are drawn.

    A column has a value per query, or NaN for one that it leaves out. A single video gives no intervals.
    """
    names, video = np.unique(videos, return_inverse=True)
    if (count := len(names)) < 2:
        return None
    values = np.column_stack([np.asarray(column, float) for column in columns.values()])
    sums, sizes = np.zeros((2, count, len(columns)))
    np.add.at(sums, video, np.nan_to_num(values))
    np.add.at(sizes, video, ~np.isnan(values))
    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    with np.errstate(invalid="ignore"):
        bounds = np.nanpercentile([draw @ sums / (draw @ sizes) for draw in draws], [2.5, 97.5], axis=0)
    return dict(zip(columns, bounds.T.tolist(), strict=True))
