"""Answer one request from one commit, from start to end."""

import base64
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xxhash

from reelseek.arrays import Pixels, rescale
from reelseek.errors import ReelseekError, UsageError
from reelseek.indexing.status import Status, read_status
from reelseek.method.timing import CLOCK_SLACK_S, frame_extents
from reelseek.search.explanation import explain
from reelseek.search.images import encode_image, visual_query
from reelseek.search.queries import as_queries
from reelseek.search.service import SearchService
from reelseek.tabular import Record
from reelseek.tracks.picture.explanation import Curve, Explanation, similarities, timeline
from reelseek.tracks.search import Queries, SearchOptions
from reelseek.web import limits
from reelseek.web.forms import BatchForm, Page, Query, Scope, own_columns

_SHOWN = ("video_id", "uri", "duration_s", "width", "height", "recorded_at")


class UnknownVideoError(ReelseekError):
    """Says that an id names no video of this commit."""


class View:
    """Reads the latest commit. It converts only the rows that it shows."""

    def __init__(self, service: SearchService) -> None:
        self._service, self._searcher = service, service.searcher()
        self.videos, self.commit = self._searcher.videos, self._searcher.snapshot.root.number
        self._picture, self.settings = self._searcher.picture, self._searcher.picture.settings
        self.columns = own_columns(self.videos.schema)
        self._notes: list[str] = []

    def video(self, id: str) -> Record:
        """Return the row. No other way leads from a request to a file."""
        if (key := id.partition("-")[0]).isdecimal() and len(key) < 19:
            for row in np.flatnonzero(self.videos["video_key"].to_numpy() == int(key)).tolist():
                if _id_of(video := self.videos.slice(row, 1).to_pylist()[0]) == id:
                    return video
        raise UnknownVideoError("this video is not in the index, or has changed there")

    def page(self, page: Page) -> dict[str, Any]:
        rows = self.videos.slice(min(page.offset, len(self.videos)), page.limit).to_pylist()
        return {"total": len(self.videos), "videos": list(map(self.described, rows))}

    def status(self, page: Page) -> Status:
        return read_status(self._searcher.snapshot, slice(page.offset, page.offset + page.limit))

    def described(self, video: Record) -> dict[str, Any]:
        metadata = {name: str(video[name]) for name in self.columns if video[name] is not None}
        return {"id": _id_of(video), "metadata": metadata} | {name: video[name] for name in _SHOWN}

    def search(self, query: Query, scope: Scope, grounding: SearchOptions | None = None) -> dict[str, Any]:
        (record,) = self._answer(self._query(query), scope, grounding)
        hits = record["results"]
        rows = self.videos.take(np.array([self._row(hit["video_id"], hit["uri"]) for hit in hits], int)).to_pylist()
        found = [self.described(row) | hit for row, hit in zip(rows, hits, strict=True)]
        return record | {"results": found, "image": query.image} | self._remarks()

    def retrieve(self, form: BatchForm) -> dict[str, Any]:
        if len(form.queries) * form.top_k > limits.BATCH_HITS:
            raise UsageError(f"queries times top_k is above the limit of {limits.BATCH_HITS:,} hits")
        return {"records": self._answer(as_queries(form.queries), form)} | self._remarks()

    def timelines(self, query: Query, ids: Sequence[str]) -> dict[str, Curve]:
        """Return each video's curve by id. Videos that have left the index since the search are left out."""
        (vector,), _ = self._picture.encode(self._query(query))
        videos = dict[int, dict[str, float]]()
        for id in ids:
            with suppress(UnknownVideoError):
                video = self.video(id)
                videos.setdefault(video["video_key"], {})[id] = video["duration_s"]
        return {
            id: timeline(times_s, values, duration_s, self.settings.fps)
            for key, times_s, values in similarities(self._picture.reader, sorted(videos), vector)
            for id, duration_s in videos[key].items()
        }

    def explain(self, query: Query, id: str) -> Explanation:
        uri = self.video(id)["uri"]
        return explain(self._service, self._searcher, self._query(query), uri, self._notes.append)

    def image_code(self, pixels: Pixels) -> str:
        """Return the image's vector as text, so that an address can hold it and the server need keep nothing."""
        vector = encode_image(pixels, self.settings).astype("<f2")
        return f"{self._model_tag()}.{base64.urlsafe_b64encode(vector.tobytes()).decode().rstrip('=')}"

    def _model_tag(self) -> str:
        return xxhash.xxh32_hexdigest(str(self.settings.model_digest or self.settings.model).encode())

    def _remarks(self) -> dict[str, Any]:
        return {"commit": self.commit, "notes": self._notes}

    def _answer(self, queries: Queries, scope: Scope, grounding: SearchOptions | None = None) -> list[Record]:
        where = scope.where(self.videos.schema)
        options = replace(grounding or SearchOptions(), top_k=scope.top_k, where=where, exact=scope.exact)
        batches = self._service.answer(self._searcher, queries, options, warn=self._notes.append)
        return [record for batch in batches for record in batch.to_pylist()]

    def _row(self, video_id: str, uri: str) -> int:
        """Find a video's row. The searcher's videos are sorted by these two."""
        ids, uris = self.videos["video_id"], self.videos["uri"]
        return bisect_left(range(len(ids)), (video_id, uri), key=lambda row: (ids[row].as_py(), uris[row].as_py()))

    def _query(self, query: Query) -> Queries:
        if sum(part is not None for part in (query.q, query.image, query.like)) != 1:
            raise UsageError("give one of `q`, `image` and `like`")
        if query.like is not None:
            video = self.video(query.like)
            ((_, times_s, frames),) = self._picture.reader.frames([video["video_key"]])
            (edges_s,), _ = frame_extents(times_s[None], np.array([video["duration_s"]]), self.settings.fps)
            shown = edges_s[1:-1].searchsorted(query.at + CLOCK_SLACK_S)
            return visual_query(rescale(frames[shown].astype(np.float32)))
        return as_queries([query.q]) if query.image is None else self._decoded(query.image)

    def _decoded(self, code: str) -> Queries:
        tag, _, digits = code.partition(".")
        with suppress(ValueError):
            vector = np.frombuffer(base64.urlsafe_b64decode(f"{digits}=="), "<f2")
            vectors = as_queries(vector[None]).vectors
            if vectors is not None and tag == self._model_tag() and len(vector) == self.settings.width:
                return visual_query(vectors[0])
        raise UsageError("this image search is incomplete, or was made with another model; upload the image again")


def _id_of(video: Record) -> str:
    """Return an id whose key finds the row quickly, and whose hash tells copies and changed files apart."""
    return f"{video['video_key']}-{xxhash.xxh3_64_hexdigest(repr((video['uri'], video['fingerprint'])).encode())}"
