"""Define the work that a job hands out, and the executor that places it. An executor only returns values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from reelseek.arrays import Floats, Pixels
from reelseek.decoding.framing import Framing
from reelseek.decoding.messages import DecodeResult
from reelseek.sources.entries import Entry

Item = TypeVar("Item", contravariant=True)
Result = TypeVar("Result", covariant=True)
Value = TypeVar("Value")

POLL_S = 0.1  # the longest that anything waits before it looks whether it should stop


class Worker(Protocol[Item, Result]):
    """Does one kind of work. It is pickled to each process that takes part."""

    def load(self) -> None:
        """Prepare this process, once, before its first batch."""

    def run(self, batch: Sequence[Item]) -> Result:
        """Work through a batch. It may be run again if its process dies."""

    def give_up(self, item: Item, reason: str) -> Result:
        """Return the result for an item whose processes kept dying. The driver calls it."""


class ModelWorker(Worker[Item, Iterable[Value]], Protocol[Item, Value]):
    """Runs a large model, in one long-lived process per GPU. Equal workers share what the first has loaded."""

    def failed_paths(self, batch: Sequence[Item], values: Sequence[Value]) -> set[str]:
        """Name the batch's files that failed, so that a node which cannot see them is found out."""

    def close(self) -> None:
        """Release what `load` took."""


class Job(Protocol[Value]):
    """Follows work that is under way. Each item is in exactly one result."""

    @property
    def frames_encoded(self) -> int: ...

    def collect(self) -> list[Value]:
        """Return the results finished since the last call, within a moment even if there are none."""

    def wind_down(self) -> list[Value]:
        """Return the results that need no more long work, for an interrupted run."""

    def share_done(self) -> float: ...

    def close(self) -> None: ...


class LoadedEncoder(Protocol):
    """Turns pictures into one row of numbers each. Several threads call it at once."""

    @property
    def batch_size(self) -> int: ...

    @property
    def device(self) -> str:
        """Name the device as torch does, such as "cpu" or "cuda:0"."""

    def encode(self, pixels: Pixels) -> Floats: ...


class FrameEncoder(Protocol):
    """Says what one track makes of each sampled frame. It is pickled, and its methods run where the decoding does."""

    def framing(self) -> Framing: ...

    def load(self) -> LoadedEncoder: ...


@dataclass(frozen=True)
class Sampling:
    """Says how videos are decoded, once, for all the encoders."""

    fps: float
    encoders: tuple[FrameEncoder, ...]
    most_frames: int | None = None
    too_long: str = ""  # the failure of a video that has more


@dataclass(frozen=True)
class EncodedVideo:
    """Holds a video after decoding. A damaged one has both a failure and some frames."""

    entry: Entry
    decoded: DecodeResult
    times_s: Floats  # rising; empty if no frame was decoded
    vectors: tuple[Floats, ...]  # from each encoder, a row per frame


class Executor(Protocol):
    """Places work on this machine or on Ray."""

    @property
    def name(self) -> str:
        """Say where the work runs, as a run's record does: "local", or "ray" and the address."""

    @property
    def width(self) -> int:
        """Say how many parts of a `map` can run at once."""

    def connect(self) -> None:
        """Start or join Ray now. Call it before other threads hand out work: a private Ray ends with its thread."""

    def map(self, function: Callable[..., Value], parts: Iterable[Any], *shared: Any) -> Iterator[Value]:
        """Yield `function(part, *shared)` for each part, in order."""

    def start(self, worker: Worker[Any, Value], items: Sequence[Any]) -> Job[Value]:
        """Run the worker over the items, in batches that the executor sizes."""

    def start_decoding(
        self, sampling: Sampling, entries: Sequence[Entry], worker: Worker[EncodedVideo, Value]
    ) -> Job[Value]:
        """Decode and encode the videos as a stream, and run the worker over those that are finished."""

    def stream(self, worker: ModelWorker[Any, Value], items: Sequence[Any]) -> Iterator[Value]:
        """Yield the worker's values in any order, as they become known. It stays loaded for the next call."""

    def close(self) -> None:
        """End all its work, also the maps that other threads are waiting on."""
