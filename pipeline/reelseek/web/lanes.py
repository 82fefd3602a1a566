"""Each kind of work has its own threads and its own short queue, so that none holds up another."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from reelseek.errors import ReelseekError
from reelseek.media.decoder import Decoder
from reelseek.web import limits

Result = TypeVar("Result")


class BusyError(ReelseekError):
    """A lane is full."""


class Lane:
    """For the event loop's thread. A thread that decodes gets a process of its own, at this `niceness`."""

    def __init__(self, what: str, limit: tuple[int, int], niceness: int = 0) -> None:
        self._what, self._room, self._niceness = what, sum(limit), niceness
        self._threads = ThreadPoolExecutor(limit[0], what)
        self._decoders, self._processes = dict[int, Decoder](), ExitStack()

    @contextmanager
    def place(self) -> Iterator[None]:
        if not self._room:
            raise BusyError(f"too many {self._what} at once; try again in a moment")
        self._room -= 1
        try:
            yield
        finally:
            self._room += 1

    async def run(self, request: Request, work: Callable[[], Result], placed: bool = False) -> Result:
        """Work that has not begun is dropped if the client leaves. `placed` is for a caller that holds a `place`."""
        if not placed:
            with self.place():
                return await self.run(request, work, placed=True)
        job = self._threads.submit(work)
        done, left = asyncio.wrap_future(job), asyncio.ensure_future(_departure(request))
        try:
            await asyncio.wait(list[asyncio.Future[Any]]([done, left]), return_when=asyncio.FIRST_COMPLETED)
            if left.done() and job.cancel():
                raise ClientDisconnect
            return await done
        finally:
            left.cancel()

    async def run_alone(self, request: Request, errand: Callable[[Callable[[], None]], Result]) -> Result:
        """A long errand, in a process that ends as soon as the client leaves."""
        with Decoder(self._niceness) as decoder:
            left = asyncio.ensure_future(_departure(request))
            left.add_done_callback(lambda _: decoder.close())
            try:
                return await self.run(request, lambda: decoder.run(errand))
            finally:
                left.cancel()

    def decode(self, errand: Callable[[Callable[[], None]], Result]) -> Result:
        """For work that runs in this lane."""
        if (thread := threading.get_ident()) not in self._decoders:
            self._decoders[thread] = self._processes.enter_context(Decoder(self._niceness))
        return self._decoders[thread].run(errand)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for decoder in list(self._decoders.values()):
            decoder.close()
        self._threads.shutdown(wait=bool(self._decoders))  # others may be deep in a model's run
        self._processes.close()


class Lanes:
    def __init__(self) -> None:
        self.searches = Lane("searches", limits.SEARCHES)
        self.reports = Lane("reports", limits.REPORTS)
        self.batches = Lane("batches", limits.BATCHES)
        self.groundings = Lane("grounded searches", limits.GROUNDINGS)
        self.uploads = Lane("uploads", limits.UPLOADS)
        self.thumbnails = Lane("thumbnails", limits.THUMBNAILS, niceness=19)
        self.transcodes = Lane("conversions", limits.TRANSCODES, niceness=5)
        self.downloads = Lane("clip downloads", limits.DOWNLOADS, niceness=10)

    def close(self) -> None:
        for lane in vars(self).values():
            lane.close()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
