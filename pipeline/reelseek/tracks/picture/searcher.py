"""Search the picture track: encode the queries, rank the videos by their moments, and find the spans."""

from functools import partial, reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelseek.arrays import Floats, Ints
from reelseek.encoders.catalog import SHORT_NAMES, canonical_name
from reelseek.errors import ReelseekError
from reelseek.execution.executor import Executor
from reelseek.execution.local import LocalExecutor
from reelseek.method.bank import WEAK_BELOW
from reelseek.method.settings import Method
from reelseek.method.spans import SPANS
from reelseek.tracks.picture.nearest import rank_nearest
from reelseek.tracks.picture.reader import PictureReader
from reelseek.tracks.picture.scoring import Scan, encode_texts, rank_shards
from reelseek.tracks.picture.spans import find_hit_spans
from reelseek.tracks.ranking import Candidates, merge_ranks, read_ranks
from reelseek.tracks.search import Matches, Queries, SearchOptions

# The least that is worth a task of its own:
MOMENTS_PER_TASK, HITS_PER_TASK = 50_000, 8192
# The vector index serves so many queries at most, and filters that leave so many moments at least:
NEAREST_QUERIES, NEAREST_FROM_MOMENTS = 16, 30_000

_HERE = LocalExecutor()


class PictureSearcher:
    def __init__(self, reader: PictureReader) -> None:
        self.reader, self.settings = reader, reader.settings

    def check(self, queries: Queries) -> None:
        """Refuse vectors that cannot be those of the track's model."""
        if queries.vectors is None:
            return
        stated, model = canonical_name(queries.backbone or "unknown"), self.settings.model
        if stated in SHORT_NAMES and model in SHORT_NAMES and stated != model:
            raise ReelseekError(f"the query vectors come from model {stated}, but the index was built with {model}")
        if (width := queries.vectors.shape[1]) != self.settings.width:
            raise ReelseekError(f"the query vectors are {width} wide, but the index's are {self.settings.width}")

    def encode(
        self, queries: Queries, executor: Executor = _HERE, method: Method | None = None
    ) -> tuple[Floats, dict[str, int]]:
        """Return the queries' vectors, for `method` or else the track's own, and the cuts as `Matches` has them."""
        if queries.vectors is not None:
            return queries.vectors, {}
        shared = self.settings, (method or self.settings.method).prefix, _is_remote(executor)
        ((vectors, too_long, limit),) = executor.map(encode_texts, [queries.texts], *shared)
        return vectors, {queries.ids[position]: limit for position in too_long}

    def search(
        self, queries: Queries, videos: pa.Table, candidates: Candidates, options: SearchOptions, executor: Executor
    ) -> Matches:
        if not self.reader.moments.counts:
            return Matches.of([], options.top_k)
        vectors, cut = self.encode(queries, executor if queries.is_block else _HERE)  # for a few, load no model there
        counts = videos["moment_count"]
        total = pc.sum(counts, min_count=0).as_py()
        moments = pc.sum(counts.take(candidates.rows), min_count=0).as_py() if candidates.filtered else total
        scan = Scan(candidates, moments, options, on_cpu=_is_remote(executor), repeated=queries.is_block)
        few = len(queries) <= NEAREST_QUERIES and not queries.is_block
        rows, scores = self._rank(vectors, scan, self._nearest(vectors, scan, total) if few else [], executor)
        numbers = np.arange(len(queries)).repeat(rows.shape[1])
        spans, margins = self.spans(vectors, numbers, videos, rows.ravel(), executor)
        unjudged = np.isnan(margins) | queries.visual  # the bar is set for sentences
        weak = np.where(unjudged, np.nan, margins < WEAK_BELOW)
        return Matches(numbers, rows.ravel(), scores.ravel(), spans, weak, cut)

    def spans(
        self, vectors: Floats, numbers: Ints, videos: pa.Table, rows: Ints, executor: Executor = _HERE
    ) -> tuple[Floats, Floats]:
        """Return the spans and the margin of each pair of a vector's number and a video's row."""
        keys, durations_s = (videos[name].take(rows).to_numpy() for name in ("video_key", "duration_s"))
        spans, margins = np.empty((len(rows), SPANS, 3)), np.empty(len(rows))
        tasks = max(min(executor.width, len(rows) // HITS_PER_TASK), 1)
        groups = np.array_split(np.argsort(keys, kind="stable"), tasks) if len(rows) else []
        parts = ((keys[group], durations_s[group], numbers[group]) for group in groups)
        for group, found in zip(groups, executor.map(find_hit_spans, parts, self.reader, vectors), strict=True):
            spans[group], margins[group] = found
        return spans, margins

    def _rank(self, vectors: Floats, scan: Scan, nearest: list[Ints], executor: Executor) -> tuple[Ints, Floats]:
        """Return the best rows and their scores, scanning the shards that `nearest` does not answer for."""
        moments, options = self.reader.moments, scan.options
        numbers = moments.unindexed if nearest else list(moments.counts)
        worth = len(numbers) if options.propagate else sum(moments.counts[n] for n in numbers) // MOMENTS_PER_TASK
        count = min(executor.width, max(worth, 1), len(numbers))
        parts = executor.map(rank_shards, (numbers[n::count] for n in range(count)), self.reader, vectors, scan)
        return read_ranks(reduce(partial(merge_ranks, top_k=options.top_k), chain(nearest, parts)))

    def _nearest(self, vectors: Floats, scan: Scan, total_moments: int) -> list[Ints]:
        """Return the ranks among the shards that the vector index covers, or nothing if those must be scanned too."""
        moments, top, options = self.reader.moments, self.settings.method.top, scan.options
        if options.exact or options.propagate or scan.moments < NEAREST_FROM_MOMENTS or not moments.segments:
            return []
        share, found = scan.moments / total_moments, []
        for vector in vectors:
            if (ranks := rank_nearest(vector, moments, scan.candidates, share, top, options.top_k)) is None:
                return []
            found.append(ranks)
        return [np.vstack(found)]


def _is_remote(executor: Executor) -> bool:
    return not isinstance(executor, LocalExecutor)
