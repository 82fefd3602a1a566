"""Store batches of videos in CPU tasks, and survive their workers' deaths."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError

from reelseek.media.entries import Entry
from reelseek.media.messages import Facts
from reelseek.runners.batches import Item, Stage, Stored, divide, store_batch
from reelseek.runners.outcome import Outcome
from reelseek.runners.ray.fleet import MAX_DEATHS, POLL_S, cluster_cpus
from reelseek.runners.ray.sight import check_index, check_unseen, unseen, worker_errors
from reelseek.store.content import Target
from reelseek.store.generation import Generation


def entry_of(item: Item) -> Entry:
    return item if isinstance(item, Entry) else item[0]


def killed_its_workers() -> Facts:
    return Facts(failure=f"the worker that held it died {MAX_DEATHS} times", retry=True)


@dataclass
class _Reply:
    stored: Stored
    complaints: dict[str, str]
    # While actors hold the cores, Ray ends idle workers, and each batch would pay for a new one's imports.
    # It spares a worker that owns an object which is still referred to.
    keepsake: Any = field(default_factory=lambda: ray.put(None))


@ray.remote(max_retries=0)
def _store(stage: Stage, items: list[Item], keys: list[int], target: Target, witness: str) -> _Reply:
    check_index(target.folder, witness)
    stored = store_batch(stage, items, keys, target)
    return _Reply(stored, unseen((outcome.entry, outcome.facts) for outcome in stored.outcomes))


class Storing:
    """A batch whose worker dies is run again in halves, so that one video cannot take the others with it."""

    def __init__(self, stage: Stage, generation: Generation, witness: str, cpus_per_task: float) -> None:
        self._stage, self._generation, self._witness = stage, generation, witness
        self._task = _store.options(num_cpus=cpus_per_task, scheduling_strategy="SPREAD")
        self._deaths: Counter[str] = Counter()
        self._keepsakes: deque[Any] = deque()
        self.waiting: deque[list[Item]] = deque()
        self.running: dict[Any, list[Item]] = {}
        self.left_out: list[Item] = []  # by the stage, which gave no outcome for them

    def launch(self, limit: int) -> None:
        while len(self._keepsakes) > limit:
            self._keepsakes.popleft()
        while self.waiting and len(self.running) < limit:
            items = self.waiting.popleft()
            keys = [self._generation.new_key() for _ in items]
            self.running[self._task.remote(self._stage, items, keys, self._generation.target, self._witness)] = items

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
        self._keepsakes.append(reply.keepsake)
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
        self._keepsakes.clear()
        for task in self.running:
            ray.cancel(task, force=True)


class TaskRunner:
    """Runs a stage that decodes nothing."""

    frames_encoded = 0

    def __init__(self, stage: Stage, items: list[Item], generation: Generation, witness: str) -> None:
        self._storing, self._done, self._total = Storing(stage, generation, witness, 1), 0, len(items)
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
