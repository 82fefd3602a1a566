"""Run a stage that decodes nothing on this machine: in the caller's thread, or in a process on each core."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from importlib import import_module

from reelseek.database.generation import Generation
from reelseek.execution.batches import Item, Stage, Stored, divide, store_batch
from reelseek.execution.outcome import Outcome
from reelseek.execution.workers import Workers
from reelseek.parallel import usable_cores

TURN_S = 0.2
TRIAL = 32  # videos at most, which show how long the rest would take
PROCESSES_FROM_S = 5.0  # they take a second or two to start
BATCH_S = 5.0  # what an interrupted run may lose on each core


class StageRunner:
    frames_encoded = 0

    def __init__(self, stage: Stage, items: list[Item], generation: Generation) -> None:
        import_module("reelseek.method.moments")  # so that the trial does not time it
        self._stage, self._generation, self._cores = stage, generation, usable_cores()
        tried = min(len(items) // (4 * self._cores) + 1, TRIAL)
        self._inline: Iterator[Outcome] | None = stage(items[:tried])
        self._untried, self._done, self._total, self._spent_s = items[tried:], 0, len(items), 0.0
        self._pool: Workers | None = None
        self._waiting, self._running = deque[list[Item]](), dict[Future[Stored], list[Item]]()

    def collect(self) -> list[Outcome]:
        outcomes = self._take_turn() if self._inline else self._from_processes(TURN_S)
        self._done += len(outcomes)
        return outcomes

    def wind_down(self) -> list[Outcome]:
        self._waiting.clear()
        return self._from_processes(0)

    def share_done(self) -> float:
        return self._done / self._total

    def close(self) -> None:
        self._inline = None  # which closes a generator, and the files it has open
        if self._pool:
            self._pool.close()

    def _take_turn(self) -> list[Outcome]:
        assert self._inline
        outcomes, began = [], time.monotonic()
        while outcome := next(self._inline, None):
            outcomes.append(outcome)
            if time.monotonic() > began + TURN_S:
                break
        self._spent_s += time.monotonic() - began
        if not outcome and self._untried:
            rest, self._untried = self._untried, []
            long = self._each_s(rest) * len(rest) >= PROCESSES_FROM_S
            assert self._generation.settings
            if long and self._cores > 1 and self._generation.settings.width:  # with no width, no file can be read
                self._start(rest)
            else:
                self._inline = self._stage(rest)
        return outcomes

    def _start(self, items: list[Item]) -> None:
        self._inline, self._waiting = None, deque(divide(items, self._cores, int(BATCH_S / self._each_s(items))))
        self._pool = Workers(self._cores)

    def _each_s(self, untried: list[Item]) -> float:
        return max(self._spent_s / (self._total - len(untried)), 1e-6)

    def _from_processes(self, wait_s: float) -> list[Outcome]:
        generation = self._generation
        try:
            while self._pool and self._waiting and len(self._running) < 2 * self._cores:
                keys = [generation.new_key() for _ in self._waiting[0]]
                task = self._pool.submit(store_batch, self._stage, self._waiting[0], keys, generation.target)
                self._running[task] = self._waiting.popleft()
            for task in wait(self._running, wait_s, FIRST_COMPLETED).done:
                stored = task.result()
                del self._running[task]
                return stored.hand_to(generation)
        except BrokenExecutor:  # most likely the memory ran out, and one video at a time needs less
            self._inline = self._stage([item for batch in (*self._running.values(), *self._waiting) for item in batch])
            self._running.clear()
            self._waiting.clear()
        return []
