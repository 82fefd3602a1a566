"""Keep each query's best videos while shards are scored."""

import copy
import threading
from collections.abc import Iterable
from typing import Protocol

import numpy as np

from reelseek.arrays import Floats, Ints, ranges, run_bounds
from reelseek.method.scores import score_videos

PRODUCTS_AT_ONCE = 1 << 22
SCORE_DECIMALS = 6  # finer differences are rounding noise, which must not decide between equal videos
NOISE = 2 / 10**SCORE_DECIMALS
VACANT = np.iinfo(np.int64).max


class Scorable(Protocol):
    """Whole videos: `keys[i]` owns the moments `bounds[i]:bounds[i + 1]`."""

    @property
    def keys(self) -> Ints: ...

    @property
    def bounds(self) -> Ints: ...

    def products(self, queries: Floats) -> Floats:
        """[queries, moments]."""


class Candidates:
    """The videos to rank, each known by its position in the list of keys. Copies of a file share a key."""

    def __init__(self, keys: Ints) -> None:
        self._positions: Ints = np.argsort(keys, kind="stable")
        self.keys: Ints = keys[self._positions]

    def __len__(self) -> int:
        return len(self.keys)

    def only(self, positions: Ints) -> "Candidates":
        wanted, fewer = np.zeros(len(self), bool), copy.copy(self)
        wanted[positions] = True
        kept = wanted[self._positions]
        fewer._positions, fewer.keys = self._positions[kept], self.keys[kept]
        return fewer

    def hold(self, keys: Ints) -> Ints:
        """The places in `keys` of those that are candidates."""
        return np.flatnonzero(np.searchsorted(self.keys, keys) < np.searchsorted(self.keys, keys, "right"))

    def find(self, keys: Ints, most: int) -> tuple[Ints, Ints]:
        """For the first `most` videos of each key: its place in `keys`, and its position."""
        starts = np.searchsorted(self.keys, keys)
        counts = np.minimum(np.searchsorted(self.keys, keys, "right") - starts, most)
        return np.repeat(np.arange(len(keys)), counts), self._positions[ranges(starts, counts)]


class TopK:
    """A rank is a score and a position; the earlier position wins a tie. Several threads may offer videos at once."""

    def __init__(self, queries: Floats, candidates: Candidates, top: int, top_k: int) -> None:
        self.queries, self.candidates, self.top, self.top_k = queries, candidates, top, min(top_k, len(candidates))
        self._ranks, self._lock = np.full((len(queries), self.top_k), VACANT), threading.Lock()
        self.floors = np.full(len(queries), -np.inf, np.float32)  # a lower score has no chance

    @property
    def has_floors(self) -> bool:
        return bool(np.isfinite(self.floors).all())

    @property
    def fell_short(self) -> bool:
        """Some query has not been offered the videos that `expect` promised it."""
        return self.has_floors and bool((self._ranks == VACANT).any())

    def ranks(self) -> Ints:
        """[queries, k], in no order. Every query must have been offered as many videos, or at least k."""
        return self._ranks if self.has_floors else np.sort(self._ranks)[:, : (self._ranks[:1] != VACANT).sum()]

    def expect(self, sample: Scorable) -> None:
        """Set the floors from some moments of videos that will be offered, and will score no lower as wholes."""
        trial = TopK(self.queries, self.candidates, self.top, self.top_k)
        trial.score(sample)
        self.floors = trial.floors

    def score(self, shard: Scorable) -> None:
        """Offer every video of the shard to every query."""
        wanted = self.candidates.hold(shard.keys)
        step = max(PRODUCTS_AT_ONCE // shard.bounds[-1], 1)
        for at in range(0, len(self.queries), step) if len(wanted) else ():
            scores = score_videos(shard.products(self.queries[at : at + step]), shard.bounds, self.top)[:, wanted]
            floors = self.floors[at : at + step, None]
            if len(wanted) > self.top_k and not self.has_floors:
                floors = np.partition(scores, -self.top_k, axis=1)[:, -self.top_k, None] - NOISE
            queries, videos = np.nonzero(scores >= floors)
            self.offer(at + queries, shard.keys[wanted[videos]], scores[queries, videos])

    def offer(self, queries: Ints, keys: Ints, scores: Floats) -> None:
        """Pairs of a query and a video, each at most once, in the queries' order."""
        pairs, positions = self.candidates.find(keys, self.top_k)
        if not len(pairs):
            return
        bounds = run_bounds(queries[pairs])
        rows, counts = queries[pairs[bounds[:-1]]], np.diff(bounds)
        offered = np.full((len(rows), counts.max()), VACANT)
        offered[np.arange(counts.max()) < counts[:, None]] = _pack(scores[pairs], positions)
        with self._lock:
            self._ranks[rows] = best = merge_ranks(self._ranks[rows], offered, self.top_k)
            last = best.max(axis=1)
            self.floors[rows] = np.where(last == VACANT, self.floors[rows], _scores(last) - NOISE)


def rank_videos(queries: Floats, shards: Iterable[Scorable], candidates: Candidates, top: int, top_k: int) -> Ints:
    board = TopK(queries, candidates, top, top_k)
    for shard in shards:
        board.score(shard)
    return board.ranks()


def merge_ranks(first: Ints, second: Ints, top_k: int) -> Ints:
    ranks = np.hstack([first, second])
    return np.partition(ranks, top_k - 1, axis=1)[:, :top_k].copy() if ranks.shape[1] > top_k else ranks


def read_ranks(ranks: Ints) -> tuple[Ints, Floats]:
    """Positions and scores, best first."""
    ranks = np.sort(ranks, axis=1)
    return ranks & 0xFFFFFFFF, _scores(ranks)


def _scores(ranks: Ints) -> Floats:
    return -(ranks >> 32) / 10**SCORE_DECIMALS


def _pack(scores: Floats, positions: Ints) -> Ints:
    """One integer that sorts by falling score and then by rising position."""
    return (np.rint(scores.clip(-2000, 2000) * -np.float64(10**SCORE_DECIMALS)).astype(np.int64) << 32) | positions
