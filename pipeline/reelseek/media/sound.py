"""A stretch of a video's sound, on the pictures' clock."""

import math
from collections.abc import Iterator
from contextlib import suppress

import av
import numpy as np
from av.stream import Disposition

from reelseek.arrays import Floats
from reelseek.media.clock import continuous
from reelseek.media.container import BROADCAST_FORMATS, Container
from reelseek.media.stretches import Stretches

RATE, LAYOUT, CHANNELS = 48_000, "stereo", 2
WARM_UP_S = 1.0  # decoders need earlier packets, and files interleave their streams loosely
DRIFT = RATE // 25  # samples; a smaller misfit is the rounding of timestamps, and mending it would click


def sound_stream(source: Container) -> av.AudioStream | None:
    streams = [stream for stream in source.file.streams.audio if stream.codec_context is not None]
    return max(streams, key=lambda stream: bool(stream.disposition & Disposition.default), default=None)


def samples(video: Stretches, source: Container, start_s: float, count: int) -> Iterator[Floats]:
    """Blocks of [CHANNELS, n], `count` samples in all. Where the file has none, they are silence."""
    written, placed = 0, False
    for time_s, block in _blocks(video, source, start_s):
        due = written if time_s is None else round((time_s - start_s) * RATE)
        if not placed or abs(due - written) > DRIFT:
            yield from _silence(min(due, count) - written)
            block, written = block[:, max(written - due, 0) :], max(written, min(due, count))
        if (block := block[:, : count - written]).size:
            yield block
            written, placed = written + block.shape[1], True
        if written == count:
            break
    yield from _silence(count - written)


def _silence(count: int) -> Iterator[Floats]:
    return (np.zeros((CHANNELS, min(count - at, RATE)), np.float32) for at in range(0, count, RATE))


def _blocks(video: Stretches, source: Container, start_s: float) -> Iterator[tuple[float | None, Floats]]:
    stream, from_s = sound_stream(source), start_s - WARM_UP_S
    assert stream and stream.time_base
    if video.seekable and from_s > WARM_UP_S:
        with suppress(av.FFmpegError):
            video.seek(source, from_s - WARM_UP_S)
    tick_s, latest = float(stream.time_base), math.inf
    # AVI's pictures are timed by when they leave the decoder, which is late by the frames that it holds back.
    origin_s = (source.stream.start_time or 0) * source.tick_s if source.format == "avi" else video.origin_s
    if source.format in BROADCAST_FORMATS and stream.duration:
        latest = (stream.start_time or 0) + stream.duration
    resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}  # broadcasts change their layout as they go
    for packet in continuous(_packets(source, stream), tick_s, latest, lambda: None):
        if packet.pts is not None and (packet.pts + (packet.duration or 0)) * tick_s - origin_s < from_s:
            continue
        with suppress(av.FFmpegError):  # a damaged packet leaves silence
            for frame in stream.codec_context.decode(packet):
                time_s = None if frame.pts is None else frame.pts * tick_s - origin_s
                kind, frame.pts = (frame.format.name, frame.layout.name, frame.sample_rate), None
                if kind not in resamplers:
                    resamplers[kind] = av.AudioResampler("fltp", LAYOUT, RATE)
                if converted := resamplers[kind].resample(frame):
                    yield time_s, np.hstack([part.to_ndarray() for part in converted])


def _packets(source: Container, stream: av.AudioStream) -> Iterator["av.Packet[av.AudioStream]"]:
    with suppress(av.FFmpegError):
        for packet in source.file.demux(stream):
            source.on_progress()
            if packet.size:
                yield packet
