"""Write a time range of any video as H.264 and AAC in MP4: upright, with square pixels, and with no HDR."""

import io
from collections.abc import Callable, Iterator
from fractions import Fraction
from heapq import merge
from itertools import chain, pairwise

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType

from reelseek.decoding import sound
from reelseek.decoding.clock import Packet
from reelseek.decoding.container import Container
from reelseek.decoding.pictures import copy_colour_tags, is_hdr
from reelseek.decoding.ranges import RangeReader, progressive
from reelseek.decoding.streams import sound_streams
from reelseek.errors import BadVideoError
from reelseek.export.odd_sizes import state_size
from reelseek.sources.export_mark import mark_as_export
from reelseek.sources.originals import Original

TICK = Fraction(1, 90_000)
AAC_FRAME = 1024  # samples
MARGIN = 2 * AAC_FRAME  # encoded on both sides and dropped, so that neighbouring parts join with no click
PART_S = 150 * AAC_FRAME / sound.RATE  # whole AAC frames: 3.2 s
PART_SIDE, HDR_PART_SIDE = 1280, 640  # pixels; tone mapping is too slow to keep up with more
CLIP_CODING = {"preset": "veryfast", "crf": "18"}
PART_CODING = {"preset": "ultrafast", "crf": "25"}
LONGEST_CLIP_S = 6 * 3600  # FFmpeg cannot write a frame of more than 2^31 ticks, which is 6.6 hours
RATES = 1, 240  # frames a second that a stream may claim; frames keep their own times
STREAMABLE = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}


def write_clip(original: Original, start_s: float, end_s: float, path: str, on_progress: Callable[[], None]) -> None:
    """Write a clip, in a decoder process. Its clock starts at `start_s`, on the frame that is on screen then."""
    video = RangeReader(original, on_progress, threads=0)
    with av.open(f"file:{path}", "w", "mp4", options={"movflags": "faststart"}) as output:
        _transcode(video, start_s, end_s, output, as_part=False)
    if video.width % 2 or video.height % 2:
        state_size(path, video.width, video.height)
    mark_as_export(path)


def make_part(original: Original, number: int, on_progress: Callable[[], None]) -> bytes:
    """Make, in a decoder process, one of the small, quick pieces that a browser joins to play the whole video."""
    start_s, content = number * PART_S, io.BytesIO()
    with av.open(content, "w", "mp4", options=STREAMABLE) as output:
        _transcode(RangeReader(original, on_progress, threads=0), start_s, start_s + PART_S, output, as_part=True)
    return content.getvalue()


def _transcode(video: RangeReader, start_s: float, end_s: float, output: OutputContainer, as_part: bool) -> None:
    end_s = min(end_s, video.original.duration_s)
    if not 0 <= start_s < end_s:
        raise BadVideoError(f"the stretch is empty, or outside the video's {video.original.duration_s:g} s")
    if (length_s := end_s - start_s) > LONGEST_CLIP_S:
        raise BadVideoError(
            f"the stretch lasts {length_s / 3600:,.1f} hours by the video's timestamps, "
            f"and a clip may last {LONGEST_CLIP_S // 3600} hours at most"
        )
    with video.open() as source:
        rate = Fraction(np.clip(1 / source.frame_s, *RATES))
        tracks = [_picture_track(video, rate, start_s, end_s, output, as_part)]
        if sound_streams(source.file):
            tracks.append(_sound_track(video, source, start_s, end_s, output, as_part))
        # Each track adds its stream as it starts, and `merge` starts them all before it gives the first packet.
        for packet in merge(*tracks, key=lambda packet: (packet.pts or 0) * packet.time_base):
            source.on_progress()  # nothing is read during a long silence
            output.mux(packet)
    if video.original.file.failure:  # FFmpeg takes a failed read for the end of the file
        raise video.original.file.failure


def _picture_track(
    video: RangeReader, rate: Fraction, start_s: float, end_s: float, output: OutputContainer, as_part: bool
) -> Iterator[Packet]:
    frames = progressive(video.frames(start_s, end_s))
    first, longest = next(frames), max(video.width, video.height)
    scale = min((HDR_PART_SIDE if is_hdr(first[1]) else PART_SIDE) / longest, 1) if as_part else 1
    # With no B-frames, each frame keeps its own duration, also at a variable rate.
    coding = (PART_CODING if as_part else CLIP_CODING) | {"bf": "0"}
    stream = output.add_stream("libx264", rate.limit_denominator(1001), coding)
    width, height = (max(round(side * scale), 1) for side in (video.width, video.height))
    stream.width, stream.height = width + width % 2, height + height % 2
    codec = stream.codec_context
    codec.time_base, codec.thread_type = TICK, "FRAME"
    timed = ((round((time_s - start_s) / TICK), frame) for time_s, frame, _ in frames)
    durations: dict[int | None, int] = {}
    for (pts, frame), (until, _) in pairwise(chain([(0, first[1])], timed, [(round((end_s - start_s) / TICK), None)])):
        assert frame
        picture = video.converter.encodable(frame, width, height)
        picture.pts, picture.time_base, picture.pict_type = pts, TICK, PictureType.NONE
        if not codec.is_open:
            copy_colour_tags(picture, codec)
        durations[pts] = max(until - pts, 1)
        yield from _lasting(stream.encode(picture), durations)
    yield from _lasting(stream.encode(None), durations)


def _lasting(packets: list[Packet], durations: dict[int | None, int]) -> list[Packet]:
    for packet in packets:
        packet.duration = durations.pop(packet.pts)
    return packets


def _sound_track(
    video: RangeReader, source: Container, start_s: float, end_s: float, output: OutputContainer, as_part: bool
) -> Iterator[Packet]:
    stream = output.add_stream("aac", sound.RATE, {"aac_coder": "fast"}, layout=sound.LAYOUT, bit_rate=160_000)
    count, position = round((end_s - start_s) * sound.RATE), -MARGIN
    earliest = 0 if as_part else -AAC_FRAME  # a clip's edit list hides the packet that its decoder warms up on
    for block in chain(sound.samples(video, source, start_s - MARGIN / sound.RATE, count + 2 * MARGIN), [None]):
        frame = None
        if block is not None:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(np.nan_to_num(block)), "fltp", sound.LAYOUT)
            frame.sample_rate, frame.time_base, frame.pts = sound.RATE, Fraction(1, sound.RATE), position
            position += frame.samples
        for packet in stream.encode(frame):
            if earliest <= (pts := packet.pts or 0) < count:
                packet.duration = min(AAC_FRAME, count - pts)
                yield packet
