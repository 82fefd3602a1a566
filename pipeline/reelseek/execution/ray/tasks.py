"""Run a worker's batches in CPU tasks."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic

import ray
from ray.exceptions import RayError

from reelseek.execution.batches import RemoteWorker, batch_size
from reelseek.execution.executor import POLL_S, Value, Worker
from reelseek.execution.ray.actors import cluster_cpus
from reelseek.execution.ray.retries import KEPT_DYING, RetryQueue, get_result


@ray.remote(max_retries=0)
def _run(worker: RemoteWorker, batch: list[Any]) -> tuple[Any, Any]:
    """Return the batch's result, and a reference that keeps this process alive for as long as the driver holds it.

    While actors hold the cores, Ray ends idle processes, and each batch would pay for a new one's imports.
    It spares one that owns an object which is still referred to.
    """
    return worker.run(batch), ray.put(None)


class Tasks(Generic[Value]):
    """Runs the items of a queue in batches, until each is in one result."""

    def __init__(self, worker: Worker[Any, Value], queue: RetryQueue[Any], cpus_per_task: float) -> None:
        self._worker, self._remote, self._queue = worker, RemoteWorker(worker), queue
        self._task = _run.options(num_cpus=cpus_per_task, scheduling_strategy="SPREAD")
        self._keepalives: deque[Any] = deque()
        self.running: dict[Any, list[Any]] = {}

    def launch(self, limit: int, next_size: Callable[[], int]) -> None:
        """Start batches until `limit` are running, nothing waits, or `next_size` gives 0."""
        while len(self._keepalives) > limit:
            self._keepalives.popleft()
        while len(self.running) < limit and (batch := self._queue.take(next_size())):
            self.running[self._task.remote(self._remote, batch)] = batch

    def collect(self, wait_s: float) -> list[Value]:
        ready, _ = ray.wait(list(self.running), timeout=wait_s)
        if not ready:
            return []
        batch = self.running.pop(ready[0])
        try:
            result, keepalive = get_result(ready[0])
        except RayError:
            return [self._worker.give_up(item, KEPT_DYING) for item in self._queue.on_death(batch)]
        self._keepalives.append(keepalive)
        return [result]

    def close(self) -> None:
        self._keepalives.clear()
        for task in self.running:
            ray.cancel(task, force=True)


class RayBatchJob(Generic[Value]):
    """Runs a worker over items that need no decoding."""

    frames_encoded = 0

    def __init__(self, worker: Worker[Any, Value], items: Sequence[Any]) -> None:
        self._items, self._batch_size = list(items), batch_size(len(items), max(cluster_cpus(), 1))
        self._waiting = deque(self._items)
        self._tasks = Tasks(worker, RetryQueue(self._waiting), cpus_per_task=1)

    def collect(self) -> list[Value]:
        limit = 2 * cluster_cpus() + 2  # those that must wait make an autoscaler add nodes
        self._tasks.launch(limit, lambda: self._batch_size)
        return self._tasks.collect(POLL_S)

    def wind_down(self) -> list[Value]:
        return self._tasks.collect(0)

    def share_done(self) -> float:
        left = len(self._waiting) + sum(map(len, self._tasks.running.values()))
        return 1 - left / max(len(self._items), 1)

    def close(self) -> None:
        self._tasks.close()
