"""Run a stage over a batch of videos and write its fragments, in a worker. The driver only commits them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from reelseek.database.content import FRAGMENT_FRAMES, Target, Written
from reelseek.database.generation import Generation
from reelseek.database.tables import Fragment
from reelseek.database.writer import writing
from reelseek.execution.outcome import Outcome
from reelseek.method.video import EmbeddedVideo

MAX_BATCH = 1024

Item = Any  # an entry, or a tuple that starts with one
Stage = Callable[[Sequence[Item]], Iterator[Outcome]]


@dataclass
class Stored:
    outcomes: list[Outcome] = field(default_factory=list)
    fragments: list[dict[str, Fragment]] = field(default_factory=list)

    def hand_to(self, generation: Generation) -> list[Outcome]:
        generation.adopt(self.fragments, [o.content.key for o in self.outcomes if isinstance(o.content, Written)])
        return self.outcomes


def divide(items: list[Item], workers: int, most: int = MAX_BATCH) -> list[list[Item]]:
    size = max(min(-(-len(items) // (4 * workers)), most, MAX_BATCH), 1)
    return [items[at : at + size] for at in range(0, len(items), size)]


def store_batch(stage: Stage, items: list[Item], keys: list[int], target: Target) -> Stored:
    stored, held, frames = Stored(), dict[int, EmbeddedVideo](), 0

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
    return stored
