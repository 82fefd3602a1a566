"""Decode an undamaged file quickly: choose frames from packet times, and decode only what they depend on.

Anything unexpected raises IrregularError, and the caller goes on by decoding every frame.
"""

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable, Iterator

import av

from reelseek.decoding.clock import Packet
from reelseek.decoding.container import Container, Shown

SKIPPABLE_CODECS = {"h264", "hevc", "av1", "vp8", "vp9", "mpeg2video", "mpeg4", "prores", "mjpeg", "dnxhd", "dvvideo"}
LOOKAHEAD = 48  # packets; codecs reorder frames by at most 16
MAX_HELD_BYTES = 64 << 20

Sampler = Callable[[float, float, float], bool]
"""Tells whether to take a frame, from when the frame before it appeared, when it appears, and when it goes."""


class IrregularError(Exception):
    """Signals that packet times do not predict this file's frames."""


def can_skip(source: Container, first: av.VideoFrame) -> bool:
    codec = source.codec.codec.canonical_name
    in_two_packets = first.interlaced_frame and codec in {"h264", "hevc"}
    invented_times = source.format == "avi" and source.codec.has_b_frames
    return codec in SKIPPABLE_CODECS and first.pts is not None and not in_two_packets and not invented_times


class SparseDecode:
    """Yields the frames that the sampler takes, among those with times in [start_s, end_s)."""

    def __init__(self, source: Container, origin_s: float, takes: Sampler) -> None:
        self._source, self._origin_s, self._takes = source, origin_s, takes
        self._shown_s = [-math.inf]  # the times of the frames in and around the window, in order
        self._latest_duration: int | None = None
        self._window: deque[tuple[float, Packet]] = deque()
        self._awaited: set[float] = set()
        self.duration_s = 0.0

    def frames(self, start_s: float, end_s: float) -> Iterator[Shown]:
        def wanted(time_s: float) -> bool:
            return start_s <= time_s < end_s and self._is_taken(time_s)

        held: list[Packet] = []  # unwanted packets, needed only if a wanted one follows before the next keyframe
        held_bytes = 0
        try:
            for time_s, packet in self._read_ahead(end_s):
                leads = (t for t, _ in self._window if t < time_s)  # shown before a keyframe, built on older frames
                if held and packet.is_keyframe and not any(map(wanted, leads)):
                    yield from self._drain()
                    held, held_bytes = [], 0
                is_wanted = wanted(time_s) and not packet.is_discard
                if is_wanted or held_bytes > MAX_HELD_BYTES or packet.has_sidedata("new_extradata"):
                    for earlier in held:
                        yield from self._decode(earlier, skippable=True)
                    if is_wanted:
                        self._awaited.add(time_s)
                    yield from self._decode(packet, skippable=not is_wanted)
                    held, held_bytes = [], 0
                else:
                    held.append(packet)
                    held_bytes += packet.size
            yield from self._drain()
        except av.FFmpegError as error:
            raise IrregularError from error

    def _is_taken(self, time_s: float) -> bool:
        shown_s, at = self._shown_s, bisect_left(self._shown_s, time_s)
        if at == len(shown_s) or shown_s[at] != time_s:
            return False
        return self._takes(shown_s[at - 1], time_s, shown_s[at + 1] if at + 1 < len(shown_s) else self.duration_s)

    def _time_of(self, pts: int | None) -> float:
        if pts is None:
            raise IrregularError
        return round(pts * self._source.tick_s - self._origin_s, 6)

    def _read_ahead(self, end_s: float) -> Iterator[tuple[float, Packet]]:
        """Yield packets in decoding order, each released once all frames that could be shown before it are known."""
        source, released_s = self._source, float("-inf")
        for packet in source.packets():
            time_s = self._time_of(packet.pts)
            if time_s <= released_s or packet.is_corrupt:
                raise IrregularError
            if time_s >= 0 and not packet.is_discard:
                insort(self._shown_s, time_s)
                del self._shown_s[: -3 * LOOKAHEAD]
                if time_s == self._shown_s[-1]:
                    self._latest_duration = packet.duration
                self.duration_s = self._shown_s[-1] + source.last_frame_s(self._latest_duration)
            self._window.append((time_s, packet))
            if len(self._window) > LOOKAHEAD:
                released_s = max(released_s, self._window[0][0])
                yield self._window.popleft()
                if released_s >= end_s:
                    break
        while self._window:
            yield self._window.popleft()

    def _decode(self, packet: "Packet | None", skippable: bool) -> Iterator[Shown]:
        codec = self._source.codec
        codec.open(strict=False)  # dav1d reads skip_frame when it opens, and would skip for good
        codec.skip_frame = "NONREF" if skippable else "DEFAULT"
        self._source.on_progress()
        frames = codec.decode(packet)
        if self._source.log or any(frame.is_corrupt for frame in frames):
            raise IrregularError
        for frame in frames:
            if (time_s := self._time_of(frame.pts)) in self._awaited:
                if time_s != min(self._awaited):
                    raise IrregularError
                self._awaited.remove(time_s)
                yield time_s, frame, self._source.pixel_aspect

    def _drain(self) -> Iterator[Shown]:
        yield from self._decode(None, skippable=False)
        self._source.codec.flush_buffers()
        if self._awaited:
            raise IrregularError
