"""Answer queries from one commit: choose the candidates, ask each track, and make one record of their matches."""

import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelseek.arrays import Ints
from reelseek.database.snapshot import Snapshot
from reelseek.errors import QueryCutWarning, UsageError
from reelseek.execution.executor import Executor
from reelseek.execution.local import LocalExecutor
from reelseek.export.results import result_schema
from reelseek.parallel import in_order
from reelseek.progress import Progress
from reelseek.search.filters import matching_rows
from reelseek.tabular import Record
from reelseek.tracks.picture.searcher import PictureSearcher
from reelseek.tracks.ranking import SCORE_DECIMALS, Candidates
from reelseek.tracks.registry import load_track
from reelseek.tracks.search import Matches, Queries, SearchOptions, TrackSearcher

QUERIES_AT_ONCE = 2048
HITS_AT_ONCE = 1 << 18
MAX_BLOCKS_AT_ONCE = 32

Warn = Callable[[str], None]


def warn_in_python(message: str) -> None:
    warnings.warn(message, QueryCutWarning, stacklevel=2)


def report_cut(cut: Mapping[str, int], queries: Queries, warn: Warn = warn_in_python) -> None:
    """Tell, in one message, which of the queries were too long for a model."""
    if cut:
        some = ", ".join(list(cut)[:5]) + (", ..." if len(cut) > 5 else "")
        which = "the query was" if len(queries) == 1 else f"{len(cut):,} of the queries ({some}) were"
        warn(f"{which} cut to the {max(cut.values())} tokens that the model reads")


class Searcher:
    """Searches one commit. `videos` are those that have content, in the order in which ties are broken."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.tracks = {name: load_track(name, t.record.settings).searcher(t) for name, t in snapshot.tracks.items()}
        videos = snapshot.videos.filter(pc.is_valid(snapshot.videos["video_key"]))
        self.videos = videos.sort_by([("video_id", "ascending"), ("uri", "ascending")]).combine_chunks()
        self._keys = self.videos["video_key"].to_numpy()
        self._offline = self.videos["missing_since"].is_valid().to_numpy()
        self._all = Candidates(self._keys)
        self._unfiltered = self._among(np.arange(len(self._keys)))

    @property
    def picture(self) -> PictureSearcher:
        """Return the track that every index has, and that images, timelines and explanations need."""
        return cast(PictureSearcher, self.tracks["picture"])

    def rows_by_uri(self, uris: Sequence[str]) -> dict[str, Record]:
        """Return these videos' rows. Those that the commit lacks are left out."""
        rows = self.videos.filter(pc.is_in(self.videos["uri"], pa.array(uris, pa.string())))
        return {row["uri"]: row for row in rows.to_pylist()}

    def candidates(self, queries: Queries, options: SearchOptions) -> Candidates:
        """Return the videos to search, after refusing a wrong track, filter or query. It needs no executor."""
        tracks, where = self._chosen_tracks(options), options.where and options.where.strip()
        candidates = self._among(matching_rows(self.videos, where)) if where else self._unfiltered
        for track in tracks if len(candidates) else ():
            track.check(queries)
        return candidates

    def answer(
        self,
        queries: Queries,
        candidates: Candidates,
        options: SearchOptions,
        executor: Executor,
        progress: Progress,
        warn: Warn,
    ) -> Generator[pa.RecordBatch, None, None]:
        """Yield the result records, a block at a time, in the queries' order."""
        tracks = self._chosen_tracks(options) if len(candidates) else []
        step = min(QUERIES_AT_ONCE, HITS_AT_ONCE // max(min(options.top_k, len(candidates)), 1))
        cut: dict[str, int] = {}

        def answer_block(at: int) -> pa.RecordBatch:
            block = queries[at : at + step]
            found = [track.search(block, self.videos, candidates, options, executor) for track in tracks]
            matches = _fuse(found, options.top_k)
            cut.update(matches.cut)
            return self._records(block, matches)

        starts = range(0, len(queries), step)
        executor.connect()
        progress("Searching", 0, len(queries))
        threads = 1 if isinstance(executor, LocalExecutor) else MAX_BLOCKS_AT_ONCE
        batches = in_order(answer_block, starts, threads, lambda: min(executor.width + 2, threads), executor.close)
        for at, batch in zip(starts, batches, strict=True):
            progress("Searching", at + len(batch), len(queries))
            yield batch
        report_cut(cut, queries, warn)

    def _chosen_tracks(self, options: SearchOptions) -> list[TrackSearcher]:
        names = options.tracks or self.tracks
        if unknown := [name for name in names if name not in self.tracks]:
            raise UsageError(f"the index has no track '{unknown[0]}'; it has: {', '.join(self.tracks)}")
        return [track for name, track in self.tracks.items() if name in names]

    def _among(self, rows: Ints) -> Candidates:
        """Return these videos as candidates. An offline one gives way to an online copy."""
        if (offline := self._offline[rows]).any():
            rows = rows[~(offline & np.isin(self._keys[rows], self._keys[rows[~offline]]))]
        return self._all if len(rows) == len(self._keys) else self._all.only(rows)

    def _records(self, queries: Queries, matches: Matches) -> pa.RecordBatch:
        schema = result_schema(grounded=False)
        hit = schema.field("results").type.value_type
        found = ~np.isnan(matches.spans[:, :, 0])
        starts_s, ends_s, scores = matches.spans[found].T
        columns = [starts_s.round(3), np.floor(ends_s * 1000 + 1e-6) / 1000, scores.round(SCORE_DECIMALS)]
        spans = pa.StructArray.from_arrays(columns, type=hit.field("moments").type.value_type)
        moments = pa.ListArray.from_arrays(np.append(0, found.sum(axis=1).cumsum()), spans)
        names = [self.videos[name].take(matches.rows).combine_chunks() for name in ("video_id", "uri")]
        weak = pa.array(matches.weak == 1, mask=np.isnan(matches.weak))
        hits = pa.StructArray.from_arrays([*names, matches.scores, weak, moments], type=hit)
        results = pa.ListArray.from_arrays(matches.queries.searchsorted(np.arange(len(queries) + 1)), hits)
        texts = queries.texts or pa.nulls(len(queries), pa.string())
        return pa.record_batch([queries.ids, texts, results], schema=schema)


def _fuse(found: Sequence[Matches], top_k: int) -> Matches:
    """Give each video the score and the spans of its best track."""
    if len(found) < 2:
        return found[0] if found else Matches.of([], top_k)
    columns = zip(*((each.queries, each.rows, each.scores, each.spans, each.weak) for each in found), strict=True)
    queries, rows, scores, spans, weak = map(np.concatenate, columns)
    cut = {query_id: limit for each in found for query_id, limit in each.cut.items()}
    return Matches(queries, rows, scores, spans, weak, cut).best(top_k)
