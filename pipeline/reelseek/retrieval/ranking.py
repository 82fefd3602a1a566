"""Score every shard and keep each query's best videos."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from reelseek.arrays import Floats, Ints
from reelseek.method.scores import score_videos

PRODUCTS_AT_ONCE = 1 << 23
SCORE_DECIMALS = 6  # finer differences are rounding noise, which must not decide between equal videos


class Scorable(Protocol):
    """Whole videos: `keys[i]` owns the moments `bounds[i]:bounds[i + 1]`."""

    @property
    def keys(self) -> Ints: ...

    @property
    def bounds(self) -> Ints: ...

    def products(self, queries: Floats) -> Floats:
        """[queries, moments]."""


def rank_videos(queries: Floats, shards: Iterable[Scorable], keys: Ints, top: int, top_k: int) -> Ints:
    """[queries, k] ranks, in no order. A rank is a score and a position in `keys`; the earlier position wins a tie."""
    best = np.zeros((len(queries), 0), np.int64)
    for shard in shards:
        candidates = np.flatnonzero(np.isin(keys, shard.keys))  # copies of a file share a key
        if not len(candidates):
            continue
        order = np.argsort(shard.keys)
        columns = order[np.searchsorted(shard.keys, keys[candidates], sorter=order)]
        step = max(PRODUCTS_AT_ONCE // max(shard.bounds[-1], len(candidates)), 1)
        merged = []
        for at in range(0, len(queries), step):
            scores = score_videos(shard.products(queries[at : at + step]), shard.bounds, top)[:, columns]
            merged.append(merge_ranks(best[at : at + step], _pack(scores, candidates), top_k))
        best = np.vstack(merged)
    return best


def merge_ranks(first: Ints, second: Ints, top_k: int) -> Ints:
    ranks = np.hstack([first, second])
    return np.partition(ranks, top_k - 1, axis=1)[:, :top_k].copy() if ranks.shape[1] > top_k else ranks


def read_ranks(ranks: Ints) -> tuple[Ints, Floats]:
    """Positions and scores, best first."""
    ranks = np.sort(ranks, axis=1)
    return ranks & 0xFFFFFFFF, -(ranks >> 32) / 10**SCORE_DECIMALS


def _pack(scores: Floats, positions: Ints) -> Ints:
    """One integer that sorts by falling score and then by rising position."""
    return (np.rint(scores.clip(-2000, 2000) * -np.float64(10**SCORE_DECIMALS)).astype(np.int64) << 32) | positions
