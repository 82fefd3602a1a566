"""Size a job's batches, and run them in other processes that each load the worker once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4

from reelseek.execution.executor import Worker

MAX_BATCH = 1024
BATCHES_PER_PROCESS = 4  # at least, so that the processes finish at about the same time


def batch_size(items: int, processes: int) -> int:
    return max(min(-(-items // (BATCHES_PER_PROCESS * processes)), MAX_BATCH), 1)


@dataclass(frozen=True)
class RemoteWorker:
    """Travels with each batch. Its copies are equal, so a process keeps using the first, which it has loaded."""

    worker: Worker[Any, Any] = field(compare=False)
    job_id: UUID = field(default_factory=uuid4)

    def run(self, batch: Sequence[Any]) -> Any:
        return _load(self).run(batch)


@lru_cache(maxsize=1)
def _load(remote: RemoteWorker) -> Worker[Any, Any]:
    remote.worker.load()
    return remote.worker
