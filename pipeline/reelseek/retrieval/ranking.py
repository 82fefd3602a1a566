"""Score every shard and keep each query's best videos."""

from collections.abc import Iterable

import numpy as np

from reelseek.arrays import Floats, Ints
from reelseek.method.scores import score_videos
from reelseek.store.vectors import Shard

PRODUCTS_AT_ONCE = 1 << 23
SCORE_DECIMALS = 6  # finer differences are rounding noise, which must not decide between equal videos


def rank_videos(queries: Floats, shards: Iterable[Shard], keys: Ints, top: int, top_k: int) -> tuple[Ints, Floats]:
    """[queries, k] positions in `keys`, and their scores, best first. The earlier position wins a tie."""
    best = np.zeros((len(queries), 0), np.int64)
    for shard in shards:
        candidates = np.flatnonzero(np.isin(keys, shard.keys))  # copies of a file share a key
        if not len(candidates):
            continue
        order = np.argsort(shard.keys)
        columns = order[np.searchsorted(shard.keys, keys[candidates], sorter=order)]
        step = max(PRODUCTS_AT_ONCE // max(len(shard.moments), len(candidates)), 1)
        merged = []
        for at in range(0, len(queries), step):
            scores = score_videos(queries[at : at + step], shard.moments, shard.bounds, top)[:, columns]
            ranks = np.hstack([best[at : at + step], _pack(scores, candidates)])
            merged.append(np.partition(ranks, top_k - 1, axis=1)[:, :top_k].copy() if ranks.shape[1] > top_k else ranks)
        best = np.vstack(merged)
    best.sort(axis=1)
    return best & 0xFFFFFFFF, -(best >> 32) / 10**SCORE_DECIMALS


def _pack(scores: Floats, positions: Ints) -> Ints:
    """One integer that sorts by falling score and then by rising position."""
    return (np.rint(scores.clip(-2000, 2000) * -np.float64(10**SCORE_DECIMALS)).astype(np.int64) << 32) | positions
