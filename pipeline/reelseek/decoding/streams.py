"""Choose which of a file's streams give its picture and its sound."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import av
from av.container import InputContainer
from av.stream import Disposition

from reelseek.errors import BadVideoError

STILL_FRAMES = 10  # a stream with fewer, beside one with twice as many, is a photo or a set of thumbnails
PACKETS_COUNTED = 300
EDITING_FORMATS = {"mxf", "mov"}  # elsewhere, compressed mono streams are alternatives, often with no language tag


def picture_stream(
    file: InputContainer, open_again: Callable[[], InputContainer], on_progress: Callable[[], None]
) -> av.VideoStream:
    """Choose the largest default stream among those that move. Raises BadVideoError if there is none to decode."""
    streams = [s for s in file.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise BadVideoError("audio only: no video stream" if file.streams.audio else "no video stream")
    streams = [s for s in streams if not s.disposition & Disposition.timed_thumbnails] or streams
    if len(streams) > 1:
        counts = {s.index: s.frames for s in streams}
        if not all(counts.values()) or file.format.name == "avi":  # AVI's header also counts empty frames
            with open_again() as copy:
                counts = _count_packets(copy, list(counts), on_progress)
        least = min(STILL_FRAMES, max(counts.values()) // 2 + 1)
        streams = [s for s in streams if counts[s.index] >= least] or streams
    streams = [s for s in streams if s.codec_context is not None]
    if not streams:
        raise BadVideoError("its video codec is not supported")
    return max(streams, key=lambda s: (bool(s.disposition & Disposition.default), s.width * s.height))


def _count_packets(file: InputContainer, indexes: list[int], on_progress: Callable[[], None]) -> dict[int, int]:
    """Count the streams' first packets, until it is clear which of them move."""
    counts = Counter(dict.fromkeys(indexes, 0))
    with suppress(av.FFmpegError):
        for packet in islice(file.demux([file.streams[index] for index in indexes]), PACKETS_COUNTED):
            on_progress()
            counts[packet.stream_index] += bool(packet.size)
            if min(counts.values()) >= STILL_FRAMES:
                break
    return counts


def sound_streams(file: InputContainer) -> list[av.AudioStream]:
    """Choose the default stream and, if it is one channel of several that are stored apart, the others too.

    Such channels are mono streams of one codec, language and purpose. A dub or a commentary differs in one of these.
    """
    streams = [stream for stream in file.streams.audio if stream.codec_context is not None]
    if not streams:
        return []
    main = max(streams, key=lambda stream: bool(stream.disposition & Disposition.default))
    stores_channels_apart = file.format.name.split(",")[0] in EDITING_FORMATS or main.codec.name.startswith("pcm_")
    if main.channels != 1 or not stores_channels_apart:
        return [main]
    return [stream for stream in streams if _kind(stream) == _kind(main)]


def _kind(stream: av.AudioStream) -> tuple[int, str, str | None, Disposition]:
    return stream.channels, stream.codec.canonical_name, stream.language, stream.disposition & ~Disposition.default
