"""What a runner hands back for each video, and how a job talks to a runner."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from reelseek.arrays import Floats
from reelseek.errors import BadVideoError
from reelseek.media.entries import Entry
from reelseek.media.messages import Facts
from reelseek.method.video import EmbeddedVideo, Recipe, embed_video

if TYPE_CHECKING:  # the local runner works without Lance
    from reelseek.store.content import Written

Frames = list[tuple[Floats, Floats]]  # runs of times and vectors, in any order


@dataclass(frozen=True)
class Outcome:
    """A damaged file has both a failure among its facts and some content."""

    entry: Entry
    facts: Facts
    content: "EmbeddedVideo | Written | None" = None
    key: int | None = None  # of the stored frames that the content was made from


class Runner(Protocol):
    @property
    def frames_encoded(self) -> int: ...

    def collect(self) -> list[Outcome]:
        """The videos finished since the last call. Returns within a moment, even with none."""

    def wind_down(self) -> list[Outcome]:
        """For an interrupted run: the videos that need no more encoding."""

    def share_done(self) -> float: ...

    def close(self) -> None: ...


def finish_video(entry: Entry, facts: Facts, times_s: Floats, vectors: Floats, recipe: Recipe) -> Outcome:
    try:
        facts = replace(facts, duration_s=max(facts.duration_s, float(times_s[-1]) + 0.001))
        return Outcome(entry, facts, embed_video(times_s, vectors, facts.duration_s, recipe))
    except BadVideoError as error:
        return Outcome(entry, replace(facts, failure=str(error)))
    except MemoryError:
        return Outcome(entry, replace(facts, failure="not enough memory for its graph", retry=True))


def join_frames(frames: Frames) -> tuple[Floats, Floats]:
    times_s, vectors = zip(*sorted(frames, key=lambda run: run[0][0]), strict=True)
    return np.concatenate(times_s), np.concatenate(vectors)


def fold_frames(entry: Entry, facts: Facts, frames: Frames, recipe: Recipe) -> Outcome:
    return finish_video(entry, facts, *join_frames(frames), recipe) if frames else Outcome(entry, facts)
