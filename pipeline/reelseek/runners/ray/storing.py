"""CPU tasks that run a stage over a batch of videos and write its fragments. The driver only commits them."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.exceptions import RayError

from reelseek.media.entries import Entry
from reelseek.media.messages import Facts
from reelseek.method.video import EmbeddedVideo
from reelseek.runners.outcome import Outcome
from reelseek.runners.ray.fleet import MAX_DEATHS, POLL_S, cluster_cpus
from reelseek.runners.ray.sight import check_index, check_unseen, unseen, worker_errors
from reelseek.store.content import FRAGMENT_FRAMES, Target, Written
from reelseek.store.generation import Generation
from reelseek.store.tables import Fragment
from reelseek.store.writer import writing

MAX_BATCH = 1024

Item = Any  # an entry, or a tuple that starts with one
Stage = Callable[[Sequence[Item]], Iterator[Outcome]]


def entry_of(item: Item) -> Entry:
    return item if isinstance(item, Entry) else item[0]


def killed_its_workers() -> Facts:
    return Facts(failure=f"the worker that held it died {MAX_DEATHS} times", retry=True)


@dataclass
class _Stored:
    outcomes: list[Outcome] = field(default_factory=list)
    fragments: list[dict[str, Fragment]] = field(default_factory=list)
    complaints: dict[str, str] = field(default_factory=dict)
    # While actors hold the cores, Ray ends idle workers, and each batch would pay for a new one's imports.
    # It spares a worker that owns an object which is still referred to.
    keepsake: Any = field(default_factory=lambda: ray.put(None))


@ray.remote(max_retries=0)
def _store(stage: Stage, items: list[Item], keys: list[int], target: Target, witness: str) -> _Stored:
    check_index(target.folder, witness)
    stored, held, frames = _Stored(), dict[int, EmbeddedVideo](), 0

    def write() -> None:
        with writing(target.folder):
            stored.fragments.append(target.write(held))
        held.clear()

    for outcome, fresh_key in zip(stage(items), keys, strict=False):
        if isinstance(video := outcome.content, EmbeddedVideo):
            held[key := fresh_key if outcome.key is None else outcome.key] = video
            outcome, frames = replace(outcome, content=Written.of(key, video)), frames + len(video.times_s)
        stored.outcomes.append(outcome)
        if frames >= FRAGMENT_FRAMES:
            write()
            frames = 0
    if held:
        write()
    stored.complaints = unseen((outcome.entry, outcome.facts) for outcome in stored.outcomes)
    return stored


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
                stored: _Stored = ray.get(ready[0])
        except RayError:
            return self._again(items)
        self._keepsakes.append(stored.keepsake)
        check_unseen(stored.complaints)
        written = [outcome.content.key for outcome in stored.outcomes if isinstance(outcome.content, Written)]
        self._generation.adopt(stored.fragments, written)
        answered = {outcome.entry.uri for outcome in stored.outcomes}
        self.left_out += [item for item in items if entry_of(item).uri not in answered]
        return stored.outcomes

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
        size = min(-(-len(items) // (4 * max(cluster_cpus(), 1))), MAX_BATCH)
        self._storing.waiting.extend(items[at : at + size] for at in range(0, len(items), size))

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
