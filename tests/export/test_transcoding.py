import io
import json
import math
import os
from functools import partial

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counting import RATE, SAMPLES, crash, numbers_in, pitch, pitch_at, wave_in, write_counting
from footage import write_video
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.framing import Framing
from reelseek.decoding.ranges import RangeReader, read_stills
from reelseek.decoding.video import Video
from reelseek.errors import BadVideoError
from reelseek.export.transcoding import PART_S, make_part, write_clip
from reelseek.sources.originals import Original
from reelseek.storage.files import File, stat_file

KINDS = {
    "a.mp4": {},
    "a.mkv": {"codec": "libx265", "sound": "flac", "options": {"preset": "ultrafast", "x265-params": "log-level=none"}},
    "a.avi": {"codec": "mpeg4", "sound": "pcm_s16le"},
    "b-frames.avi": {"codec": "mpeg4", "sound": "pcm_s16le", "options": {"bf": "2"}},
    "a.mov": {"codec": "prores", "sound": "pcm_s16le", "layout": "yuv422p10le"},
    "a.mxf": {"codec": "mpeg2video", "sound": "pcm_s16le", "options": {"bf": "2"}},
    "a.ts": {"sound": "ac3"},
}


def quiet():
    pass


@pytest.fixture(scope="module", params=KINDS)
def counting(request, tmp_path_factory):
    path = write_counting(tmp_path_factory.mktemp("counting") / request.param, **KINDS[request.param])
    return Original(stat_file(str(path)), 8)


@settings(max_examples=8)
@given(start_ms=st.integers(0, 7900), length_ms=st.integers(1, 1500))
def test_a_clip_holds_exactly_the_frames_on_screen(counting, start_ms, length_ms):
    start_s, end_s, clip = start_ms / 1000, min(start_ms + length_ms, 8000) / 1000, f"{counting.file.path}.clip"
    write_clip(counting, start_s, (start_ms + length_ms) / 1000, clip, quiet)
    assert numbers_in(clip) == list(range(start_ms // 40, math.ceil(min(start_ms + length_ms, 8000) / 40)))
    with av.open(clip) as written:
        assert written.duration / av.time_base == pytest.approx(end_s - start_s, abs=0.002)


@pytest.mark.parametrize("start_s", [0, 5.5])
def test_sound_keeps_step_with_the_pictures(counting, start_s, tmp_path):
    write_clip(counting, start_s, start_s + 2, clip := str(tmp_path / "clip.mp4"), quiet)
    wave, change = wave_in(clip), int(start_s) + 1
    assert [pitch_at(wave, change - start_s + lead_s) for lead_s in (-0.03, 0.01)] == [pitch(change - 1), pitch(change)]


def test_parts_join_with_no_lost_frame_and_no_click(counting):
    parts = [make_part(counting, number, quiet) for number in range(3)]
    assert [number for part in parts for number in numbers_in(io.BytesIO(part))] == list(range(8 * RATE))
    decoder, blocks = av.CodecContext.create("aac", "r"), []
    for part in parts:
        with av.open(io.BytesIO(part)) as file:
            if not decoder.is_open:
                decoder.extradata = file.streams.audio[0].codec_context.extradata
            blocks += [
                f.to_ndarray()[0] for packet in file.demux(audio=0) if packet.size for f in decoder.decode(packet)
            ]
    wave, seam = np.concatenate(blocks), round(PART_S * SAMPLES)
    loudness = np.abs(wave[seam - 2400 : seam + 2400]).reshape(-1, 96).max(axis=1)
    assert len(wave) == 8 * SAMPLES and loudness.min() > 0.8 * loudness.max() > 0.2


def test_recordings_joined_end_to_end_are_cut_on_one_clock(tmp_path):
    halves = [write_counting(tmp_path / f"{n}.ts", 4, sound="ac3", first=100 * n).read_bytes() for n in range(2)]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(halves))
    write_clip(Original(stat_file(str(joined)), 8), 5.4, 6.4, clip := str(tmp_path / "clip.mp4"), quiet)
    assert numbers_in(clip) == list(range(135, 160))
    assert [pitch_at(wave_in(clip), time_s) for time_s in (0.5, 0.7)] == [pitch(5), pitch(6)]


def test_a_late_stretch_is_reached_without_reading_what_comes_before(tmp_path):
    for name in ("long.mp4", "long.ts"):
        packets = []
        original = Original(stat_file(str(write_counting(tmp_path / name, 40, sound=None))), 40)
        assert read_stills(original, [38.01], Framing(), partial(packets.append, 1))[0][0] == 38
        assert len(packets) < 500  # of 1,000


def test_a_variable_rate_is_kept(tmp_path):
    times_s = [0, 0.1, 0.5, 0.55, 2, 2.2, 3]
    original = Original(stat_file(str(write_video(tmp_path / "a.mkv", times=times_s))), 3.1)
    write_clip(original, 0.3, 2.5, clip := str(tmp_path / "clip.mp4"), quiet)
    with av.open(clip) as written:
        assert [frame.time for frame in written.decode(video=0)] == pytest.approx([0, 0.2, 0.25, 1.7, 1.9])
        assert written.duration == 2_200_000 and not written.streams.audio


def test_real_files_give_upright_clips_of_the_right_colours(shared, tmp_path):
    folder, shape, checked = shared / "data" / "formats", Framing(96, 96, "squash"), 0
    for decoded in json.loads((folder / "expected.json").read_text())["files"]:
        if decoded["file"] in ("audio_only.mp4", "cover_art.mp3"):
            continue
        original = Original(stat_file(str(folder / decoded["file"])), math.inf)
        source = RangeReader(original, quiet)
        write_clip(original, 0.05, 0.12, clip := str(tmp_path / "clip.mp4"), quiet)
        written = Video(clip)
        assert (written.width, written.height) == (source.width, source.height), decoded["file"]
        difference = next(written.pictures(1, shape))[1].astype(int) - source.still(0.05, shape)[1]
        assert np.abs(difference).mean() < 4, decoded["file"]
        with av.open(clip) as ours, av.open(original.file.path) as theirs:
            assert bool(ours.streams.audio) == bool(theirs.streams.audio), decoded["file"]
            assert next(ours.decode(video=0)).rotation == 0
        checked += 1
    assert checked == 31


@pytest.mark.parametrize(("codec", "layout"), [("mjpeg", "yuvj420p"), ("png", "rgb24"), ("ffv1", "yuv444p")])
def test_a_strong_colour_survives(tmp_path, codec, layout):
    with av.open(path := str(tmp_path / "a.avi"), "w") as output:
        stream = output.add_stream(codec, 1, width=32, height=32, pix_fmt=layout)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), (230, 40, 20), np.uint8), "rgb24")))
        output.mux(stream.encode())
    write_clip(Original(stat_file(path), 1), 0, 1, clip := str(tmp_path / "clip.mp4"), quiet)
    assert next(Video(clip).pictures(1, Framing(8, 8)))[1][4, 4] == pytest.approx([230, 40, 20], abs=4)


