"""A process on each core of this machine, for arithmetic that is mostly Python's own and so defeats threads."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

WATCH_S = 0.2
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")

Result = TypeVar("Result")


def _serve(driver: int) -> None:
    """Ctrl-C is for the driver to act on. Should that be killed, nothing else would end this process."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(WATCH_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Workers:
    """Once one of them has died, every task raises BrokenExecutor."""

    def __init__(self, count: int) -> None:
        from loky import ProcessPoolExecutor  # multiprocessing's would run the caller's script again in each process

        warnings.filterwarnings("ignore", "A worker was restarted while")  # loky takes a large batch for a leak
        self._pool = ProcessPoolExecutor(count, env=ONE_THREAD, initializer=_serve, initargs=(os.getpid(),))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lance is not fork-safe")  # it forks only to start a program
            self.submit(os.getpid)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._pool.submit(function, *arguments)

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
