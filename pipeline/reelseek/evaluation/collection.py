"""An index's searchable videos, and the ways to ask about particular ones."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from reelseek.arrays import Floats, Ints
from reelseek.database.root import Root
from reelseek.errors import QueryCutWarning, ReelseekError
from reelseek.method.settings import Method
from reelseek.progress import Progress, silent
from reelseek.search.queries import Queries
from reelseek.search.searcher import QUERIES_AT_ONCE, Search
from reelseek.search.service import Grounding, SearchService
from reelseek.sources.entries import to_uri
from reelseek.sources.listed_paths import spellings
from reelseek.tabular import Record
from reelseek.tracks.picture.scoring import encode_texts
from reelseek.tracks.picture.spans import find_hit_spans


class Collection:
    """A video is known by its row. Rows are in the order in which search breaks ties."""

    def __init__(self, service: SearchService, root: Root, video_ids: list[str] | None = None) -> None:
        """With `video_ids`, the other videos take no part."""
        searcher = service.searcher(root)
        self.snapshot, self.settings, self._service = searcher.snapshot, root.settings, service
        videos = searcher.videos
        self._where = None if video_ids is None else _one_of("video_id", video_ids)
        if video_ids is not None:
            videos = videos.filter(pc.field("video_id").isin(video_ids))
        if not len(videos):
            raise ReelseekError(f"the index at {self.snapshot.folder} holds no videos")
        self.videos = videos
        self.keys: Ints = self.videos["video_key"].to_numpy()
        self.durations_s: Floats = self.videos["duration_s"].to_numpy()
        self.uris: list[str] = self.videos["uri"].to_pylist()

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def _rows_by_name(self) -> list[dict[str, list[int]]]:
        tables = []
        for names in (self.videos["video_id"].to_pylist(), self.uris, map(os.path.basename, self.uris)):
            tables.append(rows := dict[str, list[int]]())
            for row, name in enumerate(names):
                rows.setdefault(name, []).append(row)
        return tables

    def find(self, name: str) -> list[int]:
        """The videos with this video_id; or else with this URI, file name or path, in any of its spellings."""
        return next(filter(None, map(self._find, spellings(name))), [])

    def _find(self, name: str) -> list[int]:
        by_id, by_uri, by_file = self._rows_by_name
        if rows := by_id.get(name) or by_uri.get(name) or by_file.get(name):
            return rows
        folder, file = os.path.split(os.path.expanduser(name.replace("\0", "")))
        return by_uri.get(to_uri(os.path.join(os.path.realpath(folder), file)), [])

    def only(self, names: Sequence[str]) -> "Collection":
        """These videos, and any that share a video_id with them."""
        if not (rows := [row for name in names for row in self.find(name)]):
            raise ReelseekError(f"the index holds none of the labelled videos, such as '{names[0]}'")
        return Collection(self._service, self.snapshot.root, self.videos["video_id"].take(rows).unique().to_pylist())

    def frames(self, rows: Iterable[int]) -> Iterator[tuple[list[int], Floats, Floats]]:
        """The times and vectors of these videos, one at a time. Copies of a file come together."""
        sharing: dict[int, list[int]] = {}
        for row in rows:
            sharing.setdefault(int(self.keys[row]), []).append(row)
        for key, times_s, vectors in self.snapshot.frames(sorted(sharing)):
            yield sharing[key], times_s, vectors

    def encode(self, queries: Queries, progress: Progress = silent, method: Method | None = None) -> Floats:
        """As an index with this method would; by default, as this one does."""
        prefix = (method or self.settings.method).prefix
        queries.check_model(self.settings.model, self.settings.width)
        if queries.vectors is not None:
            return queries.vectors
        assert queries.texts
        parts, cut = [], 0
        for at in range(0, len(queries), QUERIES_AT_ONCE):
            progress("Encoding queries", at, len(queries))
            texts = queries.texts[at : at + QUERIES_AT_ONCE]
            vectors, too_long, limit = encode_texts(texts, self.settings, prefix, False)
            parts.append(vectors)
            cut += len(too_long)
        if cut:
            which = "the query was" if len(queries) == 1 else f"{cut:,} of the queries were"
            warnings.warn(f"{which} cut to the {limit} tokens that the model reads", QueryCutWarning, stacklevel=2)
        return np.concatenate(parts)

    def search(
        self,
        queries: Queries,
        top_k: int,
        only: int | None = None,
        grounding: Grounding | None = None,
        progress: Progress = silent,
    ) -> Iterator[list[Record]]:
        """Each query's hits, as `retrieve --exact` gives them: among all videos, or in `only` that one."""
        where = self._where if only is None else _one_of("uri", [self.uris[only]])
        for batch in self._service.answer(
            self.snapshot.root, queries, Search(top_k, where, exact=True), grounding, None, progress
        ):
            yield from (hits.as_py() for hits in batch["results"])

    def best_spans(self, vectors: Floats, pairs: Sequence[tuple[int, int]]) -> Floats:
        """[pairs, 3]: the start, end and score of search's best span, for each query's number and video's row."""
        numbers, rows = np.array(pairs, int).reshape(-1, 2).T
        order, spans = np.argsort(self.keys[rows], kind="stable"), np.empty((len(pairs), 3))
        hits = self.keys[rows[order]], self.durations_s[rows[order]], numbers[order]
        spans[order] = find_hit_spans(hits, self.snapshot, vectors)[0][:, 0]
        return spans


def _one_of(column: str, values: Sequence[str]) -> str:
    return "{} IN ('{}')".format(column, "','".join(value.replace("'", "''") for value in values))
