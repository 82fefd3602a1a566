"""Apply a function to the parts of a job, as Ray tasks."""

import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError

from reelseek.errors import ReelseekError
from reelseek.execution.ray.actors import MAX_DEATHS, POLL_S, cluster_cpus
from reelseek.execution.ray.visibility import ADVICE, worker_errors

Result = TypeVar("Result")


@ray.remote(max_retries=MAX_DEATHS - 1)
def _apply(function: Callable[..., Result], part: Any, *shared: Any) -> Result:
    try:
        return function(part, *shared)
    except ReelseekError as error:
        raise ReelseekError(f"the worker on {socket.gethostname()}: {error}; {ADVICE}") from None


class RayPool:
    def __init__(self) -> None:
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    @property
    def width(self) -> int:
        return max(cluster_cpus(), 1)

    def map(self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any) -> Iterator[Result]:
        references, running, limit = [ray.put(value) for value in shared], deque[Any](), 2 * self.width
        try:
            for part in parts:
                running.append(_apply.remote(function, part, *references))
                if len(running) >= limit:
                    yield self._next(running)
            while running:
                yield self._next(running)
        finally:
            for task in running:
                ray.cancel(task)

    def _next(self, running: deque[Any]) -> Any:
        while not ray.wait([running[0]], timeout=POLL_S)[0]:
            if self._closed.is_set():
                raise ReelseekError("the job has been stopped")
        try:
            with worker_errors():
                return ray.get(running.popleft())
        except RayError as error:
            raise ReelseekError(f"a worker died {MAX_DEATHS} times over one task: {error}") from error
