"""Give each kind of work its own threads and its own short queue, so that none holds up another."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from reelseek.decoding.decoder import Decoder
from reelseek.errors import ReelseekError
from reelseek.web import limits

Result = TypeVar("Result")


class BusyError(ReelseekError):
    """Says that a queue is full."""


class WorkQueue:
    """Runs work for the event loop's thread. A thread that decodes gets a process of its own, at this `niceness`."""

    def __init__(self, what: str, limit: tuple[int, int], niceness: int = 0) -> None:
        self._what, self._free_slots, self._niceness = what, sum(limit), niceness
        self._threads = ThreadPoolExecutor(limit[0], what)
        self._decoders, self._processes = dict[int, Decoder](), ExitStack()

    @contextmanager
    def slot(self) -> Iterator[None]:
        if not self._free_slots:
            raise BusyError(f"too many {self._what} at once; try again in a moment")
        self._free_slots -= 1
        try:
            yield
        finally:
            self._free_slots += 1

    async def run(self, request: Request, work: Callable[[], Result], has_slot: bool = False) -> Result:
        """Run the work in a thread, or drop it if the client leaves first. `has_slot` says that the caller took one."""
        if not has_slot:
            with self.slot():
                return await self.run(request, work, has_slot=True)
        job = self._threads.submit(work)
        done, left = asyncio.wrap_future(job), asyncio.ensure_future(_disconnection(request))
        try:
            await asyncio.wait(list[asyncio.Future[Any]]([done, left]), return_when=asyncio.FIRST_COMPLETED)
            if left.done() and job.cancel():
                raise ClientDisconnect
            return await done
        finally:
            left.cancel()

    async def run_alone(self, request: Request, task: Callable[[Callable[[], None]], Result]) -> Result:
        """Run a long task in a process that ends as soon as the client leaves."""
        with Decoder(self._niceness) as decoder:
            left = asyncio.ensure_future(_disconnection(request))
            left.add_done_callback(lambda _: decoder.close())
            try:
                return await self.run(request, lambda: decoder.run(task))
            finally:
                left.cancel()

    def decode(self, task: Callable[[Callable[[], None]], Result]) -> Result:
        """Run a task in this thread's decoder process, for work that this queue runs."""
        if (thread := threading.get_ident()) not in self._decoders:
            self._decoders[thread] = self._processes.enter_context(Decoder(self._niceness))
        return self._decoders[thread].run(task)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for decoder in list(self._decoders.values()):
            decoder.close()
        self._threads.shutdown(wait=bool(self._decoders))  # others may be deep in a model's run
        self._processes.close()


class WorkQueues:
    def __init__(self) -> None:
        self.searches = WorkQueue("searches", limits.SEARCHES)
        self.reports = WorkQueue("reports", limits.REPORTS)
        self.batches = WorkQueue("batches", limits.BATCHES)
        self.groundings = WorkQueue("grounded searches", limits.GROUNDINGS)
        self.uploads = WorkQueue("uploads", limits.UPLOADS)
        self.thumbnails = WorkQueue("thumbnails", limits.THUMBNAILS, niceness=19)
        self.transcodes = WorkQueue("conversions", limits.TRANSCODES, niceness=5)
        self.downloads = WorkQueue("clip downloads", limits.DOWNLOADS, niceness=10)

    def close(self) -> None:
        for work_queue in vars(self).values():
            work_queue.close()


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
