"""One commit, as one request sees it from start to end."""

import base64
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import numpy as np
import xxhash

from reelseek.arrays import Floats, Pixels, rescale
from reelseek.database.root import Settings
from reelseek.database.status import Status, read_status
from reelseek.errors import ReelseekError, UsageError
from reelseek.evaluation.collection import Collection
from reelseek.evaluation.explanation import Curve, Explanation, best_per_slot, explain, similarity
from reelseek.method.timing import CLOCK_SLACK_S, frame_extents, held_frames
from reelseek.progress import silent
from reelseek.search.images import encode_image, visual_query
from reelseek.search.queries import Queries, as_queries
from reelseek.search.searcher import Search
from reelseek.search.service import Grounding, SearchService
from reelseek.tabular import Record
from reelseek.tracks.picture.scoring import encode_texts
from reelseek.web import limits
from reelseek.web.forms import BatchForm, Page, Query, Scope, own_columns

TIMELINE_POINTS = 240
_SHOWN = ("video_id", "uri", "duration_s", "width", "height", "recorded_at")


class UnknownVideoError(ReelseekError):
    """An id names no video of this commit."""


class View:
    """It converts only the rows that it shows."""

    def __init__(self, service: SearchService) -> None:
        self._service, self.root = service, service.latest_root()
        self._searcher = service.searcher(self.root)
        self.videos, self._snapshot = self._searcher.videos, self._searcher.snapshot
        self.columns = own_columns(self.videos.schema)
        self._notes: list[str] = []

    def video(self, id: str) -> Record:
        """The row. No other way leads from a request to a file."""
        if (key := id.partition("-")[0]).isdecimal() and len(key) < 19:
            for row in np.flatnonzero(self.videos["video_key"].to_numpy() == int(key)).tolist():
                if _id_of(video := self.videos.slice(row, 1).to_pylist()[0]) == id:
                    return video
        raise UnknownVideoError("this video is not in the index, or has changed there")

    def page(self, page: Page) -> dict[str, Any]:
        rows = self.videos.slice(min(page.offset, len(self.videos)), page.limit).to_pylist()
        return {"total": len(self.videos), "videos": list(map(self.described, rows))}

    def status(self, page: Page) -> Status:
        return read_status(self._snapshot, slice(page.offset, page.offset + page.limit))

    def described(self, video: Record) -> dict[str, Any]:
        metadata = {name: str(video[name]) for name in self.columns if video[name] is not None}
        return {"id": _id_of(video), "metadata": metadata} | {name: video[name] for name in _SHOWN}

    def search(self, query: Query, scope: Scope, grounding: Grounding | None = None) -> dict[str, Any]:
        search, asked = self._search(scope), self._encoded(query)
        if grounding and query.q is not None:
            asked = as_queries([query.q])
        hits = self._service.hits(self.root, asked, search, grounding, silent)
        rows = self.videos.take(np.array([self._row(hit.video_id, hit.uri) for hit in hits], int)).to_pylist()
        found = [self.described(row) | asdict(hit) for row, hit in zip(rows, hits, strict=True)]
        return {"query_id": "0", "query": query.q, "results": found, "image": query.image} | self._remarks()

    def retrieve(self, form: BatchForm) -> dict[str, Any]:
        if len(form.queries) * form.top_k > limits.BATCH_HITS:
            raise UsageError(f"queries times top_k is above the limit of {limits.BATCH_HITS:,} hits")
        search = self._search(form)
        batches = self._service.answer(self.root, self._sentences(form.queries), search, None, None, silent)
        records = (record for batch in batches for record in batch.to_pylist())
        return {"records": [r | {"query": q} for r, q in zip(records, form.queries, strict=True)]} | self._remarks()

    def timelines(self, query: Query, ids: Sequence[str]) -> dict[str, Curve]:
        """Videos that have left the index since the search are left out."""
        vectors, videos = self._encoded(query).vectors, dict[int, dict[str, float]]()
        assert vectors is not None
        for id in ids:
            with suppress(UnknownVideoError):
                video = self.video(id)
                videos.setdefault(video["video_key"], {})[id] = video["duration_s"]
        return {
            id: _peaks(times_s, similarity(self._snapshot, frames, vectors[0]), duration_s, self.root.settings.fps)
            for key, times_s, frames in self._snapshot.frames(sorted(videos))
            for id, duration_s in videos[key].items()
        }

    def explain(self, query: Query, id: str) -> Explanation:
        video = self.video(id)
        namesakes = Collection(self._service, self.root, [video["video_id"]])
        return replace(explain(namesakes, self._encoded(query), namesakes.uris.index(video["uri"])), query=query.q)

    def image_code(self, pixels: Pixels) -> str:
        """The image's vector as text, so that an address can hold it and the server need keep nothing."""
        vector = encode_image(pixels, self.root.settings).astype("<f2")
        return f"{self._model_tag()}.{base64.urlsafe_b64encode(vector.tobytes()).decode().rstrip('=')}"

    def _model_tag(self) -> str:
        return xxhash.xxh32_hexdigest(str(self.root.settings.model_digest or self.root.settings.model).encode())

    def _remarks(self) -> dict[str, Any]:
        return {"commit": self.root.number, "notes": self._notes}

    def _search(self, scope: Scope) -> Search:
        return Search(scope.top_k, scope.where(self.videos.schema), scope.exact)

    def _row(self, video_id: str, uri: str) -> int:
        """The searcher's videos are sorted by these two."""
        ids, uris = self.videos["video_id"], self.videos["uri"]
        return bisect_left(range(len(ids)), (video_id, uri), key=lambda row: (ids[row].as_py(), uris[row].as_py()))

    def _encoded(self, query: Query) -> Queries:
        if sum(part is not None for part in (query.q, query.image, query.like)) != 1:
            raise UsageError("give one of `q`, `image` and `like`")
        if query.like is not None:
            video = self.video(query.like)
            ((_, times_s, frames),) = self._snapshot.frames([video["video_key"]])
            (edges_s,), _ = frame_extents(times_s[None], np.array([video["duration_s"]]), self.root.settings.fps)
            shown = edges_s[1:-1].searchsorted(query.at + CLOCK_SLACK_S)
            return visual_query(rescale(frames[shown].astype(np.float32)))
        return self._sentences([query.q or ""]) if query.image is None else self._decoded(query.image)

    def _sentences(self, texts: list[str]) -> Queries:
        queries, settings = as_queries(texts), self.root.settings
        assert queries.texts
        vectors, cut, limit = (_kept_vectors if len(texts) == 1 else _vectors)(tuple(queries.texts), settings)
        for place in cut:
            which = "the query" if len(texts) == 1 else f"query {place}"
            self._notes.append(f"{which} was cut to the {limit} tokens that the model reads")
        return Queries(queries.ids, vectors=vectors)

    def _decoded(self, code: str) -> Queries:
        tag, _, digits = code.partition(".")
        with suppress(ValueError):
            vector = np.frombuffer(base64.urlsafe_b64decode(f"{digits}=="), "<f2")
            vectors = as_queries(vector[None]).vectors
            if vectors is not None and tag == self._model_tag() and len(vector) == self.root.settings.width:
                return visual_query(vectors[0])
        raise UsageError("this image search is incomplete, or was made with another model; upload the image again")


