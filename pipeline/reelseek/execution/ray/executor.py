"""Run work on Ray. The modules that import Ray are imported only once it has been started or joined."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from reelseek.execution.executor import EncodedVideo, Job, ModelWorker, Sampling, Value, Worker
from reelseek.execution.ray.session import LOCAL, check_address, ray_session
from reelseek.sources.entries import Entry

if TYPE_CHECKING:
    from reelseek.execution.ray.models import ModelActors


class RayExecutor:
    """Runs work on Ray. It connects on first use, and stays connected until `session` closes."""

    def __init__(self, address: str, session: ExitStack) -> None:
        check_address(address)
        self.name, self._address, self._session = f"ray {address}", address, session
        self._elastic = address != LOCAL  # an autoscaler may add nodes
        self._connecting, self._closed = threading.Lock(), threading.Event()
        self._connected = False
        self._models: ModelActors | None = None

    def connect(self) -> None:
        with self._connecting:
            if not self._connected:
                self._session.enter_context(ray_session(self._address))
                self._connected = True

    @property
    def width(self) -> int:
        self.connect()
        from reelseek.execution.ray.actors import cluster_cpus

        return max(cluster_cpus(), 1)

    def map(self, function: Callable[..., Value], parts: Iterable[Any], *shared: Any) -> Iterator[Value]:
        self.connect()
        from reelseek.execution.ray.mapping import map_in_tasks

        return map_in_tasks(function, parts, shared, 2 * self.width, self._closed)

    def start(self, worker: Worker[Any, Value], items: Sequence[Any]) -> Job[Value]:
        self.connect()
        from reelseek.execution.ray.tasks import RayBatchJob

        return RayBatchJob(worker, items)

    def start_decoding(
        self, sampling: Sampling, entries: Sequence[Entry], worker: Worker[EncodedVideo, Value]
    ) -> Job[Value]:
        self.connect()
        from reelseek.execution.ray.decoding import RayDecodingJob

        return RayDecodingJob(sampling, entries, worker, self._elastic)

    def stream(self, worker: ModelWorker[Any, Value], items: Sequence[Any]) -> Iterator[Value]:
        self.connect()
        from reelseek.execution.ray.models import ModelActors

        if self._models is None or self._models.worker != worker:
            if self._models:
                self._models.close()
            self._models = ModelActors(worker, self._elastic)
        return self._models.stream(items)

    def close(self) -> None:
        self._closed.set()
        if self._models:
            self._models.close()
