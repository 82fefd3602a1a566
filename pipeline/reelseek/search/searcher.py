"""Answer queries from one snapshot: encode, rank, and find the spans."""

import warnings
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelseek.arrays import Floats, Ints
from reelseek.database.snapshot import Snapshot
from reelseek.errors import QueryCutWarning, UsageError
from reelseek.execution.placement import InlinePool, Placement, Pool
from reelseek.method.bank import WEAK_BELOW
from reelseek.method.spans import SPANS
from reelseek.parallel import in_order
from reelseek.progress import Progress
from reelseek.search.filters import matching_rows
from reelseek.search.queries import Queries
from reelseek.search.results import HIT, MOMENT, RESULT_SCHEMA
from reelseek.tracks.picture.nearest import rank_nearest
from reelseek.tracks.picture.scoring import Scan, encode_texts, rank_shards
from reelseek.tracks.picture.spans import find_hit_spans
from reelseek.tracks.ranking import SCORE_DECIMALS, Candidates, merge_ranks, read_ranks

MAX_TOP_K = 100_000
QUERIES_AT_ONCE = 2048
HITS_AT_ONCE = 1 << 18
MAX_BLOCKS_AT_ONCE = 32
# The least that is worth a task of its own:
MOMENTS_PER_TASK, HITS_PER_TASK = 50_000, 8192
# The vector index serves so many queries at most, and filters that leave so many moments at least:
NEAREST_QUERIES, NEAREST_FROM_MOMENTS = 16, 30_000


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
        self.snapshot, self._settings = snapshot, snapshot.settings
        videos = snapshot.videos.filter(pc.is_valid(snapshot.videos["video_key"]))
        self.videos = videos.sort_by([("video_id", "ascending"), ("uri", "ascending")]).combine_chunks()
        self._keys = self.videos["video_key"].to_numpy()
        self._durations_s = self.videos["duration_s"].to_numpy()
        self._moment_counts = self.videos["moment_count"].to_numpy()
        self._offline = self.videos["missing_since"].is_valid().to_numpy()
        self._candidates, self._moment_count = Candidates(self._keys), int(self._moment_counts.sum())
        self._unfiltered = self._among(np.arange(len(self._keys)))

    def answer(
        self, queries: Queries, search: Search, placement: Placement, progress: Progress
    ) -> Generator[pa.RecordBatch, None, None]:
        """Result records, in the queries' order."""
        pool = placement.pool()
        scan = self._plan(search, on_worker=not isinstance(pool, InlinePool))
        if count := len(scan.candidates):
            queries.check_model(self._settings.model, self._settings.width)
        step = min(QUERIES_AT_ONCE, HITS_AT_ONCE // max(min(search.top_k, count), 1))
        text_pool = pool if len(queries) > step else InlinePool()  # for a few, workers need not load the model
        on_worker = not isinstance(text_pool, InlinePool)
        cut: dict[str, int] = {}

        def block(at: int) -> pa.RecordBatch:
            part = queries[at : at + step]
            vectors = np.zeros((len(part), 0), np.float32) if part.vectors is None else part.vectors
            if part.texts is not None and count:
                how = self._settings, self._settings.method.prefix, on_worker
                ((vectors, too_long, limit),) = text_pool.map(encode_texts, [part.texts], *how)
                cut.update((part.ids[position], limit) for position in too_long)
            rows, scores = self._rank(vectors, scan, pool, few=len(queries) <= NEAREST_QUERIES)
            return self._records(part, rows, scores, *self._spans(vectors, rows, pool))

        starts = range(0, len(queries), step)
        progress("Searching", 0, len(queries))
        threads = MAX_BLOCKS_AT_ONCE if scan.on_worker else 1
        batches = in_order(block, starts, threads, lambda: min(pool.width + 2, threads), pool.close)
        for at, batch in zip(starts, batches, strict=True):
            progress("Searching", at + len(batch), len(queries))
            yield batch
        if cut:
            some = ", ".join(list(cut)[:5]) + (", ..." if len(cut) > 5 else "")
            which = "the query was" if len(queries) == 1 else f"{len(cut)} of the queries ({some}) were"
            message = f"{which} cut to the {max(cut.values())} tokens that the model reads"
            warnings.warn(message, QueryCutWarning, stacklevel=4)

    def _plan(self, search: Search, on_worker: bool) -> Scan:
        where = search.where and search.where.strip()
        candidates, moments = self._among(matching_rows(self.videos, where)) if where else self._unfiltered
        filtered = len(candidates) < len(self._keys)
        return Scan(candidates, moments, filtered, search.top_k, search.exact, search.propagate, on_worker)

    def _among(self, rows: Ints) -> tuple[Candidates, int]:
        """Return these videos as candidates, and their moments' count. An offline one gives way to an online copy."""
        if (offline := self._offline[rows]).any():
            rows = rows[~(offline & np.isin(self._keys[rows], self._keys[rows[~offline]]))]
        candidates = self._candidates if len(rows) == len(self._keys) else self._candidates.only(rows)
        return candidates, int(self._moment_counts[rows].sum())

    def _rank(self, vectors: Floats, scan: Scan, pool: Pool, few: bool) -> tuple[Ints, Floats]:
        if not len(scan.candidates):
            return read_ranks(np.zeros((len(vectors), 0), np.int64))
        moments, found = self.snapshot.moments, self._nearest(vectors, scan) if few else []
        numbers = moments.unindexed if found else list(moments.counts)
        worth = len(numbers) if scan.propagate else sum(moments.counts[n] for n in numbers) // MOMENTS_PER_TASK
        count = min(pool.width, max(worth, 1), len(numbers))
        parts = pool.map(rank_shards, (numbers[n::count] for n in range(count)), self.snapshot, vectors, scan)
        return read_ranks(reduce(partial(merge_ranks, top_k=scan.top_k), chain(found, parts)))

    def _nearest(self, vectors: Floats, scan: Scan) -> list[Ints]:
        """The ranks among the shards that the vector index covers, or nothing if those must be scanned too."""
        moments, top = self.snapshot.moments, self._settings.method.top
        if scan.exact or scan.propagate or scan.moments < NEAREST_FROM_MOMENTS or not moments.segments:
            return []
        share, found = scan.moments / self._moment_count, []
        for vector in vectors:
            if (ranks := rank_nearest(vector, moments, scan.candidates, share, top, scan.top_k)) is None:
                return []
            found.append(ranks)
        return [np.vstack(found)]

    def _spans(self, vectors: Floats, rows: Ints, pool: Pool) -> tuple[Floats, Floats]:
        """The hits' spans and margins."""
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
