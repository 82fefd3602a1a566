"""Define a track's part of a search: what it is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from reelseek.arrays import Floats, Ints
from reelseek.errors import UsageError
from reelseek.execution.executor import Executor
from reelseek.method.spans import SPANS
from reelseek.storage.addresses import Location
from reelseek.tracks.ranking import SCORE_DECIMALS, Candidates

MAX_TOP_K = 100_000


@dataclass(frozen=True)
class Queries:
    """Holds sentences or unit vectors, each with an id. Sentences that were encoded ahead of a search have both."""

    ids: list[str]
    texts: list[str] | None = None
    vectors: Floats | None = None
    backbone: str | None = None  # the model that a file of vectors names
    visual: bool = False  # the vectors are those of pictures
    is_block: bool = False  # these are only some of a search's queries

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> "Queries":
        ids, texts = self.ids[part], self.texts and self.texts[part]
        vectors = None if self.vectors is None else self.vectors[part]
        return replace(self, ids=ids, texts=texts, vectors=vectors, is_block=self.is_block or len(ids) < len(self))


@dataclass(frozen=True)
class SearchOptions:
    """Says how to search, whether the command, Python, the page or an evaluation asks."""

    top_k: int = 10
    where: str | None = None  # a SQL condition on the videos
    tracks: tuple[str, ...] | None = None  # None for all that the index has
    exact: bool = False
    propagate: bool = False
    ground: Location | None = None  # a CTVG release
    ground_top: int | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        top_k = self.top_k
        if isinstance(top_k, bool) or not isinstance(top_k, int | np.integer) or not 1 <= top_k <= MAX_TOP_K:
            raise UsageError(f"top_k must be a whole number from 1 to {MAX_TOP_K:,}, not {top_k!r}")
        if self.tracks == ():
            raise UsageError("give at least one track to search in")
        if self.ground is None and (self.ground_top is not None or self.threshold is not None):
            raise UsageError("--ground-top and --threshold need a model: give --ground")
        if self.ground_top is not None and (not isinstance(self.ground_top, int) or self.ground_top < 1):
            raise UsageError(f"the number of videos to ground must be 1 or more, not {self.ground_top}")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError(f"the threshold must be between 0 and 1, not {self.threshold}")


@dataclass(frozen=True)
class Matches:
    """Holds pairs of a query and a video: in the queries' order, and each query's best first."""

    queries: Ints  # positions in the block of queries
    rows: Ints  # in the videos table
    scores: Floats
    spans: Floats  # [pairs, SPANS, 3]: start, end and score, best first, and NaN after the last
    weak: Floats  # 1 if nothing in the video matches well, 0 if something does, NaN if the track cannot tell
    cut: dict[str, int] = field(default_factory=dict)  # by id, the tokens that were read of each query that had more

    @staticmethod
    def of(pairs: Sequence[tuple[int, int, float, Sequence[Sequence[float]]]], top_k: int) -> "Matches":
        """Rank pairs that come in any order, each as its query's position, its row, its score and its spans."""
        queries, rows = np.zeros((2, len(pairs)), int)
        scores, spans = np.zeros(len(pairs)), np.full((len(pairs), SPANS, 3), np.nan)
        for at, (query, row, score, found) in enumerate(pairs):
            queries[at], rows[at], scores[at] = query, row, score
            spans[at, : len(found)] = np.reshape(found, (-1, 3))[:SPANS]
        return Matches(queries, rows, scores.round(SCORE_DECIMALS), spans, np.full(len(pairs), np.nan)).best(top_k)

    def best(self, top_k: int) -> "Matches":
        """Return each query's `top_k` videos in order. A video that comes more than once keeps its best pair."""
        order = np.lexsort((self.rows, -self.scores, self.queries))
        firsts = np.unique(self.queries[order] << 32 | self.rows[order], return_index=True)[1]
        order = order[np.sort(firsts)]
        queries = self.queries[order]
        kept = order[np.arange(len(order)) - queries.searchsorted(queries) < top_k]
        return Matches(
            self.queries[kept], self.rows[kept], self.scores[kept], self.spans[kept], self.weak[kept], self.cut
        )


class TrackSearcher(Protocol):
    """Searches one track of one commit. Several threads may call it at once."""

    def check(self, queries: Queries) -> None:
        """Raise if the queries are a mistake that must end the search. It is called before any work starts."""

    def search(
        self, queries: Queries, videos: pa.Table, candidates: Candidates, options: SearchOptions, executor: Executor
    ) -> Matches:
        """Return each query's best videos among the candidates, which are rows of `videos`.

        A query gets at most `options.top_k`. It may get fewer, or none, as when the track cannot read it.
        """
