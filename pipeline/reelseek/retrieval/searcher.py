"""Answer queries from one snapshot: encode, rank, and find the spans."""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelseek.arrays import Floats, Ints
from reelseek.errors import QueryCutWarning, UsageError
from reelseek.method.bank import WEAK_BELOW
from reelseek.method.spans import SPANS
from reelseek.progress import Progress
from reelseek.retrieval.filters import matching_rows
from reelseek.retrieval.queries import Queries
from reelseek.retrieval.ranking import SCORE_DECIMALS, merge_ranks, read_ranks
from reelseek.retrieval.results import HIT, MOMENT, RESULT_SCHEMA
from reelseek.retrieval.stages import Scan, encode_texts, find_hit_spans, rank_shards
from reelseek.runners.placement import InlinePool, Placement, Pool
from reelseek.store.snapshot import Snapshot

MAX_TOP_K = 100_000
QUERIES_AT_ONCE = 2048
HITS_AT_ONCE = 1 << 18
MAX_BLOCKS_AT_ONCE = 32
# The least that is worth a task of its own:
MOMENTS_PER_TASK, HITS_PER_TASK = 50_000, 8192

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Search:
    top_k: int
    where: str | None = None
    exact: bool = False
    propagate: bool = False

    def __post_init__(self) -> None:
        top_k = self.top_k
        if isinstance(top_k, bool) or not isinstance(top_k, int | np.integer) or not 1 <= top_k <= MAX_TOP_K:
            raise UsageError(f"top_k must be a whole number from 1 to {MAX_TOP_K:,}, not {top_k!r}")


class Searcher:
    """`videos` are those that have content, in the order in which ties are broken."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._settings = snapshot, snapshot.root.settings
        videos = snapshot.videos.filter(pc.is_valid(snapshot.videos["video_key"]))
        self.videos = videos.sort_by([("video_id", "ascending"), ("uri", "ascending")]).combine_chunks()
        self._keys = self.videos["video_key"].to_numpy()
        self._durations_s = self.videos["duration_s"].to_numpy()

    def answer(
        self, queries: Queries, search: Search, placement: Placement, progress: Progress
    ) -> Generator[pa.RecordBatch, None, None]:
        """Result records, in the queries' order."""
        where = search.where and search.where.strip()
        rows = matching_rows(self.videos, where) if where else np.arange(len(self.videos))
        if len(rows):
            queries.check_model(self._settings.model, self._settings.width)
        scan = Scan(self._keys[rows], len(rows) < len(self._keys) / 2, search.top_k, search.propagate)
        step = min(QUERIES_AT_ONCE, HITS_AT_ONCE // max(min(search.top_k, len(rows)), 1))
        pool = placement.pool()
        text_pool = pool if len(queries) > step else InlinePool()  # for a few, workers need not load the model
        on_worker = not isinstance(text_pool, InlinePool)
        cut: dict[str, int] = {}

        def block(at: int) -> pa.RecordBatch:
            part = queries[at : at + step]
            vectors = np.zeros((len(part), 0), np.float32) if part.vectors is None else part.vectors
            if part.texts is not None and len(rows):
                how = self._settings, self._settings.method.prefix, on_worker
                ((vectors, too_long, limit),) = text_pool.map(encode_texts, [part.texts], *how)
                cut.update((part.ids[position], limit) for position in too_long)
            positions, scores = self._rank(vectors, scan, pool)
            return self._records(part, rows[positions], scores, *self._spans(vectors, rows[positions], pool))

        starts = range(0, len(queries), step)
        progress("Searching", 0, len(queries))
        for at, batch in zip(starts, _in_order(block, starts, pool), strict=True):
            progress("Searching", at + len(batch), len(queries))
            yield batch
        if cut:
            some = ", ".join(list(cut)[:5]) + (", ..." if len(cut) > 5 else "")
            which = "the query was" if len(queries) == 1 else f"{len(cut)} of the queries ({some}) were"
            message = f"{which} cut to the {max(cut.values())} tokens that the model reads"
            warnings.warn(message, QueryCutWarning, stacklevel=4)

    def _rank(self, vectors: Floats, scan: Scan, pool: Pool) -> tuple[Ints, Floats]:
        shards = self.snapshot.shard_rows() if len(scan.keys) else {}
        numbers, worth = list(shards), len(shards) if scan.propagate else sum(shards.values()) // MOMENTS_PER_TASK
        count = max(min(pool.width, worth, len(shards)), 1)
        parts = pool.map(rank_shards, (numbers[n::count] for n in range(count)), self.snapshot, vectors, scan)
        return read_ranks(reduce(partial(merge_ranks, top_k=scan.top_k), parts))

    def _spans(self, vectors: Floats, rows: Ints, pool: Pool) -> tuple[Floats, Floats]:
        """The hits' spans and margins. Each video's frames are read once, for all the queries that found it."""
        hits, spans, margins = rows.ravel(), np.empty((rows.size, SPANS, 3)), np.empty(rows.size)
        order = np.argsort(self._keys[hits], kind="stable")
        groups = np.array_split(order, max(min(pool.width, len(hits) // HITS_PER_TASK), 1)) if len(hits) else []
        parts = ((self._keys[hits[g]], self._durations_s[hits[g]], g // rows.shape[1]) for g in groups)
        for group, found in zip(groups, pool.map(find_hit_spans, parts, self.snapshot, vectors), strict=True):
            spans[group], margins[group] = found
        return spans, margins

    def _records(self, queries: Queries, rows: Ints, scores: Floats, spans: Floats, margins: Floats) -> pa.RecordBatch:
        found = ~np.isnan(spans[:, :, 0])
        starts_s, ends_s, span_scores = spans[found].T
        columns = [starts_s.round(3), np.floor(ends_s * 1000 + 1e-6) / 1000, span_scores.round(SCORE_DECIMALS)]
        moments = pa.ListArray.from_arrays(
            np.append(0, found.sum(axis=1).cumsum()), pa.StructArray.from_arrays(columns, type=MOMENT)
        )
        names = [self.videos[name].take(rows.ravel()).combine_chunks() for name in ("video_id", "uri")]
        weak = pa.array(margins < WEAK_BELOW, mask=np.isnan(margins))
        hits = pa.StructArray.from_arrays([*names, scores.ravel(), weak, moments], type=HIT)
        results = pa.ListArray.from_arrays(np.arange(len(rows) + 1) * rows.shape[1], hits)
        return pa.record_batch(
            [queries.ids, queries.texts or pa.nulls(len(queries), pa.string()), results], schema=RESULT_SCHEMA
        )


def _in_order(function: Callable[[Item], Result], items: Iterable[Item], pool: Pool) -> Iterator[Result]:
    """Works a few items ahead if the pool has room, and holds no more results than that."""
    if isinstance(pool, InlinePool):
        yield from map(function, items)
        return
    threads, running = ThreadPoolExecutor(MAX_BLOCKS_AT_ONCE), deque[Future[Result]]()
    try:
        for item in items:
            running.append(threads.submit(function, item))
            if len(running) >= min(pool.width + 2, MAX_BLOCKS_AT_ONCE):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.close()
        threads.shutdown(cancel_futures=True)
