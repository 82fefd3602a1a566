"""What a runner hands back for each video, and how a job talks to a runner."""

from dataclasses import dataclass, replace
from typing import Protocol

from reelseek.arrays import Floats
from reelseek.errors import BadVideoError
from reelseek.media.entries import Entry
from reelseek.media.messages import Facts
from reelseek.method.settings import Method
from reelseek.method.video import EmbeddedVideo, embed_video


@dataclass(frozen=True)
class Outcome:
    """A damaged file has both a failure among its facts and some content."""

    entry: Entry
    facts: Facts
    content: EmbeddedVideo | None = None


class Runner(Protocol):
    frames_encoded: int

    def collect(self) -> list[Outcome]:
        """The videos finished since the last call. Returns within a moment, even with none."""

    def share_done(self) -> float: ...

    def close(self) -> None: ...


def finish_video(entry: Entry, facts: Facts, times_s: Floats, vectors: Floats, method: Method) -> Outcome:
    try:
        facts = replace(facts, duration_s=max(facts.duration_s, float(times_s[-1]) + 0.001))
        return Outcome(entry, facts, embed_video(times_s, vectors, facts.duration_s, method))
    except BadVideoError as error:
        return Outcome(entry, replace(facts, failure=str(error)))
    except MemoryError:
        return Outcome(entry, replace(facts, failure="not enough memory for its graph", retry=True))
