"""Define the routes that read the videos themselves."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from cachetools import LRUCache
from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool

from reelseek.errors import UsageError
from reelseek.export.clips import clip_name
from reelseek.export.transcoding import PART_S, make_part, write_clip
from reelseek.search.service import SearchService
from reelseek.sources.originals import Original, find_original
from reelseek.storage.files import stat_file
from reelseek.tabular import Record
from reelseek.web import limits
from reelseek.web.answers import Playing
from reelseek.web.decoder_tasks import make_thumbnail, probe
from reelseek.web.files import send_file
from reelseek.web.forms import Seconds
from reelseek.web.queues import WorkQueue, WorkQueues
from reelseek.web.view import View

KEEP = {"Cache-Control": "private, max-age=3600"}  # an id changes with its video


class CachedMedia:
    """Makes pictures or parts in a queue, and keeps the latest within a bound."""

    def __init__(self, task: Callable[..., bytes], kind: str, work_queue: WorkQueue, cache_bytes: int) -> None:
        self._task, self._kind, self._queue = task, kind, work_queue
        self._cache = LRUCache[tuple[str, float], bytes](cache_bytes, len)

    async def send(self, request: Request, id: str, at: float, find: Callable[[], Original]) -> Response:
        if (content := self._cache.get((id, at))) is None:
            content = await self._queue.run(request, lambda: self._queue.decode(partial(self._task, find(), at)))
            if len(content) <= self._cache.maxsize:
                self._cache[id, at] = content
        return Response(content, headers=KEEP, media_type=self._kind)


def _gives(kind: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {kind: {}}}}}


def media_routes(service: SearchService, queues: WorkQueues) -> APIRouter:
    routes = APIRouter(prefix="/videos/{id}")
    thumbnails = CachedMedia(make_thumbnail, "image/jpeg", queues.thumbnails, limits.THUMBNAIL_CACHE_BYTES)
    parts = CachedMedia(make_part, "video/mp4", queues.transcodes, limits.PART_CACHE_BYTES)

    async def row(id: str) -> Record:
        return await run_in_threadpool(lambda: View(service).video(id))

    @routes.get("/thumbnail", **_gives("image/jpeg"))
    async def thumbnail(request: Request, id: str, at: Seconds = 0) -> Response:
        """Return the picture that is on screen at a time."""
        return await thumbnails.send(request, id, at, partial(find_original, await row(id)))

    @routes.get("/media", **_gives("application/octet-stream"))
    def media(request: Request, id: str) -> Response:
        """Send the file as it is, whole or by range."""
        return send_file(find_original(View(service).video(id)).file, request.headers)

    @routes.get("/playing")
    async def playing(request: Request, id: str) -> Playing:
        """Say how to play it in a browser."""
        video, work_queue = await row(id), queues.transcodes
        direct, sound = await work_queue.run(request, lambda: work_queue.decode(partial(probe, find_original(video))))
        codecs = "avc1.42C028" + (", mp4a.40.2" if sound else "")
        return Playing(direct=direct, part_s=PART_S, part_type=f'video/mp4; codecs="{codecs}"')

    @routes.get("/parts/{number}", **_gives("video/mp4"))
    async def part(request: Request, id: str, number: Annotated[int, Path(ge=0, le=1 << 30)]) -> Response:
        """Return a few seconds of it, converted to fragmented MP4."""
        video = await row(id)
        _check_within(video, number * PART_S)
        return await parts.send(request, id, number, partial(find_original, video))

    @routes.get("/clip", **_gives("video/mp4"))
    async def clip(request: Request, id: str, start_s: Seconds, end_s: Seconds) -> Response:
        """Return a time range of it as an MP4 file, as `search --clips` writes them."""
        video = await row(id)
        _check_within(video, start_s)
        end_s = min(end_s, video["duration_s"])
        if not 0 < end_s - start_s <= limits.CLIP_S:
            raise UsageError(f"a clip must end after it starts, and last {limits.CLIP_S // 60} minutes at most")
        original = await run_in_threadpool(find_original, video)
        with TemporaryDirectory(prefix="reelseek-") as scratch:
            draft = f"{scratch}/clip.mp4"
            await queues.downloads.run_alone(request, partial(write_clip, original, start_s, end_s, draft))
            return send_file(stat_file(draft), request.headers, clip_name(video["video_id"], start_s, end_s))

    return routes


def _check_within(video: Record, time_s: float) -> None:
    if time_s >= video["duration_s"]:
        raise UsageError(f"the video ends at {video['duration_s']:g} s")
