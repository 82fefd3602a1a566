"""Store batches of videos in CPU tasks, and survive their workers' deaths."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError

from reelseek.database.content import Target
from reelseek.database.generation import Generation
from reelseek.decoding.messages import DecodeResult
from reelseek.execution.batches import Item, Stage, Stored, divide, store_batch
from reelseek.execution.outcome import Outcome
from reelseek.execution.ray.actors import MAX_DEATHS, POLL_S, cluster_cpus
from reelseek.execution.ray.visibility import check_index, check_unseen, unseen, worker_errors
from reelseek.sources.entries import Entry


def entry_of(item: Item) -> Entry:
    return item if isinstance(item, Entry) else item[0]


def killed_its_workers() -> DecodeResult:
    return DecodeResult(failure=f"the worker that held it died {MAX_DEATHS} times", retry=True)


@dataclass
class _Reply:
    stored: Stored
    complaints: dict[str, str]
    # While actors hold the cores, Ray ends idle workers, and each batch would pay for a new one's imports.
    # It spares a worker that owns an object which is still referred to.
    keepalive: Any = field(default_factory=lambda: ray.put(None))


@ray.remote(max_retries=0)
def _store(stage: Stage, items: list[Item], keys: list[int], target: Target, probe_path: str) -> _Reply:
    check_index(target.folder, probe_path)
    stored = store_batch(stage, items, keys, target)
    return _Reply(stored, unseen((outcome.entry, outcome.decoded) for outcome in stored.outcomes))


class Storing:
    """A batch whose worker dies is run again in halves, so that one video cannot take the others with it."""

    def __init__(self, stage: Stage, generation: Generation, probe_path: str, cpus_per_task: float) -> None:
        self._stage, self._generation, self._probe_path = stage, generation, probe_path
        self._task = _store.options(num_cpus=cpus_per_task, scheduling_strategy="SPREAD")
        self._deaths: Counter[str] = Counter()
        self._keepalives: deque[Any] = deque()
        self.waiting: deque[list[Item]] = deque()
        self.running: dict[Any, list[Item]] = {}
        self.left_out: list[Item] = []  # by the stage, which gave no outcome for them

    def launch(self, limit: int) -> None:
        while len(self._keepalives) > limit:
            self._keepalives.popleft()
        while self.waiting and len(self.running) < limit:
            items = self.waiting.popleft()
            keys = [self._generation.new_key() for _ in items]
            self.running[self._task.remote(self._stage, items, keys, self._generation.target, self._probe_path)] = items

    def collect(self, wait_s: float) -> list[Outcome]:
        ready, _ = ray.wait(list(self.running), timeout=wait_s)
        if not ready:
            return []
        items = self.running.pop(ready[0])
        try:
            with worker_errors():
                reply: _Reply = ray.get(ready[0])
        except RayError:
            return self._again(items)
        self._keepalives.append(reply.keepalive)
        check_unseen(reply.complaints)
        answered = {outcome.entry.uri for outcome in reply.stored.outcomes}
        self.left_out += [item for item in items if entry_of(item).uri not in answered]
        return reply.stored.hand_to(self._generation)

    def _again(self, items: list[Item]) -> list[Outcome]:
        entry, half = entry_of(items[0]), len(items) // 2
        self._deaths[entry.uri] += not half
        if self._deaths[entry.uri] == MAX_DEATHS:
            return [Outcome(entry, killed_its_workers())]
        self.waiting.extendleft(filter(None, (items[half:], items[:half])))
        return []

    def close(self) -> None:
        self._keepalives.clear()
        for task in self.running:
            ray.cancel(task, force=True)


class TaskRunner:
    """Runs a stage that decodes nothing."""

    frames_encoded = 0

    def __init__(self, stage: Stage, items: list[Item], generation: Generation, probe_path: str) -> None:
        self._storing, self._done, self._total = Storing(stage, generation, probe_path, 1), 0, len(items)
        self._storing.waiting.extend(divide(items, max(cluster_cpus(), 1)))

    def collect(self) -> list[Outcome]:
        self._storing.launch(2 * cluster_cpus() + 2)  # those that must wait make an autoscaler add nodes
        outcomes = self._storing.collect(POLL_S)
        self._done += len(outcomes)
        return outcomes

    def wind_down(self) -> list[Outcome]:
        return self._storing.collect(0)

    def share_done(self) -> float:
        return self._done / self._total

    def close(self) -> None:
        self._storing.close()
