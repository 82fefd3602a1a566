"""Answer queries from one snapshot: encode, rank, and find the spans."""

import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelseek.arrays import Floats, Ints, rescale
from reelseek.binding import bind_model
from reelseek.encoders.catalog import SHORT_NAMES, canonical_name
from reelseek.errors import QueryCutWarning, ReelseekError, UsageError
from reelseek.method.spans import SPANS, find_spans
from reelseek.progress import Progress
from reelseek.retrieval.filters import matching_rows
from reelseek.retrieval.queries import MAX_CHARACTERS, Queries
from reelseek.retrieval.ranking import SCORE_DECIMALS, rank_videos
from reelseek.retrieval.results import HIT, MOMENT, RESULT_SCHEMA
from reelseek.store.root import Settings
from reelseek.store.snapshot import Snapshot

if TYPE_CHECKING:
    from reelseek.encoders.towers import TextEncoder

MAX_TOP_K = 100_000
QUERIES_AT_ONCE = 2048
HITS_AT_ONCE = 1 << 18
SIMILARITIES_AT_ONCE = 1 << 21


@lru_cache(maxsize=2)
def _text_encoder(settings: Settings) -> "TextEncoder":
    _, model = bind_model(settings)

    from reelseek.encoders.towers import TextEncoder

    return TextEncoder(model)


class Searcher:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._settings = snapshot, snapshot.root.settings
        videos = snapshot.videos.filter(pc.is_valid(snapshot.videos["video_key"]))
        self._videos = videos.sort_by([("video_id", "ascending"), ("uri", "ascending")]).combine_chunks()
        self._keys = self._videos["video_key"].to_numpy()
        self._durations_s = self._videos["duration_s"].to_numpy()

    def answer(self, queries: Queries, top_k: int, where: str | None, progress: Progress) -> Iterator[pa.RecordBatch]:
        """Result records, in the queries' order."""
        if isinstance(top_k, bool) or not isinstance(top_k, int | np.integer) or not 1 <= top_k <= MAX_TOP_K:
            raise UsageError(f"top_k must be a whole number from 1 to {MAX_TOP_K:,}, not {top_k!r}")
        rows = matching_rows(self._videos, where) if where and where.strip() else np.arange(len(self._videos))
        keys = self._keys[rows]
        narrow = keys if len(rows) < len(self._keys) / 2 else None
        step = min(QUERIES_AT_ONCE, HITS_AT_ONCE // max(min(top_k, len(rows)), 1))
        cut: list[str] = []
        for at in range(0, len(queries), step):
            progress("Searching", at, len(queries))
            part = queries[at : at + step]
            vectors = self._vectors(part, cut) if len(rows) else np.zeros((len(part), 0), np.float32)
            shards = self.snapshot.shards(narrow)
            positions, scores = rank_videos(vectors, shards, keys, self._settings.method.top, top_k)
            yield self._records(part, rows[positions], scores, self._spans(vectors, rows[positions]))
        if cut:
            some = ", ".join(cut[:5]) + (", ..." if len(cut) > 5 else "")
            which = "the query was" if len(queries) == 1 else f"{len(cut)} of the queries ({some}) were"
            limit = _text_encoder(self._settings).context_length
            warnings.warn(f"{which} cut to the {limit} tokens that the model reads", QueryCutWarning, stacklevel=3)

    def _vectors(self, queries: Queries, cut: list[str]) -> Floats:
        if queries.texts is not None:
            vectors, too_long = _text_encoder(self._settings).encode([text[:MAX_CHARACTERS] for text in queries.texts])
            cut.extend(queries.ids[position] for position in too_long)
            return vectors
        assert queries.vectors is not None
        stated, ours = canonical_name(queries.backbone or "unknown"), self._settings.model
        if stated in SHORT_NAMES and ours in SHORT_NAMES and stated != ours:
            raise ReelseekError(f"the query vectors come from model {stated}, but the index was built with {ours}")
        if (width := queries.vectors.shape[1]) != self._settings.width:
            raise ReelseekError(f"the query vectors are {width} wide, but the index's are {self._settings.width}")
        return queries.vectors

    def _spans(self, vectors: Floats, rows: Ints) -> Floats:
        """[hits, SPANS, 3]. Each video's frames are read once, for all the queries that found it."""
        hits = rows.ravel()
        spans = np.empty((len(hits), SPANS, 3))
        order = np.argsort(self._keys[hits], kind="stable")
        keys, starts = np.unique(self._keys[hits[order]], return_index=True)
        hits_of = dict(zip(keys.tolist(), np.split(order, starts[1:]), strict=False))
        for key, times_s, frames in self.snapshot.frames(list(hits_of)):
            units, step = rescale(frames.astype(np.float32)), max(SIMILARITIES_AT_ONCE // len(frames), 1)
            for at in range(0, len(hits_of[key]), step):
                some = hits_of[key][at : at + step]
                similarities = vectors[some // rows.shape[1]] @ units.T
                spans[some] = find_spans(similarities, times_s, self._durations_s[hits[some[0]]])
        return spans

    def _records(self, queries: Queries, rows: Ints, scores: Floats, spans: Floats) -> pa.RecordBatch:
        found = ~np.isnan(spans[:, :, 0])
        starts_s, ends_s, span_scores = spans[found].T
        columns = [starts_s.round(3), np.floor(ends_s * 1000 + 1e-6) / 1000, span_scores.round(SCORE_DECIMALS)]
        moments = pa.ListArray.from_arrays(
            np.append(0, found.sum(axis=1).cumsum()), pa.StructArray.from_arrays(columns, type=MOMENT)
        )
        names = [self._videos[name].take(rows.ravel()).combine_chunks() for name in ("video_id", "uri")]
        hits = pa.StructArray.from_arrays([*names, scores.ravel(), moments], type=HIT)
        results = pa.ListArray.from_arrays(np.arange(len(rows) + 1) * rows.shape[1], hits)
        return pa.record_batch(
            [queries.ids, queries.texts or pa.nulls(len(queries), pa.string()), results], schema=RESULT_SCHEMA
        )
