"""Sample a video, or a part of it, by frame number, as video language models are trained to see it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from reelseek.arrays import Pixels
from reelseek.decoding.framing import Framing
from reelseek.decoding.full_decode import REORDERING_S, FullDecode
from reelseek.decoding.messages import Chooser
from reelseek.decoding.video import Video
from reelseek.errors import BadVideoError
from reelseek.method.timing import CLOCK_SLACK_S
from reelseek.storage.files import File

LONG_FRAME_S = 1.0  # counting frames would pass over the time for which a longer one is on screen
CLOCK_RATE = 10  # per second: the instants that stand in for the frames of such a video


class Excerpt(Video):
    """Counts a video's frames, and then decodes those that `choose` picks."""

    def __init__(self, choose: Chooser, path: str | File, **options: Any) -> None:
        super().__init__(path, **options)
        self._choose = choose

    def pictures(
        self, fps: float, framing: Framing, start_s: float = 0.0, end_s: float = math.inf, **_: Any
    ) -> Iterator[tuple[float, Pixels]]:
        """Return the chosen frames of [start_s, end_s), with their times counted from `start_s`."""
        for list_times in (self._packet_times, self._frame_times) if self._can_skip else (self._frame_times,):
            *times_s, until_s = list_times(start_s, end_s)
            picks, shape = self._pick(times_s, start_s, min(until_s, end_s))
            wanted = sorted({time_s for _, time_s in picks})
            found = self._collect(wanted, shape, end_s)
            if len(found) == len(wanted):
                return iter([(told_s, found[time_s]) for told_s, time_s in picks])
            self._can_skip = False
        raise BadVideoError(self.damage or "its frames differ from one reading to the next")

    def _pick(self, times_s: list[float], start_s: float, end_s: float) -> tuple[list[tuple[float, float]], Framing]:
        """Give the time to tell for each chosen picture, with its frame's own time; and the pictures' shape.

        Where a frame stays long, the choice is among steady instants, each of which shows the frame on screen then.
        """
        inside_s = times_s[bisect_left(times_s, start_s) : bisect_left(times_s, end_s)]
        if any(b - a > LONG_FRAME_S + 2 * CLOCK_SLACK_S for a, b in pairwise([start_s, *inside_s, end_s])):
            numbers, shape = self._choose(round((end_s - start_s) * CLOCK_RATE), CLOCK_RATE, self.height, self.width)
            instants_s = [number / CLOCK_RATE for number in numbers]
            positions = [max(bisect_right(times_s, start_s + t + CLOCK_SLACK_S) - 1, 0) for t in instants_s]
            return [(t, times_s[at]) for t, at in zip(instants_s, positions, strict=True)], shape
        rate = _rate(inside_s, self.stated_rate)
        numbers, shape = self._choose(len(inside_s), rate, self.height, self.width)
        return [(_exact_time(inside_s[n] - start_s, n / rate), inside_s[n]) for n in numbers], shape

    def _packet_times(self, start_s: float, end_s: float) -> list[float]:
        """List the times that the packets promise, in order, and then when the last frame goes. Nothing is decoded."""
        seek = self._can_seek and start_s > 0 and self._lands_before(start_s)
        durations: dict[float, int | None] = {}
        with self.open() as source:
            if seek:
                self.seek(source, start_s)
            for packet in source.packets():
                if packet.pts is None:
                    return self._frame_times(start_s, end_s)
                time_s = round(packet.pts * source.tick_s - self.origin_s, 6)
                if time_s >= 0 and not packet.is_discard:
                    durations[time_s] = packet.duration
                if packet.is_keyframe and time_s > end_s + REORDERING_S:
                    break
            last_s = max(durations, default=0.0)
            return [*sorted(durations), last_s + source.last_frame_s(durations.get(last_s))]

    def _frame_times(self, start_s: float, end_s: float) -> list[float]:
        """List the same as `_packet_times`, by decoding every frame."""
        with self.open() as source:
            decoding, times_s = FullDecode(source), []
            for time_s, *_ in decoding.frames():
                times_s.append(time_s)
                if time_s >= end_s:
                    break
            return [*times_s, decoding.duration_s]

    def _collect(self, times_s: list[float], shape: Framing, end_s: float) -> dict[float, Pixels]:
        wanted, first_s = set(times_s), times_s[0]
        frames = self._frames(lambda _, time_s, __: time_s in wanted, first_s, first_s, end_s, shared=False)
        return {time_s: self.converter.picture(frame, aspect, shape) for time_s, frame, aspect in frames}


def _rate(times_s: list[float], stated: float) -> float:
    """Return the frame rate. The header's is exact, where the frames bear it out."""
    steps, span_s = len(times_s) - 1, times_s[-1] - times_s[0] if times_s else 0.0
    return stated if steps < 1 or abs(span_s * stated - steps) < 0.5 else steps / span_s


def _exact_time(true_s: float, steady_s: float) -> float:
    """Undo a container's rounding: at a steady rate, the frame's number gives the exact time."""
    return steady_s if abs(true_s - steady_s) <= 2 * CLOCK_SLACK_S else true_s
