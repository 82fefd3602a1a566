"""Apply a function to the parts of a job, as Ray tasks."""

import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import ray
from ray.exceptions import RayError

from reelseek.errors import ReelseekError
from reelseek.execution.executor import POLL_S, Value
from reelseek.execution.ray.retries import MAX_DEATHS, get_result
from reelseek.execution.visibility import ADVICE


@ray.remote(max_retries=MAX_DEATHS - 1)
def _apply(function: Callable[..., Value], part: Any, *shared: Any) -> Value:
    try:
        return function(part, *shared)
    except ReelseekError as error:
        raise ReelseekError(f"the worker on {socket.gethostname()}: {error}; {ADVICE}") from None


def map_in_tasks(
    function: Callable[..., Value], parts: Iterable[Any], shared: Sequence[Any], limit: int, closed: threading.Event
) -> Iterator[Value]:
    """Yield each part's value in order, with at most `limit` tasks under way."""
    references, running = [ray.put(value) for value in shared], deque[Any]()
    try:
        for part in parts:
            running.append(_apply.remote(function, part, *references))
            if len(running) >= limit:
                yield _pop_result(running, closed)
        while running:
            yield _pop_result(running, closed)
    finally:
        for task in running:
            ray.cancel(task)


def _pop_result(running: deque[Any], closed: threading.Event) -> Any:
    while not ray.wait([running[0]], timeout=POLL_S)[0]:
        if closed.is_set():
            raise ReelseekError("the job has been stopped")
    try:
        return get_result(running.popleft())
    except RayError as error:
        raise ReelseekError(f"a worker died {MAX_DEATHS} times over one task: {error}") from error
