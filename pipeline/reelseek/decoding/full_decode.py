"""Decode every frame and detect damage, which works for any file."""

from collections.abc import Iterable, Iterator
from itertools import chain

import av

from reelseek.decoding.clock import Packet
from reelseek.decoding.container import BROADCAST_FORMATS, Container, Shown

REORDERING_S = 1.0  # frames come out of the decoder up to this long after their packets go in
RAGGED_END_S = 0.25  # recorders often stop mid-frame; a fault this near the end loses nothing worth reporting


class FullDecode:
    """Yields every decodable frame with its time in seconds from the first one shown."""

    def __init__(self, source: Container, resume: tuple[Iterable[Packet], float] | None = None) -> None:
        """Start at the beginning, or where `resume` says: the packets from there on, and the video's `origin_s`."""
        self._source = source
        self._packets, self.origin_s = resume or (source.packets(), 0.0)
        self._first_fault_s: float | None = None
        self._position_s = 0.0  # how far the packets have come, whether or not they decode
        self._started = resume is not None
        self._torn_s = float("-inf")  # when a packet last came incomplete, as also happens where recordings are joined
        self.duration_s = 0.0

    @property
    def damaged_at_s(self) -> float | None:
        fault_s = self._first_fault_s
        return fault_s if fault_s is not None and fault_s < self._position_s - RAGGED_END_S else None

    def frames(self) -> Iterator[Shown]:
        source, previous_s = self._source, -1.0
        by_dts = source.format == "avi" and source.codec.has_b_frames  # AVI stores no presentation times
        for frame in self._decoded():
            stamp = frame.dts if by_dts else frame.pts
            if not self._started:
                self._start(stamp)
            time_s = self.duration_s if stamp is None else stamp * source.tick_s - self.origin_s
            if time_s <= previous_s or time_s < 0:  # after a hole, decoders let go of frames from before it
                continue
            if time_s > self.duration_s + source.frame_s / 2 and self.duration_s < self._torn_s + REORDERING_S:
                self._fault()
            previous_s = time_s = round(time_s, 6)
            self.duration_s = time_s + source.last_frame_s(frame.duration)
            self._position_s = max(self._position_s, time_s)
            yield time_s, frame, source.pixel_aspect

    def _start(self, stamp: int | None) -> None:
        self._started = True
        lost_its_opening = self._first_fault_s is not None
        if stamp is None or lost_its_opening:
            stamp = self._source.stream.start_time or 0
        self.origin_s = stamp * self._source.tick_s

    def _decoded(self) -> Iterator[av.VideoFrame]:
        source = self._source
        for packet in chain(self._packets, [None]):  # None flushes the decoder
            try:
                frames = source.codec.decode(packet)
            except av.FFmpegError:
                frames = []
                self._fault()
                self._position_s += source.frame_s
            if packet and packet.is_corrupt:
                self._torn_s = self.duration_s
            demuxer_failed = any(name == source.file.format.name for _, name, _ in source.log)
            if demuxer_failed or any(frame.is_corrupt for frame in frames):
                self._fault()
            source.log.clear()
            yield from frames

    def _fault(self) -> None:
        starts_mid_picture = self._source.format in BROADCAST_FORMATS and self.duration_s < RAGGED_END_S
        if self._first_fault_s is None and not starts_mid_picture:
            self._first_fault_s = self.duration_s
