"""Define what a decoder process is asked, and what it answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from reelseek.arrays import Floats, Pixels
from reelseek.decoding.framing import Framing
from reelseek.errors import FailureKind

GPU_PIXELS = 1280 * 720  # the least for a GPU's video engines: a core is done with less before they have set up

Chooser = Callable[[int, float, int, int], tuple[list[int], Framing]]
"""Maps the number of frames, their rate, height and width to the rising frame numbers to take, and their shape."""

DecoderTask = Callable[[Callable[[], None]], Any]
"""Does any other work on a file, and calls its argument on progress. It is a module's function, or a partial of one."""


@dataclass(frozen=True)
class DecodeRequest:
    path: str
    fps: float
    framings: tuple[Framing, ...]  # each sampled frame is converted to each of these
    threads: int = 1
    start_s: float = 0.0  # past 0, the range is taken to be one of a video's parts, which decoders share
    end_s: float = math.inf
    fingerprint: bool = True
    part_s: float | None = None  # if the video is much longer than this, say where to cut it, and stop at the first cut
    gpu: int | None = None  # the CUDA device whose video engines may be used
    most_frames: int | None = None
    too_long: str = ""  # the failure of a video that has more
    choose: Chooser | None = None  # a module's function, which picks the frames whatever `fps` and `framings` say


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


@dataclass(frozen=True)
class Chunk:
    times_s: Floats
    pixels: tuple[Pixels, ...]  # for each of the request's framings, [frames, height, width, 3]


@dataclass(frozen=True)
class Reply:
    value: Any = None
    failure: str | None = None
