"""Run a process on each core of this machine, for arithmetic that is mostly Python's own and so defeats threads."""

import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from typing import Any, Generic

from reelseek.execution.batches import MAX_BATCH, RemoteWorker, batch_size
from reelseek.execution.executor import POLL_S, Value, Worker
from reelseek.parallel import usable_cores

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")
TURN_S = 0.5  # of a batch in the caller's thread, which meanwhile shows no progress and heeds no interrupt
TRIAL = 32  # items at most, which show how long the rest would take
PROCESSES_FROM_S = 5.0  # they take a second or two to start
BATCH_S = 5.0  # what an interrupted run may lose on each core


def _follow_driver(driver: int) -> None:
    """Leave Ctrl-C to the driver, and exit if that is killed, since nothing else would end this process."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(POLL_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Processes:
    """Runs calls in a pool of processes, and in the caller's thread once one of those has died."""

    def __init__(self, count: int) -> None:
        from loky import ProcessPoolExecutor  # multiprocessing's would run the caller's script again in each process

        warnings.filterwarnings("ignore", "A worker was restarted while")  # loky takes a large batch for a leak
        self._pool = ProcessPoolExecutor(count, env=ONE_THREAD, initializer=_follow_driver, initargs=(os.getpid(),))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lance is not fork-safe")  # it forks only to start a program
            self.submit(os.getpid)

    def submit(self, call: Callable[[], Value]) -> Future[Value]:
        try:
            return self._pool.submit(call)
        except BrokenExecutor as error:
            failed = Future[Value]()
            failed.set_exception(error)
            return failed

    def result(self, future: Future[Value], inline: Callable[[], Value]) -> Value:
        """Wait for a call, or make it `inline`. Most deaths are for lack of memory, and one at a time needs less."""
        return inline() if isinstance(future.exception(), BrokenExecutor) else future.result()

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


class LocalBatchJob(Generic[Value]):
    """Runs batches in the caller's thread, and moves to processes once the rest is seen to be worth their start."""

    frames_encoded = 0

    def __init__(self, worker: Worker[Any, Value], items: Sequence[Any]) -> None:
        worker.load()
        self._worker, self._remote, self._cores = worker, RemoteWorker(worker), usable_cores()
        self._waiting, self._total, self._done = deque(items), len(items), 0
        self._inline_s = 0.0  # spent on those that are done, until the processes start
        self._processes: Processes | None = None
        self._batch_size = 1
        self._running: dict[Future[Value], list[Any]] = {}

    def collect(self) -> list[Value]:
        if self._processes:
            return self._collect_from(self._processes)
        if not (batch := self._take()):
            return []
        began = time.monotonic()
        result = self._worker.run(batch)
        self._inline_s += time.monotonic() - began
        self._done += len(batch)
        self._plan_next(each_s=max(self._inline_s / self._done, 1e-6))
        return [result]

    def wind_down(self) -> list[Value]:
        running, self._running = self._running, {}
        return [future.result() for future in running if future.done() and not future.exception()]

    def share_done(self) -> float:
        return self._done / max(self._total, 1)

    def close(self) -> None:
        if self._processes:
            self._processes.close()

    def _take(self) -> list[Any]:
        return [self._waiting.popleft() for _ in range(min(max(self._batch_size, 1), len(self._waiting)))]

    def _plan_next(self, each_s: float) -> None:
        tried = self._done >= min(batch_size(self._total, self._cores), TRIAL)
        if tried and self._cores > 1 and each_s * len(self._waiting) > PROCESSES_FROM_S:
            self._batch_size = min(int(BATCH_S / each_s), batch_size(len(self._waiting), self._cores))
            self._processes = Processes(self._cores)
        else:  # batches grow by steps, since the first few items may be unlike the rest
            self._batch_size = min(int(TURN_S / each_s), 8 * self._done, MAX_BATCH)

    def _collect_from(self, processes: Processes) -> list[Value]:
        while len(self._running) < 2 * self._cores and (batch := self._take()):
            self._running[processes.submit(partial(self._remote.run, batch))] = batch
        for future in wait(self._running, POLL_S, FIRST_COMPLETED).done:
            batch = self._running.pop(future)
            self._done += len(batch)
            return [processes.result(future, partial(self._worker.run, batch))]
        return []
