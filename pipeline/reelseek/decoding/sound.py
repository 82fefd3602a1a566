"""Decode a stretch of a video's sound, on the pictures' clock."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile, tee

import av
import numpy as np

from reelseek.arrays import Floats
from reelseek.decoding.clock import Packet, continuous
from reelseek.decoding.container import Container
from reelseek.decoding.ranges import RangeReader
from reelseek.decoding.streams import sound_streams

RATE, LAYOUT, CHANNELS = 48_000, "stereo", 2
WARM_UP_S = 1.0  # decoders need earlier packets, and files interleave their streams loosely
DRIFT = RATE // 25  # samples; a smaller misfit is the rounding of timestamps, and mending it would click
BLOCK = RATE // 4  # samples mixed at once
OVERRUN_S = 10.0  # once one channel is this far past the stretch, the others have no more to give
KNEE = 0.8  # of full scale: a louder mix is rolled off, so that it does not clip

Timed = tuple[float | None, Floats]  # a block of samples and when it begins


def samples(video: RangeReader, source: Container, start_s: float, count: int) -> Iterator[Floats]:
    """Yield blocks of [CHANNELS, n], `count` samples in all. Where the file has none, they are silence."""
    streams, from_s = sound_streams(source.file), start_s - WARM_UP_S
    if video.seekable and from_s > WARM_UP_S:
        with suppress(av.FFmpegError):
            video.seek(source, from_s - WARM_UP_S)
    # AVI's pictures are timed by when they leave the decoder, which is late by the frames that it holds back.
    origin_s = (source.stream.start_time or 0) * source.tick_s if source.format == "avi" else video.origin_s
    packets = _packets(source, streams)

    def blocks_of(stream: av.AudioStream, packets: Iterator[Packet], layout: str) -> Iterator[Floats]:
        own = (packet for packet in packets if packet.stream_index == stream.index)
        return _aligned(_decoded(source, stream, own, layout, origin_s, from_s), start_s, count, layout)

    if len(streams) == 1:
        return blocks_of(streams[0], packets, LAYOUT)
    # A channel that ends early would read on to the file's end, while the others' packets pile up.
    until_s = origin_s + start_s + count / RATE + OVERRUN_S
    copies = tee(takewhile(lambda packet: (packet.pts or 0) * packet.time_base < until_s, packets), len(streams))
    return _mixed([blocks_of(stream, copy, "mono") for stream, copy in zip(streams, copies, strict=True)])


def _mixed(channels: list[Iterator[Floats]]) -> Iterator[Floats]:
    """Put the first channel on the left, the second on the right, and any others in the middle."""
    gains = np.full((CHANNELS, len(channels)), math.sqrt(0.5), np.float32)
    gains[:, :CHANNELS] = np.eye(CHANNELS)
    for blocks in zip(*map(_even_blocks, channels), strict=True):
        mix = gains @ np.vstack(blocks)
        within = mix.clip(-KNEE, KNEE)
        yield within + (1 - KNEE) * np.tanh((mix - within) / (1 - KNEE))


def _even_blocks(blocks: Iterator[Floats]) -> Iterator[Floats]:
    """Cut one channel's samples into blocks of BLOCK, and a shorter last one."""
    rest: Floats = np.zeros((1, 0), np.float32)
    for block in blocks:
        rest = np.hstack([rest, block])
        while rest.size > BLOCK:
            yield rest[:, :BLOCK]
            rest = rest[:, BLOCK:]
    yield rest


def _aligned(blocks: Iterator[Timed], start_s: float, count: int, layout: str) -> Iterator[Floats]:
    """Trim the blocks to `count` samples from `start_s`, and fill the gaps with silence."""
    written, started, channels = 0, False, av.AudioLayout(layout).nb_channels
    for time_s, block in blocks:
        due = written if time_s is None else round((time_s - start_s) * RATE)
        if not started or abs(due - written) > DRIFT:
            yield from _silence(min(due, count) - written, channels)
            block, written = block[:, max(written - due, 0) :], max(written, min(due, count))
        if (block := block[:, : count - written]).size:
            yield block
            written, started = written + block.shape[1], True
        if written == count:
            break
    yield from _silence(count - written, channels)


def _silence(count: int, channels: int) -> Iterator[Floats]:
    return (np.zeros((channels, min(count - at, RATE)), np.float32) for at in range(0, count, RATE))


def _decoded(
    source: Container, stream: av.AudioStream, packets: Iterator[Packet], layout: str, origin_s: float, from_s: float
) -> Iterator[Timed]:
    assert stream.time_base
    tick_s = float(stream.time_base)
    resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}  # broadcasts change their layout as they go
    for packet in continuous(packets, tick_s, source.last_tick(stream), lambda: None):
        if packet.pts is not None and (packet.pts + (packet.duration or 0)) * tick_s - origin_s < from_s:
            continue
        with suppress(av.FFmpegError):  # a damaged packet leaves silence
            for frame in stream.codec_context.decode(packet):
                time_s = None if frame.pts is None else frame.pts * tick_s - origin_s
                kind, frame.pts = (frame.format.name, frame.layout.name, frame.sample_rate), None
                if kind not in resamplers:
                    resamplers[kind] = av.AudioResampler("fltp", layout, RATE)
                if converted := resamplers[kind].resample(frame):
                    yield time_s, np.hstack([part.to_ndarray() for part in converted])


def _packets(source: Container, streams: list[av.AudioStream]) -> Iterator[Packet]:
    with suppress(av.FFmpegError):
        for packet in source.file.demux(streams):
            source.on_progress()
            if packet.size:
                yield packet
