"""What a runner hands back for each video, and how a job talks to a runner."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from reelseek.arrays import Floats
from reelseek.decoding.messages import DecodeResult
from reelseek.errors import BadVideoError
from reelseek.method.video import EmbeddedVideo, Recipe, embed_video
from reelseek.sources.entries import Entry

if TYPE_CHECKING:  # the local runner works without Lance
    from reelseek.database.content import Written

Frames = list[tuple[Floats, Floats]]  # runs of times and vectors, in any order


@dataclass(frozen=True)
class Outcome:
    """A damaged file has both a failure among its facts and some content."""

    entry: Entry
    decoded: DecodeResult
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


def finish_video(entry: Entry, decoded: DecodeResult, times_s: Floats, vectors: Floats, recipe: Recipe) -> Outcome:
    try:
        decoded = replace(decoded, duration_s=max(decoded.duration_s, float(times_s[-1]) + 0.001))
        return Outcome(entry, decoded, embed_video(times_s, vectors, decoded.duration_s, recipe))
    except BadVideoError as error:
        return Outcome(entry, replace(decoded, failure=str(error)))
    except MemoryError:
        return Outcome(entry, replace(decoded, failure="not enough memory for its graph", retry=True))


def join_frames(frames: Frames) -> tuple[Floats, Floats]:
    times_s, vectors = zip(*sorted(frames, key=lambda run: run[0][0]), strict=True)
    return np.concatenate(times_s), np.concatenate(vectors)


def fold_frames(entry: Entry, decoded: DecodeResult, frames: Frames, recipe: Recipe) -> Outcome:
    return finish_video(entry, decoded, *join_frames(frames), recipe) if frames else Outcome(entry, decoded)
