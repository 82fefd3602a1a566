"""Keep each query's best videos while shards are scored."""

import copy
import threading
from collections.abc import Iterable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from reelseek.arrays import Floats, Ints, find_sorted, ranges, run_bounds
from reelseek.method.scores import score_videos

PRODUCTS_AT_ONCE = 1 << 22
SCORE_DECIMALS = 6  # finer differences are rounding noise, which must not decide between equal videos
NOISE = 2 / 10**SCORE_DECIMALS
VACANT = np.iinfo(np.int64).max


class Scorable(Protocol):
    """Holds whole videos: `keys[i]` owns the moments `bounds[i]:bounds[i + 1]`."""

    @property
    def keys(self) -> Ints: ...

    @property
    def bounds(self) -> Ints: ...

    def products(self, queries: Floats) -> Floats:
        """Return the scores as [queries, moments]."""


class Candidates:
    """Holds the videos to rank, by rising key: `keys[i]` is the key in row `rows[i]`. Copies of a file share a key."""

    def __init__(self, keys: Ints) -> None:
        self.rows: Ints = np.argsort(keys, kind="stable")
        self.keys: Ints = keys[self.rows]
        self._total = len(keys)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def filtered(self) -> bool:
        return len(self) < self._total

    def only(self, rows: Ints) -> "Candidates":
        wanted, fewer = np.zeros(self._total, bool), copy.copy(self)
        wanted[rows] = True
        kept = wanted[self.rows]
        fewer.rows, fewer.keys = self.rows[kept], self.keys[kept]
        return fewer

    def among(self, keys: Ints) -> Ints:
        """Return the positions in `keys` of those that are candidates."""
        return np.flatnonzero(find_sorted(self.keys, keys)[1])

    def find(self, keys: Ints, most: int) -> tuple[Ints, Ints]:
        """Return, for the first `most` videos of each key, its position in `keys` and its row."""
        starts, counts = find_sorted(self.keys, keys)
        counts = np.minimum(counts, most)
        return np.repeat(np.arange(len(keys)), counts), self.rows[ranges(starts, counts)]


class TopK:
    """Keeps each query's best ranks. Several threads may offer videos at once.

    A rank is a score and a row; the earlier row wins a tie.
    """

    def __init__(self, queries: Floats, candidates: Candidates, top: int, top_k: int) -> None:
        self.queries, self.candidates, self.top, self.top_k = queries, candidates, top, min(top_k, len(candidates))
        self._ranks, self._lock = np.full((len(queries), self.top_k), VACANT), threading.Lock()
        self.floors = np.full(len(queries), -np.inf, np.float32)  # a lower score has no chance

    @property
    def has_floors(self) -> bool:
        return bool(np.isfinite(self.floors).all())

    @property
    def fell_short(self) -> bool:
        """Tell whether some query has not been offered the videos that `expect` promised it."""
        return self.has_floors and bool((self._ranks == VACANT).any())

    def ranks(self) -> Ints:
        """Return [queries, k] ranks in no order. Every query must have been offered as many videos, or at least k."""
        return self._ranks if self.has_floors else np.sort(self._ranks)[:, : (self._ranks[:1] != VACANT).sum()]

    def expect(self, sample: Scorable) -> None:
        """Set the floors from some moments of videos that will be offered, and will score no lower as wholes."""
        trial = TopK(self.queries, self.candidates, self.top, self.top_k)
        trial.score(sample)
        self.floors = trial.floors

    def score(self, shard: Scorable) -> None:
        """Offer every video of the shard to every query."""
        wanted = self.candidates.among(shard.keys)
        step = max(PRODUCTS_AT_ONCE // shard.bounds[-1], 1)
        for at in range(0, len(self.queries), step) if len(wanted) else ():
            scores = score_videos(shard.products(self.queries[at : at + step]), shard.bounds, self.top)[:, wanted]
            floors = self.floors[at : at + step, None]
            if len(wanted) > self.top_k and not self.has_floors:
                floors = np.partition(scores, -self.top_k, axis=1)[:, -self.top_k, None] - NOISE
            queries, videos = marked(scores >= floors)
            self.offer(at + queries, shard.keys[wanted[videos]], scores[queries, videos])

    def offer(self, queries: Ints, keys: Ints, scores: Floats) -> None:
        """Take pairs of a query and a video, each at most once, in the queries' order."""
        pairs, rows = self.candidates.find(keys, self.top_k)
        if not len(pairs):
            return
        bounds = run_bounds(queries[pairs])
        numbers, counts = queries[pairs[bounds[:-1]]], np.diff(bounds)
        offered = np.full((len(numbers), counts.max()), VACANT)
        offered[np.arange(counts.max()) < counts[:, None]] = _pack(scores[pairs], rows)
        with self._lock:
            self._ranks[numbers] = best = merge_ranks(self._ranks[numbers], offered, self.top_k)
            last = best.max(axis=1)
            self.floors[numbers] = np.where(last == VACANT, self.floors[numbers], _scores(last) - NOISE)


def rank_videos(queries: Floats, shards: Iterable[Scorable], candidates: Candidates, top: int, top_k: int) -> Ints:
    best = TopK(queries, candidates, top, top_k)
    for shard in shards:
        best.score(shard)
    return best.ranks()


def marked(marks: NDArray[np.bool_]) -> tuple[Ints, Ints]:
    """Return what `np.nonzero` does, which is slow in two dimensions."""
    positions = np.flatnonzero(marks)
    rows = positions // marks.shape[1]
    return rows, positions - rows * marks.shape[1]


def merge_ranks(first: Ints, second: Ints, top_k: int) -> Ints:
    ranks = np.hstack([first, second])
    return np.partition(ranks, top_k - 1, axis=1)[:, :top_k].copy() if ranks.shape[1] > top_k else ranks


def read_ranks(ranks: Ints) -> tuple[Ints, Floats]:
    """Return the rows and scores, best first."""
    ranks = np.sort(ranks, axis=1)
    return ranks & 0xFFFFFFFF, _scores(ranks)


def _scores(ranks: Ints) -> Floats:
    return -(ranks >> 32) / 10**SCORE_DECIMALS


def _pack(scores: Floats, rows: Ints) -> Ints:
    """Return one integer that sorts by falling score and then by rising row."""
    return (np.rint(scores.clip(-2000, 2000) * -np.float64(10**SCORE_DECIMALS)).astype(np.int64) << 32) | rows
