"""Stream moments past a block of queries, a piece at a time.

Once each query has its k videos, only a moment that reaches the last of them can change its results. A prefilter
finds those few, and nothing else is reduced or ranked.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

import numpy as np

from reelseek.arrays import Floats, Ints, run_bounds, widen
from reelseek.method.scores import score_videos
from reelseek.parallel import in_order, single_threaded_blas
from reelseek.tracks.picture.tables import Shard
from reelseek.tracks.ranking import PRODUCTS_AT_ONCE, TopK, marked

PIECE_MOMENTS = 2048  # their products stay in the cache
PREFILTER_FROM_QUERIES = 16
THREADS_FROM_MOMENTS = 4 * PIECE_MOMENTS

Prefilter: TypeAlias = Callable[[Floats, Floats], tuple[Ints, Ints, Floats]]
"""Takes stored moments and the queries' floors. Gives the moment, query and product of each pair that reaches one."""


def _plain_prefilter(queries: Floats, moments: Floats, floors: Floats) -> tuple[Ints, Ints, Floats]:
    pairs = marked((products := widen(moments) @ queries) >= floors)
    return *pairs, products[pairs]


def scan(shards: Iterable[Shard], moments: int, best: TopK, prefilter: Prefilter | None = None, size: int = 0) -> None:
    """Offer the shards' videos to `best`. They hold about `moments`, and the prefilter takes `size` at once."""
    if prefilter is None and len(best.queries) >= PREFILTER_FROM_QUERIES:
        prefilter = partial(_plain_prefilter, np.ascontiguousarray(best.queries.T))

    def score(piece: Shard) -> None:
        if prefilter and best.has_floors:
            _score_prefiltered(piece, best, prefilter, size or PIECE_MOMENTS)
        else:
            best.score(piece)

    pieces = (piece for shard in shards for piece in shard.pieces(size or PIECE_MOMENTS))
    with single_threaded_blas() as count:
        deque(in_order(score, pieces, count if moments * len(best.queries) >= THREADS_FROM_MOMENTS else 1), 0)


def _score_prefiltered(piece: Shard, best: TopK, prefilter: Prefilter, size: int) -> None:
    """Offer the videos that pass. A long video is a piece of its own, and goes through in parts."""
    floors, found = best.floors.copy(), []
    for at in range(0, len(piece.moments), size):
        rows, queries, products = prefilter(piece.moments[at : at + size], floors)
        pairs = queries * len(piece.keys) + np.searchsorted(piece.bounds, at + rows, "right") - 1
        found.append(_best_of_each(pairs, products))
    pairs, scores = _best_of_each(*map(np.concatenate, zip(*found, strict=True)))
    queries, videos = np.divmod(pairs, len(piece.keys))
    if best.top > 1:  # a video's best moment was only a bound on its score
        for video in np.unique(videos):
            own, whole = np.flatnonzero(videos == video), piece.part(video, video + 1)
            for some in np.array_split(own, -(-len(own) * len(whole.moments) // PRODUCTS_AT_ONCE)):
                scores[some] = score_videos(whole.products(best.queries[queries[some]]), whole.bounds, best.top)[:, 0]
    best.offer(queries, piece.keys[videos], scores)


def _best_of_each(pairs: Ints, products: Floats) -> tuple[Ints, Floats]:
    order = np.argsort(pairs)
    starts = run_bounds(pairs[order])[:-1]
    return pairs[order[starts]], np.maximum.reduceat(products[order], starts)
