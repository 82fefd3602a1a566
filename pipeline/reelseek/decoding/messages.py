"""Define what a decoder process is asked, and what it answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from reelseek.arrays import Floats, Pixels
from reelseek.decoding.framing import Framing
from reelseek.errors import RETRIED_KINDS, FailureKind

GPU_PIXELS = 1280 * 720  # the least for a GPU's video engines: a core is done with less before they have set up


@dataclass(frozen=True)
class DecodeRequest:
    path: str
    fps: float
    framing: Framing
    threads: int = 1
    start_s: float = 0.0
    end_s: float = math.inf
    fingerprint: bool = True
    part_s: float | None = None  # if the video is much longer than this, say where to cut it, and stop at the first cut
    shared: bool = False  # the range is one of those parts
    gpu: int | None = None  # the CUDA device whose video engines may be used
    most_frames: int | None = None
    too_long: str = ""  # the failure of a video that has more
    extra_framings: tuple[Framing, ...] = ()  # each sampled frame is also converted to these


@dataclass
class DecodeResult:
    """Holds what is known of a video so far. The last one sent is final."""

    fingerprint: str | None = None
    opened: bool = False  # the file could be read, and has been handed to FFmpeg
    width: int | None = None
    height: int | None = None
    recorded_at: datetime | None = None
    stated_duration_s: float | None = None
    cuts_s: list[float] = field(default_factory=list)
    duration_s: float = 0.0
    cpu_s: float = 0.0
    failure: str | None = None
    failure_kind: FailureKind | None = None
    finished: bool = False

    @property
    def retry(self) -> bool:
        """Tell whether the next run should try again, because the failure does not lie in the file's content."""
        return self.failure_kind in RETRIED_KINDS


@dataclass(frozen=True)
class Chunk:
    times_s: Floats
    pixels: Pixels  # [frames, height, width, 3]
    extra_pixels: tuple[Pixels, ...] = ()  # for each of the request's extra framings


@dataclass(frozen=True)
class DecoderTask:
    """Asks for any other work on a file. `work` is given a function to call whenever it has made progress."""

    work: Callable[[Callable[[], None]], Any]  # pickled, so a module's function or a partial of one


@dataclass(frozen=True)
class Reply:
    value: Any = None
    failure: str | None = None
