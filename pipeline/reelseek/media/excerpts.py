"""Sample a video, or a part of it, by frame number, as video language models are trained to see it."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from reelseek.arrays import Pixels
from reelseek.errors import BadVideoError
from reelseek.media.framing import Framing
from reelseek.media.messages import Request
from reelseek.media.playback import REORDERING_S, Playback
from reelseek.media.video import CLOCK_SLACK_S, Video
from reelseek.places.files import File

Chooser = Callable[[int, float, int, int], tuple[list[int], Framing]]
"""From the number of frames, their rate, height and width: the rising frame numbers to take, and their shape."""


@dataclass(frozen=True, kw_only=True)
class ExcerptRequest(Request):
    """`choose` stands in for `fps` and `framing`. It is pickled, so it must be a module's function."""

    choose: Chooser


class Excerpt(Video):
    """A video whose pictures are picked by `choose`, once its frames are counted."""

    def __init__(self, choose: Chooser, path: str | File, **options: Any) -> None:
        super().__init__(path, **options)
        self._choose = choose
        with self.open() as source:
            self._stated_rate = float(source.stream.average_rate or 1 / source.frame_s)

    def pictures(
        self, fps: float, framing: Framing, start_s: float = 0.0, end_s: float = math.inf, *, shared: bool = False
    ) -> Iterator[tuple[float, Pixels]]:
        """The chosen frames of [start_s, end_s), with their times counted from `start_s`."""
        for census in (self._packet_times, self._frame_times) if self._can_skip else (self._frame_times,):
            times_s = sorted({time_s for time_s in census(start_s, end_s) if start_s <= time_s < end_s})
            rate = _rate(times_s, self._stated_rate)
            numbers, shape = self._choose(len(times_s), rate, self.height, self.width)
            wanted = {times_s[number]: number for number in numbers}
            found = self._collect(list(wanted), shape, start_s, end_s)
            if len(found) == len(wanted):
                return iter([(_tidy(t - start_s, number / rate), found[t]) for t, number in wanted.items()])
            self._can_skip = False
        raise BadVideoError(self.damage or "its frames differ from one reading to the next")

    def _packet_times(self, start_s: float, end_s: float) -> list[float]:
        """The times that the packets promise, read without decoding."""
        seek = self._can_seek and start_s > 0 and self._lands_before(start_s)
        times_s = []
        with self.open() as source:
            if seek:
                self.seek(source, start_s)
            for packet in source.packets():
                if packet.pts is None:
                    return self._frame_times(start_s, end_s)
                time_s = round(packet.pts * source.tick_s - self.origin_s, 6)
                if packet.is_keyframe and time_s > end_s + REORDERING_S:
                    break
                if not packet.is_discard:
                    times_s.append(time_s)
        return times_s

    def _frame_times(self, start_s: float, end_s: float) -> list[float]:
        with self.open() as source:
            return list(takewhile(lambda time_s: time_s < end_s, (time_s for time_s, _ in Playback(source).frames())))

    def _collect(self, times_s: list[float], shape: Framing, start_s: float, end_s: float) -> dict[float, Pixels]:
        wanted = set(times_s)
        frames = self._frames(partial(bisect_right, times_s), start_s, start_s, end_s, shared=False)
        return {t: self.viewer.picture(frame, aspect, shape) for t, frame, aspect in frames if t in wanted}


def _rate(times_s: list[float], stated: float) -> float:
    """The header's rate is exact, where the frames bear it out."""
    steps, span_s = len(times_s) - 1, times_s[-1] - times_s[0] if times_s else 0.0
    return stated if steps < 1 or abs(span_s * stated - steps) < 0.5 else steps / span_s


def _tidy(true_s: float, steady_s: float) -> float:
    """Containers round their times. At a steady rate, the frame's number gives the exact one."""
    return steady_s if abs(true_s - steady_s) <= 2 * CLOCK_SLACK_S else true_s
