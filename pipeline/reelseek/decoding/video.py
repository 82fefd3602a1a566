"""Sample a video's pictures by their true presentation time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, pairwise

import av

from reelseek.arrays import Pixels
from reelseek.decoding import nvdec
from reelseek.decoding.container import BROADCAST_FORMATS, Container, Shown
from reelseek.decoding.framing import Framing
from reelseek.decoding.full_decode import FullDecode
from reelseek.decoding.pictures import FrameConverter
from reelseek.decoding.sparse_decode import IrregularError, Sampler, SparseDecode, can_skip
from reelseek.errors import BadVideoError
from reelseek.method.timing import CLOCK_SLACK_S
from reelseek.storage.files import File

MAX_PARTS, MAX_PARTS_UNSEEKABLE = 64, 8  # without seeking, each part reads all that comes before it


class Video:
    """Decodes a file in the calling process. Raises BadVideoError unless it has a picture to show."""

    def __init__(
        self,
        path: str | File,
        *,
        threads: int = 1,
        gpu: int | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """Open the file. `gpu` is the number of a CUDA device that may do the decoding."""
        self.open = partial(Container, path, threads=threads, on_progress=on_progress)
        with self.open(threads=1) as source:
            decoding = FullDecode(source)
            first = next((frame for _, frame, _ in decoding.frames()), None)
            if first is None:
                raise BadVideoError("no frame of it could be decoded")
            self.origin_s = decoding.origin_s
            self._can_skip = can_skip(source, first)
            self._can_seek = source.format not in BROADCAST_FORMATS
            self._gpu = gpu if self._can_skip and nvdec.suits(source.codec, first) else None
            self._first, self.converter = first, FrameConverter(first)
            self.width, self.height = self.converter.shown_size(first, source.pixel_aspect)
            self.recorded_at: datetime | None = source.recorded_at
            self.stated_duration_s = source.stated_duration_s
            self.stated_rate = float(source.stream.average_rate or 1 / source.frame_s)
        # Both are measured, and known once `pictures` has run to the end of the file.
        self.duration_s = 0.0
        self.damage: str | None = None
        self.used_gpu = False

    def cuts_s(self, part_s: float) -> list[float]:
        """Return where to cut it into ranges of about `part_s` or more, for several decoders to share."""
        duration_s = self.stated_duration_s or 0.0
        parts = min(round(duration_s / part_s), MAX_PARTS if self._can_seek else MAX_PARTS_UNSEEKABLE)
        return [duration_s * part / parts for part in range(1, parts)] if self._can_skip else []

    def has_over(self, frames: int, fps: float) -> bool:
        """Tell whether its packets' times, with nothing decoded, show that sampling would give over so many."""
        if (self.stated_duration_s or 0) * fps <= frames:
            return False
        slots = set()
        with self.open() as source:
            for packet in source.packets():
                if packet.pts is not None:
                    slots.add(math.floor(packet.pts * source.tick_s * fps))
                if len(slots) > frames:
                    return True
        return False

    def pictures(
        self,
        fps: float,
        framing: Framing,
        start_s: float = 0.0,
        end_s: float = math.inf,
        *,
        shared: bool = False,
        extra: Sequence[Framing] = (),
    ) -> Iterator[tuple[float, *tuple[Pixels, ...]]]:
        """Yield the first frame at or after each multiple of 1/fps, and any other that stays for longer than 1/fps.

        Each comes as its time, its picture, and one more picture for each `extra` framing.
        A range gives its part of the whole. With `shared`, others decode the other ranges, and IrregularError is
        raised if they might not fit together.
        """

        def takes(previous_s: float, time_s: float, until_s: float) -> bool:
            opens_a_slot = (previous_s + CLOCK_SLACK_S) * fps < math.floor((time_s + CLOCK_SLACK_S) * fps)
            return opens_a_slot or until_s - time_s > 1 / fps + 2 * CLOCK_SLACK_S

        # A converter keeps its scaler set up for one size, so each framing has its own.
        converters = [(FrameConverter(self._first), each) for each in (framing, *extra)]
        reached_s = -math.inf
        for time_s, frame, aspect in self._frames(takes, start_s - 1 / fps, start_s, end_s, shared):
            if time_s > reached_s:
                reached_s = time_s
                yield time_s, *(converter.picture(frame, aspect, each) for converter, each in converters)

    def _frames(self, takes: Sampler, seek_s: float, start_s: float, end_s: float, shared: bool) -> Iterator[Shown]:
        """Yield the range's sampled frames. If skipping gives up, the range starts again."""
        if self._can_skip:
            seek = self._can_seek and seek_s > 0 and self._lands_before(seek_s)
            skip = partial(self._skip, takes, seek_s if seek else None, start_s, end_s, shared)
            if self._gpu is not None and (hwaccel := nvdec.accelerator(self._gpu)):
                with suppress(IrregularError, BadVideoError, av.FFmpegError, RuntimeError):  # the CPU is the judge
                    for time_s, frame, aspect in skip(self.open(threads=1, hwaccel=hwaccel)):
                        yield time_s, frame.reformat(format="yuv420p", threads=1), aspect
                    self.used_gpu = True
                    return None
            try:
                yield from skip(self.open())
                return None
            except IrregularError:
                if shared:
                    raise
        with self.open() as source:
            decoding, previous_s = FullDecode(source), -math.inf
            for shown, following in pairwise(chain(decoding.frames(), [None])):
                assert shown
                if (time_s := shown[0]) >= end_s:
                    break
                if time_s >= start_s and takes(previous_s, time_s, following[0] if following else decoding.duration_s):
                    yield shown
                previous_s = time_s
            return self._finish(source, decoding.duration_s, decoding.damaged_at_s, end_s)

    def _skip(
        self,
        takes: Sampler,
        seek_s: float | None,
        start_s: float,
        end_s: float,
        shared: bool,
        container: Container,
    ) -> Iterator[Shown]:
        with container as source:
            if seek_s is not None:
                self.seek(source, seek_s)
            decoding = SparseDecode(source, self.origin_s, takes)
            yield from decoding.frames(start_s, end_s)
            if shared and source.joined and self._can_seek:
                raise IrregularError
            self._finish(source, decoding.duration_s, None, end_s)

    def seek(self, source: Container, time_s: float) -> None:
        source.file.seek(int((time_s + self.origin_s) / source.tick_s), stream=source.stream)

    def _lands_before(self, time_s: float) -> bool:
        with self.open() as source:
            try:
                self.seek(source, time_s)
                packet = next(source.packets(), None)
            except av.FFmpegError:
                return False
            if packet is None or packet.pts is None:
                return False
            return packet.is_keyframe and packet.pts * source.tick_s <= time_s + self.origin_s

    def _finish(self, source: Container, duration_s: float, damaged_at_s: float | None, end_s: float) -> None:
        self.duration_s = round(min(duration_s, end_s), 6)
        if end_s == math.inf and source.is_truncated():
            self.damage = f"truncated: only the first {duration_s:.1f} s could be decoded"
        elif damaged_at_s is not None:
            self.damage = f"damaged near {damaged_at_s:.1f} s: only the frames that decode are usable"
