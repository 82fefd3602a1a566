"""Share work out between the cores that this process may use."""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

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


def in_new_thread(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function in a thread that has ended by the time this returns."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def _set_threads(counts: dict[Any, int]) -> None:
    """Set each library's threads. threadpoolctl ignores every thread but the first to do so, while that one lives."""
    if counts:
        in_new_thread(lambda: [library.set_num_threads(count) for library, count in counts.items()])


class _Blas:
    """Keeps each BLAS library at one thread. That count is the whole process's, so the last caller puts it back."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0
        self._libraries: dict[str, Any] = {}  # by path
        self._modules = 0  # how many had been imported when the libraries were listed
        self._before: dict[Any, int] = {}  # the threads that each limited library had

    @contextmanager
    def single_threaded(self) -> Iterator[int]:
        """Run each product of NumPy's and SciPy's on one core, and yield the number of threads to run them in.

        That is the fewest that a loaded library had, so it keeps to OMP_NUM_THREADS, which Ray sets.
        Calls may nest, and may overlap in any threads.
        """
        import numpy  # noqa: F401  (which loads its library)
        from threadpoolctl import ThreadpoolController

        with self._lock:
            if self._modules != len(sys.modules):  # listing takes milliseconds, and only an import brings a library
                self._modules = len(sys.modules)
                for library in ThreadpoolController().select(user_api="blas").lib_controllers:
                    self._libraries.setdefault(library.filepath, library)
            new = {library: library.num_threads for library in self._libraries.values() if library not in self._before}
            self._before |= new
            _set_threads(dict.fromkeys(new, 1))
            self._callers += 1
            count = min([usable_cores(), *self._before.values()])
        try:
            yield count
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    _set_threads(self._before)
                    self._before.clear()


single_threaded_blas = _Blas().single_threaded
