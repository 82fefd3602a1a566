"""Share work out between the cores that this process may use."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container's quota; "max" means none
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def in_order(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    ahead: Callable[[], int] | None = None,
    stop: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """Map in threads, holding few results. `ahead` says how many; `stop` ends the calls that are still running."""
    if threads <= 1:
        yield from map(function, items)
        return
    pool, running = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= (ahead() if ahead else 2 * threads):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


class _Blas:
    """Its thread count belongs to the whole process, so it is put back only when the last caller has left."""

    def __init__(self) -> None:
        import numpy  # noqa: F401  (which loads the library)
        from threadpoolctl import ThreadpoolController

        self._libraries = ThreadpoolController().select(user_api="blas")
        self._lock, self._callers, self._limit, self._lanes = threading.Lock(), 0, ExitStack(), 1

    @contextmanager
    def lanes(self) -> Iterator[int]:
        with self._lock:
            if not self._callers:
                allowed = (library["num_threads"] for library in self._libraries.info())
                self._lanes = min([usable_cores(), *allowed])
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._callers += 1
        try:
            yield self._lanes
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


_blas, _first_use = cache(_Blas), threading.Lock()


@contextmanager
def lanes() -> Iterator[int]:
    """How many threads to run NumPy in, each product on one core. It keeps to OMP_NUM_THREADS, which Ray sets."""
    with _first_use:
        blas = _blas()
    with blas.lanes() as count:
        yield count
