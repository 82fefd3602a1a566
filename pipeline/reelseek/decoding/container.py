"""Open a video file, and give its picture stream, its packets, and what its header claims."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Self

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from reelseek.decoding.clock import Packet, by_avi_index, continuous, timestamp
from reelseek.decoding.streams import picture_stream
from reelseek.errors import BadVideoError
from reelseek.storage.addresses import is_remote
from reelseek.storage.files import File, stat_file

BROADCAST_FORMATS = {"mpegts", "mpeg"}  # may start mid-picture, and their clock may jump
FORMATS_THAT_STATE_THEIR_LENGTH = {"matroska", "flv", "asf", "mxf"}
NOT_VIDEO_FORMATS = {"tty", "hls", "dash", "concat"}  # FFmpeg would draw text, or play other files
RECORDING_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date_recorded")
MISSING_TAIL_S = 0.5
MAX_READ_ERRORS = 100
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")  # the file's size lies 40 bytes on

Log = list[tuple[int, str, str]]  # each message with its level and its component
Shown = tuple[float, av.VideoFrame, float]  # a frame with its time and pixel shape

av.logging.set_level(av.logging.ERROR)
av.logging.set_skip_repeated(False)


class Container:
    """Reports progress through `on_progress`, and collects FFmpeg's complaints in `log` while open."""

    def __init__(
        self, path: str | File, threads: int, on_progress: Callable[[], None], hwaccel: HWAccel | None = None
    ) -> None:
        self._stored = path if isinstance(path, File) else stat_file(path)
        self._threads, self.on_progress, self._hwaccel = threads, on_progress, hwaccel
        self.joined = False  # the packets read so far come from recordings joined end to end
        self._furthest_s, self._furthest_byte = 0.0, 0
        self._last_duration: int | None = None  # of the picture packet that was read last

    def __enter__(self) -> Self:
        if self._stored.size == 0:
            raise BadVideoError("the file is empty")
        with ExitStack() as opened:
            self.log: Log = opened.enter_context(av.logging.Capture(local=False))  # type: ignore[arg-type]
            self.file = opened.enter_context(self._open_file(self._hwaccel))
            self.format = self.file.format.name.split(",")[0]
            if self.format in NOT_VIDEO_FORMATS:
                raise BadVideoError("not a video: this is text or a playlist")
            self.stream = picture_stream(self.file, self._open_file, self.on_progress)
            self.codec = self.stream.codec_context
            self.codec.thread_count, self.codec.thread_type = self._threads, "AUTO"
            self.tick_s = float(self.stream.time_base or 1)
            self.frame_s = 1 / float(self.stream.guessed_rate or self.stream.average_rate or 25)
            self.log.clear()
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.codec.flush_buffers()  # parks decoder threads, which could otherwise wait for the GIL while we free them
        self._opened.close()

    def _open_file(self, hwaccel: HWAccel | None = None) -> InputContainer:
        remote = is_remote(self._stored.path)
        try:
            return av.open(
                self._stored.open() if remote else f"file:{self._stored.path}",
                "r",
                metadata_errors="ignore",
                container_options={"protocol_whitelist": "none" if remote else "file"},
                hwaccel=hwaccel,
            )
        except av.FFmpegError as error:
            detail = self.log[-1][2].strip() if self.log else error.strerror
            raise BadVideoError(f"not a video, or cut off before its header: {detail}") from error

    def packets(self) -> Iterator[Packet]:
        """Return the picture's packets from the current position, on one clock. Errors in reading go to the log."""
        packets = self._read_past_errors()
        if self.format == "avi":
            return map(self._track_time, by_avi_index(packets, self.stream.index_entries, self._log_loss))
        return continuous(packets, self.tick_s, self.last_tick(self.stream), lambda: setattr(self, "joined", True))

    def last_tick(self, stream: av.VideoStream | av.AudioStream) -> float:
        """Return the tick past which a forward jump of the stream's clock is a join, as happens in broadcasts."""
        if self.format in BROADCAST_FORMATS and stream.duration:
            return (stream.start_time or 0) + stream.duration
        return math.inf

    def _track_time(self, packet: Packet) -> Packet:
        if (stamp := timestamp(packet)) is not None and packet.time_base:
            self._furthest_s = max(self._furthest_s, (stamp + (packet.duration or 0)) * float(packet.time_base))
        return packet

    def _log_loss(self) -> None:
        self.log.append((av.logging.ERROR, self.file.format.name, "packets are missing"))

    def _read_past_errors(self) -> Iterator[Packet]:
        for _ in range(MAX_READ_ERRORS):
            try:
                yield from self._read()
                return
            except av.FFmpegError:
                self._log_loss()

    def _read(self) -> Iterator[Packet]:
        # The header's length covers every stream, so all must be read to tell whether the file ends early.
        whole = self.format in FORMATS_THAT_STATE_THEIR_LENGTH
        for packet in self.file.demux() if whole else self.file.demux(self.stream):
            self.on_progress()
            if not packet.size:
                continue
            self._track_time(packet)
            if packet.stream_index == self.stream.index:
                self._furthest_byte = max(self._furthest_byte, (packet.pos or 0) + packet.size)
                self._last_duration = self._last_duration if packet.is_discard else packet.duration
                yield packet

    def last_frame_s(self, duration: int | None) -> float:
        """Say how long the latest frame stays if none follows it, given the `duration` that its packet states."""
        if self.format == "mov" and self.codec.has_b_frames:
            duration = self._last_duration  # MP4 lists durations in decoding order, whichever frames they fall to
        return duration * self.tick_s if duration else self.frame_s

    @property
    def stated_duration_s(self) -> float | None:
        if self.format == "avi" and self.stream.frames:  # FFmpeg shortens a cut AVI's duration, but not this count
            return self.stream.frames * self.tick_s
        if self.stream.duration:
            return self.stream.duration * self.tick_s
        return self.file.duration / av.time_base if self.file.duration else None

    def is_truncated(self) -> bool:
        """Tell whether the pictures end before the file says that they do. Every packet must have been read."""
        size = self._stored.size
        if self.format == "mov":
            entries = self.stream.index_entries
            return bool(len(entries)) and entries[-1].pos + entries[-1].size > size
        if self.format in BROADCAST_FORMATS:  # no header, but a stream that stops far short of the file's end
            return self._furthest_byte < 0.75 * size - 50_000
        if self.format == "asf" and not self.stream.duration:  # FFmpeg distrusts the header of a cut file
            with self._stored.open() as file:
                _, _, properties = file.read(1 << 20).partition(ASF_FILE_PROPERTIES)
            return int.from_bytes(properties[24:32], "little") > size
        if self.format == "avi" or self.format in FORMATS_THAT_STATE_THEIR_LENGTH:
            return (self.stated_duration_s or 0) > self._furthest_s + self.frame_s + MISSING_TAIL_S
        return False

    @property
    def pixel_aspect(self) -> float:
        """Return the header's pixel shape or, since broadcasts switch between 4:3 and 16:9, their latest frame's."""
        current = self.codec.sample_aspect_ratio if self.format in BROADCAST_FORMATS else None
        return float(current or self.stream.sample_aspect_ratio or 1)

    @property
    def recorded_at(self) -> datetime | None:
        """Return the time of recording in UTC. An epoch's start, which devices with no clock write, is unknown."""
        tags = {name.lower(): value for name, value in (self.stream.metadata | self.file.metadata).items()}
        for name in RECORDING_TAGS:
            try:
                moment = datetime.fromisoformat(tags.get(name, ""))
            except ValueError:
                continue
            if moment.year > 1970:
                return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        return None
