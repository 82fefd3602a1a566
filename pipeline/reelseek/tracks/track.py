"""Define what a track is: one way of searching a video, with its own settings, tables, work and part of a search."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self, TypeAlias

import pyarrow as pa

from reelseek.arrays import Floats
from reelseek.database.track_tables import StoredTrack
from reelseek.errors import UsageError
from reelseek.execution.executor import FrameEncoder, Sampling
from reelseek.method.settings import Method
from reelseek.sources.entries import Entry
from reelseek.tracks.search import TrackSearcher

MIN_FPS, MAX_FPS = 0.001, 120

Rows: TypeAlias = Mapping[str, Sequence[Any]]
"""One video's rows: for each table, its columns in the schema's order, each a list or an array."""


@dataclass(frozen=True)
class TrackOptions:
    """Holds the settings that a run asks for. None leaves a setting to the index, or to its default in a new one."""

    model: str | None = None
    fps: float | None = None
    method: Method | None = None
    features_uri: str | None = None  # of a video in the index that has only ready-made features

    def __post_init__(self) -> None:
        if self.fps is not None and not (isinstance(self.fps, int | float) and MIN_FPS <= self.fps <= MAX_FPS):
            raise UsageError(f"fps must be a number from {MIN_FPS} to {MAX_FPS}, not {self.fps!r}")


@dataclass(frozen=True)
class TrackInput:
    """Holds what a track is given of one video. A track with no encoder gets no frames, and may read the file."""

    path: str
    duration_s: float
    times_s: Floats
    vectors: Floats  # from its encoder, a row per frame


class Track(Protocol):
    """Builds and searches one kind of rows for each video.

    Write one as a frozen dataclass whose fields are its settings. The root stores them as JSON; workers get a pickle.
    """

    name: ClassVar[str]
    tables: ClassVar[tuple[str, ...]]  # no other track may use these names
    frames_table: ClassVar[str | None] = None  # the one that keeps its encoder's output, if any does

    @classmethod
    def configure(cls, stored: Self | None, options: TrackOptions) -> Self:
        """Return the settings that `reprocess` is to end with, or with none stored, those of a newly added track."""

    def reusable(self, old: Self) -> Literal["everything", "frames", "nothing"]:
        """Tell how much of what the old settings made is right for these."""
        return "everything" if self == old else "nothing"

    def schemas(self) -> dict[str, pa.Schema]:
        """Return each table's columns, after `video_key`. A table with a column named `vector` gets a vector index."""

    def files(self) -> dict[str, Callable[[], bytes]]:
        """Return a function that makes each file that it keeps beside its tables, by its path in the index."""
        return {}

    def encoder(self) -> FrameEncoder | None:
        """Return what encodes each sampled frame for it. A video is decoded once for all tracks' encoders."""
        return None

    def input_stamp(self, path: str) -> str | None:
        """Describe whatever it reads besides the video. Its rows are built again when this changes."""
        return None

    def builder(self, files: Mapping[str, bytes]) -> Callable[[TrackInput], Rows]:
        """Return the function that makes one video's rows, or raises BadVideoError. A dry run gives no files."""

    def stored_frames(self, stored: StoredTrack, keys: Sequence[int]) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each video's key, times and vectors from `frames_table`."""
        return iter(())

    def searcher(self, stored: StoredTrack) -> TrackSearcher: ...


class PrimaryTrack(Track, Protocol):
    """Sets the rate of sampling, in every index. A video is in the index if this track has it."""

    moments_table: ClassVar[str]  # whose rows `videos.moment_count` counts

    @classmethod
    def admit(cls, stored: Self | None, is_empty: bool, options: TrackOptions, features: list[Entry] | None) -> Self:
        """Return the settings for adding videos, or these `features`. Raise if the stored videos have others."""

    def prepare(self, features: list[Entry] | None) -> Self:
        """Complete the settings, once there are videos or readable features to store."""

    def sampling(self, encoders: tuple[FrameEncoder, ...]) -> Sampling: ...

    def summary(self) -> dict[str, Any]:
        """Return the `model`, `fps` and `method` that reports show."""
