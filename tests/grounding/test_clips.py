import json
import os

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from footage import write_video
from reelseek.decoding.decoder import Decoder
from reelseek.errors import BadVideoError
from reelseek.grounding.model.frames import read_clip
from reelseek.grounding.model.sampling import choose_frames


@pytest.fixture(scope="module")
def decoder():
    with Decoder() as decoder:
        yield decoder


def all_frames(path):
    with av.open(str(path)) as file:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])


@given(st.integers(2, 3_000_000), st.sampled_from([1, 23.976, 25, 60]), st.integers(32, 4000), st.integers(32, 4000))
def test_frames_are_torchs_and_fit_the_token_budget(total, rate, height, width):
    numbers, shape = choose_frames(total, rate, max(height, width // 8), max(width, height // 8))
    assert numbers == torch.linspace(0, total - 1, len(numbers)).round().long().tolist()
    assert len(numbers) // 2 * shape.height * shape.width // 1024 <= 8192


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.wmv", "wmv2")])
@pytest.mark.parametrize("window", [None, (4.0, 9.0)])
def test_the_chosen_frames_are_the_files_own(decoder, tmp_path, name, codec, window):
    path = write_video(tmp_path / name, seconds=12, rate=30, size=(96, 64), codec=codec, options={"g": "45"})
    start_s, end_s = window or (0, 12)
    numbers = torch.linspace(0, (end_s - start_s) * 30 - 1, int(end_s - start_s) * 2).round().long().numpy()
    clip = read_clip(decoder, str(path), window)
    assert clip.times_s == (numbers / 30).tolist()
    assert clip.duration_s == pytest.approx(end_s - start_s, abs=0.002)
    np.testing.assert_array_equal(clip.pixels, all_frames(path)[numbers + int(start_s * 30)])


def test_a_variable_rate_gives_true_times(decoder, tmp_path):
    times = [n / 20 for n in range(40)] + [2 + n for n in range(8)]
    clip = read_clip(decoder, str(write_video(tmp_path / "a.mkv", times=times)))
    assert set(np.round(clip.times_s, 3)) < set(times)
    assert (clip.times_s[0], clip.times_s[-1]) == (0, 9)


def test_files_from_cameras_are_upright_and_whole(decoder, shared):
    folder = shared / "data" / "formats"
    files = {each["file"]: each for each in json.loads((folder / "expected.json").read_text())["files"]}
    for name in ("iphone_portrait.MOV", "starts_at_10s.mp4", "vp9_no_duration.webm", "anamorphic.mpg"):
        stream, clip = files[name]["video_streams"][0], read_clip(decoder, str(folder / name))
        shown_s = stream["last_frame_time"] - stream["first_frame_time"]
        assert (clip.times_s[0], clip.times_s[-1]) == pytest.approx((0, shown_s), abs=0.05), name
        aspect = stream["display_width"] / stream["display_height"]
        assert clip.grid[2] / clip.grid[1] == pytest.approx(aspect, rel=0.1), name


def test_unusable_videos_are_refused_by_name(decoder, tmp_path):
    cut = write_video(tmp_path / "cut.mkv", seconds=20)
    os.truncate(cut, cut.stat().st_size // 2)
    still, strip = write_video(tmp_path / "1.mp4", seconds=0.1), write_video(tmp_path / "2.mp4", size=(1024, 4))
    for path, reason in {cut: "truncated", still: "at least 2 frames", strip: "1024x4, is beyond"}.items():
        with pytest.raises(BadVideoError, match=reason):
            read_clip(decoder, str(path))