def _vectors(texts: tuple[str, ...], settings: Settings) -> tuple[Floats, list[int], int]:
    return encode_texts(list(texts), settings, settings.method.prefix, False)


_kept_vectors = lru_cache(256)(_vectors)  # the page asks again for timelines, explanations and more results


def _id_of(video: Record) -> str:
    """The key finds the row quickly. The hash tells copies apart, and outlives no change of the file."""
    return f"{video['video_key']}-{xxhash.xxh3_64_hexdigest(repr((video['uri'], video['fingerprint'])).encode())}"


def _peaks(times_s: Floats, values: Floats, duration_s: float, fps: float) -> Curve:
    """Keep the best frame of each stretch. A frame held for longer is kept too, with a second point where it goes."""
    ends_s, (held,) = np.append(times_s[1:], duration_s), held_frames(times_s[None], np.array([duration_s]), fps)
    long = np.flatnonzero(held & (ends_s - times_s > duration_s / TIMELINE_POINTS))
    kept = np.union1d(best_per_slot(times_s, values, duration_s, TIMELINE_POINTS), long)
    points_s = np.append(times_s[kept], ends_s[long] - 2 * CLOCK_SLACK_S)
    order = points_s.argsort()
    return Curve(points_s[order].tolist(), values[np.append(kept, long)[order]].round(4).tolist())
