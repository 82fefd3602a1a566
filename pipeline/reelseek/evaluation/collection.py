"""Find particular videos in an index, and search among them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from reelseek.arrays import Floats, Ints
from reelseek.errors import ReelseekError, UsageError
from reelseek.method.settings import Method
from reelseek.progress import Progress, silent
from reelseek.search.filters import one_of
from reelseek.search.searcher import QUERIES_AT_ONCE, Searcher, report_cut
from reelseek.search.service import SearchService
from reelseek.sources.entries import to_uri
from reelseek.sources.listed_paths import spellings
from reelseek.tabular import Record
from reelseek.tracks.search import Queries, SearchOptions

NAMED_IN_AN_ERROR = 5


class Collection:
    """Holds one commit's videos, or those with `video_ids`. Each is known by its row, in the order that breaks ties."""

    def __init__(self, service: SearchService, searcher: Searcher, video_ids: list[str] | None = None) -> None:
        self._service, self.searcher, videos = service, searcher, searcher.videos
        self.folder, self.reader, self.settings = service.folder, searcher.picture.reader, searcher.picture.settings
        self._where = None if video_ids is None else one_of("video_id", video_ids)
        if video_ids is not None:
            videos = videos.filter(pc.field("video_id").isin(video_ids))
        if not len(videos):
            raise ReelseekError(f"the index at {self.folder} holds no videos")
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
        """Return the videos with this video_id; or else with this URI, file name or path, in any of its spellings."""
        return next(filter(None, map(self._find, spellings(name))), [])

    def uri_of(self, name: str) -> str:
        """Return the URI of the one video that has this name."""
        if not (uris := [self.uris[row] for row in self.find(name)]):
            raise ReelseekError(f"the index holds no video with the video_id, path or file name '{name}'")
        if len(uris) > 1:
            some = ", ".join(uris[:NAMED_IN_AN_ERROR])
            raise UsageError(f"{len(uris)} videos are named '{name}'; give the path of one, such as {some}")
        return uris[0]

    def _find(self, name: str) -> list[int]:
        by_id, by_uri, by_file = self._rows_by_name
        if rows := by_id.get(name) or by_uri.get(name) or by_file.get(name):
            return rows
        folder, file = os.path.split(os.path.expanduser(name.replace("\0", "")))
        return by_uri.get(to_uri(os.path.join(os.path.realpath(folder), file)), [])

    def only(self, names: Sequence[str]) -> "Collection":
        """Return these videos, and any that share a video_id with them."""
        if not (rows := [row for name in names for row in self.find(name)]):
            raise ReelseekError(f"the index holds none of the labelled videos, such as '{names[0]}'")
        return Collection(self._service, self.searcher, self.videos["video_id"].take(rows).unique().to_pylist())

    def frames(self, rows: Iterable[int]) -> Iterator[tuple[list[int], Floats, Floats]]:
        """Yield the times and vectors of these videos, one at a time. Copies of a file come together."""
        sharing: dict[int, list[int]] = {}
        for row in rows:
            sharing.setdefault(int(self.keys[row]), []).append(row)
        for key, times_s, vectors in self.reader.frames(sorted(sharing)):
            yield sharing[key], times_s, vectors

    def encode(self, queries: Queries, progress: Progress = silent, method: Method | None = None) -> Floats:
        """Return the vectors that an index with this method would search with; by default, this index's."""
        self.searcher.picture.check(queries)
        if queries.vectors is not None:
            return queries.vectors
        parts, cut = [], dict[str, int]()
        for at in range(0, len(queries), QUERIES_AT_ONCE):
            progress("Encoding queries", at, len(queries))
            vectors, too_long = self.searcher.picture.encode(queries[at : at + QUERIES_AT_ONCE], method=method)
            parts.append(vectors)
            cut |= too_long
        report_cut(cut, queries)
        return np.concatenate(parts)

    def search(
        self, queries: Queries, options: SearchOptions, only: int | None = None, progress: Progress = silent
    ) -> Iterator[list[Record]]:
        """Yield each query's hits among all the videos, or in `only` that one."""
        where = self._where if only is None else one_of("uri", [self.uris[only]])
        for batch in self._service.answer(self.searcher, queries, replace(options, where=where), progress=progress):
            yield from (hits.as_py() for hits in batch["results"])

    def best_spans(self, vectors: Floats, pairs: Sequence[tuple[int, int]]) -> Floats:
        """Return the start, end and score of search's best span, for each pair of a query's number and a row."""
        numbers, rows = np.array(pairs, int).reshape(-1, 2).T
        return self.searcher.picture.spans(vectors, numbers, self.videos, rows)[0][:, 0]
