"""Decode every frame of a stretch of video, as a player shows it, without decoding what lies before."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain

import av

from reelseek.arrays import Pixels
from reelseek.decoding.clock import Packet, timestamp
from reelseek.decoding.container import BROADCAST_FORMATS, Container, Shown
from reelseek.decoding.framing import Framing
from reelseek.decoding.full_decode import FullDecode
from reelseek.decoding.video import Video
from reelseek.errors import BadVideoError
from reelseek.method.timing import CLOCK_SLACK_S
from reelseek.sources.originals import Original

LEADS_S = (0.0, 2.0, 16.0)  # how far before a stretch to look for a keyframe, before reading from the file's start
SAME_LENGTH_S = 1.0
MAX_HELD_BYTES = 256 << 20


class RangeReader(Video):
    def __init__(self, original: Original, on_progress: Callable[[], None], threads: int = 1) -> None:
        super().__init__(original.file, threads=threads, on_progress=on_progress)
        self.original = original
        # Recordings joined end to end have no single clock to seek by. Their header then misstates the length.
        with self.open() as source:
            plain_clock = abs((self.stated_duration_s or 0) - original.duration_s) < SAME_LENGTH_S
            self.seekable = plain_clock or source.format not in BROADCAST_FORMATS

    def frames(self, start_s: float, end_s: float) -> Iterator[Shown]:
        """Yield the frame that is on screen at `start_s`, and those that follow it before `end_s`."""
        leads_s = [lead_s for lead_s in LEADS_S if self.seekable and lead_s < start_s]
        for lead_s in [*leads_s, start_s]:
            with self.open() as source, suppress(_TooLateError):
                if lead_s < start_s:
                    try:
                        self.seek(source, start_s - lead_s)
                    except av.FFmpegError:
                        continue
                packets = self._from_keyframe(source, start_s - min(lead_s, LEADS_S[1]))
                frames = FullDecode(source, (packets, self.origin_s)).frames()
                return (yield from _between(frames, start_s, end_s, resumed=True))
        with self.open() as source:
            return (yield from _between(FullDecode(source).frames(), start_s, end_s, resumed=False))

    def still(self, time_s: float, framing: Framing) -> tuple[float, Pixels]:
        """Return the picture that is on screen at that time, and when it appeared."""
        ((shown_s, frame, aspect),) = self.frames(time_s, time_s)
        return shown_s, self.converter.picture(frame, aspect, framing)

    def _from_keyframe(self, source: Container, time_s: float) -> Iterator[Packet]:
        """Return the packets from the last keyframe that is due by that time."""
        packets, held, held_bytes = source.packets(), list[Packet](), 0
        for packet in packets:
            stamp = timestamp(packet)
            due_s = None if stamp is None else stamp * source.tick_s - self.origin_s
            if packet.is_keyframe and due_s is not None and due_s <= time_s + CLOCK_SLACK_S:
                held, held_bytes = [], 0
            elif not held:
                if packet.is_keyframe or (due_s or 0) > time_s:
                    break
                continue
            held.append(packet)
            held_bytes += packet.size
            if (due_s or 0) > time_s or held_bytes > MAX_HELD_BYTES:
                break
        if not held:
            raise _TooLateError
        return chain(held, packets)


class _TooLateError(Exception):
    """Signals that decoding began past the frame that is wanted."""


def _between(frames: Iterator[Shown], start_s: float, end_s: float, resumed: bool) -> Iterator[Shown]:
    opening, following = next(frames, None), None
    if resumed and (opening is None or opening[0] > start_s + CLOCK_SLACK_S or opening[1].pts is None):
        raise _TooLateError
    if opening is None:
        raise BadVideoError("no frame of it could be decoded")
    while (following := next(frames, None)) and following[0] <= start_s + CLOCK_SLACK_S:
        opening = following
    yield opening
    while following and following[0] < end_s - CLOCK_SLACK_S:
        yield following
        following = next(frames, None)


def read_stills(
    original: Original, times_s: list[float], framing: Framing, on_progress: Callable[[], None]
) -> list[tuple[float, Pixels]]:
    """Return the picture on screen at each time, and when it appeared. This runs in a decoder's process."""
    video = RangeReader(original, on_progress)
    return [video.still(min(time_s, original.duration_s), framing) for time_s in times_s]


def progressive(frames: Iterator[Shown]) -> Iterator[Shown]:
    """Yield the frames, deinterlaced, if the first frame says that it needs to be."""
    first = next(frames)
    frames, model = chain([first], frames), first[1]
    if not model.interlaced_frame:
        yield from frames
        return
    graph, tick, waiting = av.filter.Graph(), Fraction(1), list[Shown]()
    entrance = graph.add_buffer(width=model.width, height=model.height, format=model.format, time_base=tick)
    graph.link_nodes(entrance, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
    for number, shown in enumerate(chain(frames, [None])):
        if shown:
            waiting.append(shown)
            frame = shown[1].reformat(model.width, model.height, model.format.name)
            frame.pts, frame.time_base = number, tick
        graph.vpush(frame if shown else None)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                done, (time_s, _, aspect) = graph.vpull(), waiting.pop(0)
                yield time_s, done, aspect
