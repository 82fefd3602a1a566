import json
import subprocess
import sys
from datetime import datetime
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from footage import write_video
from reelseek.decoding.framing import Framing
from reelseek.decoding.sparse_decode import SparseDecode
from reelseek.decoding.video import Video
from reelseek.errors import BadVideoError

WHOLE = Framing(48, 64, "squash")
FASTSTART = {"container_options": {"movflags": "faststart"}}
ENCODINGS = {
    "closed.mp4": ("libx264", {"g": "12", "bf": "3"}),
    "open.mp4": ("libx264", {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0"}),
    "refresh.mkv": ("libx264", {"x264-params": "keyint=12:intra-refresh=1"}),
    "broadcast.ts": ("libx264", {"g": "17"}),
    "hevc.mp4": ("libx265", {"x265-params": "keyint=15:log-level=none"}),
    "layers.mp4": ("libx265", {"x265-params": "keyint=30:temporal-layers=3:log-level=none"}),
    "vp9.webm": ("libvpx-vp9", {"g": "20", "cpu-used": "8"}),
    "mpeg2.mpg": ("mpeg2video", {"g": "12", "bf": "2"}),
    "mpeg4.avi": ("mpeg4", {"g": "12", "bf": "2"}),
    "h264.avi": ("libx264", {"g": "12", "bf": "2"}),
    "bare.h264": ("libx264", {"g": "12"}),
}


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    """Per file: its path, and every frame as a plain decoding loop gives them."""
    folder, files = tmp_path_factory.mktemp("encoded"), {}
    for name, (codec, options) in ENCODINGS.items():
        path = write_video(folder / name, seconds=8, rate=25, codec=codec, options=options)
        with av.open(path) as file:
            files[name] = str(path), [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    return files


@pytest.mark.parametrize("name", ENCODINGS)
@given(
    st.sampled_from([0.3, 1, 2.5, 7, 25, 60]), st.sampled_from([0, 0.5, 3, 4.41, 7.9]), st.sampled_from([1, 3, np.inf])
)
def test_any_range_gives_the_frames_of_a_plain_loop(encoded, name, fps, start_s, length_s):
    path, frames = encoded[name]
    slots = [int(Fraction(n, 25) * Fraction(str(fps))) for n in range(len(frames))]
    wanted = [n for n in range(len(frames)) if n == 0 or slots[n] > slots[n - 1]]
    wanted = [n for n in wanted if start_s <= n / 25 < start_s + length_s]
    pictures = list(Video(path).pictures(fps, WHOLE, start_s, start_s + length_s))
    assert [time_s for time_s, _ in pictures] == pytest.approx([n / 25 for n in wanted], abs=1e-3)
    for (_, picture), n in zip(pictures, wanted, strict=True):
        np.testing.assert_array_equal(picture, frames[n])


@pytest.mark.parametrize("name", ENCODINGS)
def test_sound_files_have_their_length_and_no_damage(encoded, name):
    video = Video(encoded[name][0], threads=2)
    assert len(list(video.pictures(1, WHOLE))) == 8
    assert (video.duration_s, video.damage) == (pytest.approx(8, abs=0.05), None)


def test_unwanted_frames_are_not_decoded(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", seconds=20, rate=25, options={"g": "25", "sc_threshold": "0"})
    decode, packets = SparseDecode._decode, []
    monkeypatch.setattr(SparseDecode, "_decode", lambda self, p, **how: packets.append(p) or decode(self, p, **how))
    assert len(list(Video(str(path)).pictures(1, WHOLE))) == 20
    assert sum(packet is not None for packet in packets) == 20


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_times_are_true_when_the_rate_varies(tmp_path, name):
    path = write_video(tmp_path / name, times=[5, 5.1, 5.2, 6.7, 6.8, 7.05, 30, 30.5])
    assert [time_s for time_s, _ in Video(str(path)).pictures(1, WHOLE)] == [0, 0.2, 1.7, 2.05, 25]


def test_recordings_joined_end_to_end_run_on_one_clock(tmp_path):
    parts = [write_video(tmp_path / f"{seed}.ts", seconds=6, seed=seed).read_bytes() for seed in (0, 1)]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    video = Video(str(joined))
    assert [round(time_s) for time_s, _ in video.pictures(1, WHOLE)] == list(range(12))
    assert (video.duration_s, video.damage) == (pytest.approx(12, abs=0.11), None)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_pictures_come_out_upright(tmp_path, degrees, mirror):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:24, :16] = 255
    with av.open(tmp_path / "a.mp4", "w") as output:
        stream = output.add_stream("libx264", 1)
        stream.width, stream.height = 64, 48
        stream.set_display_rotation(degrees, hflip=mirror)
        output.mux([*stream.encode(av.VideoFrame.from_ndarray(stored, format="rgb24")), *stream.encode()])
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirror else 1]
    video = Video(str(tmp_path / "a.mp4"))
    ((_, picture),) = video.pictures(1, Framing(*shown.shape[:2]))
    assert (video.height, video.width) == shown.shape[:2]
    assert np.abs(picture.astype(int) - shown).mean() < 3


@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)], ids=["PQ", "HLG"])
def test_hdr_white_is_bright_and_highlights_do_not_clip(tmp_path, transfer, white):
    planes = np.full((3, 48, 64), 512, np.uint16)
    planes[0] = np.repeat([64, 64 + 876 * white, 64 + 876 * (white + 0.1), 940], 16)
    with av.open(tmp_path / "a.mkv", "w") as output:
        stream = output.add_stream("ffv1", 1)
        stream.width, stream.height, stream.pix_fmt, stream.color_trc = 64, 48, "yuv444p10le", transfer
        frame = av.VideoFrame(64, 48, "yuv444p10le")
        frame.color_trc = transfer
        for plane, values in zip(frame.planes, planes, strict=True):
            plane.update(np.pad(values, [(0, 0), (0, plane.line_size // 2 - 64)]).tobytes())
        output.mux([*stream.encode(frame), *stream.encode()])
    ((_, picture),) = Video(str(tmp_path / "a.mkv")).pictures(1, WHOLE)
    black, paper, highlight, peak = picture[24, 8::16, 1]
    assert black < 3 and 215 < paper < highlight < peak


@pytest.mark.parametrize("mode", ["shortest", "squash", "longest"])
@pytest.mark.parametrize("size", [(64, 48), (36, 60), (16, 12)])
def test_framing_is_open_clips(tmp_path, mode, size):
    import open_clip

    path = write_video(tmp_path / "a.mp4", seconds=0.1, size=size)
    with av.open(path) as file:
        image = next(file.decode(video=0)).to_image()
    theirs = open_clip.image_transform(32, False, mean=(0, 0, 0), std=(1, 1, 1), resize_mode=mode)(image)
    ((_, ours),) = Video(str(path)).pictures(1, Framing(32, 32, mode))
    assert np.abs(ours - 255 * theirs.permute(1, 2, 0).numpy()).mean() < 0.5


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv", "a.wmv"])
def test_a_truncated_file_keeps_its_beginning(tmp_path, name):
    path = write_video(tmp_path / name, 20, options={"g": "10", "bf": "0"}, **FASTSTART if name == "a.mp4" else {})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = Video(str(path))
    assert 6 <= len(list(video.pictures(1, WHOLE))) <= 12
    assert video.damage.startswith("truncated")


@pytest.mark.parametrize("filling", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"])
@pytest.mark.parametrize("share", [0.05, 0.45])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_frames_after_damage_keep_their_times(tmp_path, name, share, filling):
    codec = "mpeg4" if name == "a.avi" else "libx264"
    path = write_video(tmp_path / name, 30, size=(160, 120), codec=codec, options={"g": "25", "qmin": "8", "qmax": "8"})
    sound = dict(Video(str(path)).pictures(1, WHOLE))
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 3 // 10)
        file.write(filling(int(path.stat().st_size * share)))
    video = Video(str(path))
    pictures = dict(video.pictures(1, WHOLE))
    assert video.damage.startswith("damaged near") and video.duration_s == pytest.approx(30)
    for time_s in (0, 5, 28, 29):
        np.testing.assert_array_equal(pictures[time_s], sound[time_s])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"minutes of the meeting\n" * 50, "not a video"),
        (b"ffconcat version 1.0\nfile b.mp4\n", "not a video"),
    ],
)
def test_what_is_no_video_says_so(tmp_path, content, reason):
    write_video(tmp_path / "b.mp4")
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(BadVideoError, match=reason):
        Video(str(tmp_path / "a.mp4"))


def test_memory_does_not_grow_with_length(tmp_path):
    script = (
        "import sys, tracemalloc; from reelseek.decoding.video import *; tracemalloc.start()\n"
        "for _ in Video(sys.argv[1]).pictures(1, Framing()): pass\n"
        "print(tracemalloc.get_traced_memory()[1])"
    )
    files = [
        write_video(tmp_path / f"{n}.mp4", seconds=n, options={"g": "100000", "preset": "ultrafast"}) for n in (60, 600)
    ]
    short, long = (int(subprocess.check_output([sys.executable, "-c", script, file])) for file in files)
    assert long < short + 200_000  # one picture is 150 kB


def test_everyday_formats_have_their_size_and_length(shared):
    folder = shared / "data" / "formats"
    for file in json.loads((folder / "expected.json").read_text())["files"]:
        if not file["has_video"]:
            with pytest.raises(BadVideoError, match="audio only"):
                Video(str(folder / file["file"]))
            continue
        video, stream = Video(str(folder / file["file"])), file["video_streams"][-1]
        times_s = [time_s for time_s, _ in video.pictures(0.5, Framing())]
        length_s = stream["duration"] or stream["last_frame_time"] - stream["first_frame_time"]
        assert video.duration_s == pytest.approx(length_s, abs=max(0.08, stream["min_frame_gap"] or 0)), file["file"]
        assert (video.width, video.height, video.damage) == (stream["display_width"], stream["display_height"], None)
        assert times_s[0] == 0 and np.diff(times_s) == pytest.approx(2, abs=0.2)
    assert Video(str(folder / "iphone_portrait.MOV")).recorded_at == datetime(2013, 11, 29, 12, 19, 9)


def test_pixels_come_out_square(tmp_path):
    stored = Image.new("RGB", (32, 32))
    stored.paste("white", (12, 8, 20, 24))  # a square, once its pixels are twice as wide as high
    with av.open(tmp_path / "a.mp4", "w") as output:
        stream = output.add_stream("libx264", 1)
        stream.width, stream.height, stream.codec_context.sample_aspect_ratio = 32, 32, Fraction(2)
        output.mux([*stream.encode(av.VideoFrame.from_image(stored)), *stream.encode()])
    ((_, picture),) = Video(str(tmp_path / "a.mp4")).pictures(1, Framing(32, 32))
    white = picture[..., 0] > 128
    assert white.any(axis=0).sum() == white.any(axis=1).sum() == 16


def test_a_gpu_that_cannot_decode_leaves_it_to_the_cpu(tmp_path):
    path = str(write_video(tmp_path / "a.mp4", seconds=2, rate=2, size=(1280, 720), options={"preset": "ultrafast"}))
    video = Video(path, gpu=99)
    assert [time_s for time_s, _ in video.pictures(1, Framing())] == [0, 1]
    assert (video.used_gpu, video.damage) == (False, None)
