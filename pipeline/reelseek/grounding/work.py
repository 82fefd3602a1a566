"""Define what a grounder is asked and what it answers. All of it can be pickled, and none of it needs torch."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from reelseek.errors import UsageError
from reelseek.grounding.intervals import Interval
from reelseek.sources.entries import printable

ATTENTION_BACKENDS = ("sdpa", "flash_attention_2")


@dataclass(frozen=True)
class ModelSpec:
    model: str  # a release's folder, or a Hub id
    revision: str | None = None
    attention_backend: str = "sdpa"

    @classmethod
    def of(cls, model: str | os.PathLike[str], revision: str | None = None, attention_backend: str = "sdpa") -> Self:
        """Make one from what a user gave. A folder gets its absolute path, so that any process can open it."""
        if attention_backend not in ATTENTION_BACKENDS:
            raise UsageError(
                f"the attention backend must be {' or '.join(ATTENTION_BACKENDS)}, not '{attention_backend}'"
            )
        folder = os.path.expanduser(model)
        return cls(os.path.abspath(folder) if os.path.isdir(folder) else os.fspath(model), revision, attention_backend)


@dataclass(frozen=True)
class Question:
    id: str  # unique among the units of one run
    query: str
    duration_s: float | None = None  # trusted; by default the window's length, or the video's as measured


@dataclass(frozen=True)
class Unit:
    """Holds one video, or one window of it, with all its queries."""

    path: str
    questions: tuple[Question, ...]
    window: Interval | None = None


@dataclass(frozen=True)
class Candidate:
    interval: Interval  # on the whole video's clock
    confidence: float
    log_likelihood: float  # the mean over its tokens
    source_span_index: int
    token_indices: list[int]


@dataclass(frozen=True)
class Prediction:
    """Answers one question. If `error_type` is set, it failed and holds nothing else."""

    id: str
    candidates: list[Candidate] = field(default_factory=list)  # before NMS, in the order written
    duration_s: float | None = None
    response: str = ""
    normalization_status: str = "invalid"
    parse_error_code: str | None = None
    truncated: bool = False
    stop_reason: str | None = None
    prompt_tokens: int = 0
    generated_tokens: int = 0
    error_type: str | None = None
    error_message: str | None = None


def failures(questions: Iterable[Question], error: BaseException) -> list[Prediction]:
    kind = type(error).__name__
    return [Prediction(q.id, error_type=kind, error_message=printable(str(error)) or kind) for q in questions]


def group_by_video(asked: Iterable[tuple[str, Interval | None, Question]]) -> list[Unit]:
    """Group questions, each with a path and a window, into units."""
    groups: dict[tuple[str, Interval | None], list[Question]] = {}
    for path, window, question in asked:
        groups.setdefault((path, window), []).append(question)
    return [Unit(path, tuple(questions), window) for (path, window), questions in groups.items()]