@pytest.mark.parametrize("degrees", [0, 90, 180])
@pytest.mark.parametrize("size", [(321, 241), (64, 33), (1, 1)])
def test_an_odd_size_keeps_every_pixel_in_its_place(tmp_path, size, degrees):
    stored = np.random.default_rng(0).choice(np.array([40, 215], np.uint8), size[::-1])
    with av.open(path := str(tmp_path / "a.mov"), "w") as output:
        stream = output.add_stream("png", 1, width=size[0], height=size[1], pix_fmt="rgb24")
        stream.set_display_rotation(degrees)
        output.mux([*stream.encode(av.VideoFrame.from_ndarray(stored, "gray")), *stream.encode()])
    write_clip(Original(stat_file(path), 1), 0, 1, clip := str(tmp_path / "clip.mp4"), quiet)
    shown = np.rot90(stored, degrees // 90)
    with av.open(clip) as written:
        (frame,) = written.decode(video=0)
    assert frame.format.name == "yuv420p"
    np.testing.assert_array_equal(frame.to_ndarray(format="gray") > 128, shown > 128)


def test_interlaced_motion_leaves_no_combs(tmp_path):
    with av.open(path := str(tmp_path / "a.mpg"), "w") as output:
        stream = output.add_stream("mpeg2video", 25, {"flags": "+ildct+ilme"}, width=160, height=96, bit_rate=4_000_000)
        for number in range(8):
            pixels = np.zeros((96, 160), np.uint8)
            pixels[0::2, 16 * number :][:, :8] = pixels[1::2, 16 * number + 8 :][:, :8] = 255
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
        output.mux(stream.encode())
    write_clip(Original(stat_file(path), 0.32), 0, 0.32, clip := str(tmp_path / "clip.mp4"), quiet)

    def combing(file):
        with av.open(file) as video:
            return np.abs(np.diff(list(video.decode(video=0))[4].to_ndarray(format="gray").astype(int), axis=0)).mean()

    assert combing(clip) < combing(path) / 10


def test_an_errand_that_fails_crashes_or_hangs_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("REELSEEK_STALL_TIMEOUT_S", "1")
    good = Original(stat_file(str(write_video(tmp_path / "a.mp4"))), 3)
    (tmp_path / "text.mp4").write_text("x")
    os.mkfifo(tmp_path / "stuck.mp4")
    stuck = Original(File(str(tmp_path / "stuck.mp4"), 1, 0), 3)
    with Decoder() as decoder:
        for task, reason in (
            (partial(make_part, Original(stat_file(str(tmp_path / "text.mp4")), 3), 0), "not a video"),
            (partial(make_part, stuck, 0), "the decoder hung: no progress for 1 s"),
            (crash, r"the decoder crashed \(killed\)"),
        ):
            with pytest.raises(BadVideoError, match=reason):
                decoder.run(task)
        assert decoder.run(partial(read_stills, good, [1.25], Framing()))[0][0] == 1.2
