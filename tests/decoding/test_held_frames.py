"""Screen recordings and slideshows: a frame is on screen until the next one."""

import io
from bisect import bisect_right
from itertools import accumulate, pairwise

import av
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import reelseek
from counting import COLOURS, HEIGHT, WIDTH, number_in, numbers_in, write_slides
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.framing import Framing
from reelseek.decoding.ranges import read_stills
from reelseek.decoding.video import Video
from reelseek.errors import BadVideoError
from reelseek.export.transcoding import PART_S, make_part, write_clip
from reelseek.grounding.model.frames import read_clip
from reelseek.grounding.windows import MOST_PIECES, windows_for
from reelseek.sources.originals import Original
from reelseek.storage.files import stat_file

WHOLE = Framing(HEIGHT, WIDTH, "squash")
RECORDING_S = [0, 60, 70, 190, 200]
DAYS_S = 260_000
KINDS = {
    "plain.mp4": {"options": {"bf": "0", "g": "3"}},
    "reordered.mp4": {"options": {"g": "7"}},
    "reordered.mkv": {"options": {"g": "7"}},
    "a.webm": {"codec": "libvpx-vp9", "options": {"cpu-used": "8"}},
    "unskippable.mkv": {"codec": "ffv1"},
}


def quiet():
    pass


@pytest.fixture(scope="module")
def decoder():
    with Decoder() as decoder:
        yield decoder


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=10)
@given(
    steps=st.lists(st.sampled_from([1, 1, 4, 10, 25, 596]), min_size=1, max_size=70),
    fps=st.sampled_from([0.1, 1, 2]),
    share=st.floats(0, 1),
)
@example(steps=[4, 596], fps=1, share=0.5)
def test_samples_stills_and_clips_show_what_is_on_screen(tmp_path_factory, name, steps, fps, share):
    tenths = list(accumulate(steps, initial=0))
    times_s, duration_s = [tenth / 10 for tenth in tenths], tenths[-1] / 10 + 0.1
    path = str(write_slides(tmp_path_factory.mktemp("slides") / name, times_s, **KINDS[name]))
    slots = [-1, *(tenth // round(10 / fps) for tenth in tenths)]
    wanted = [(times_s[n], n) for n, step in enumerate([*steps, 1]) if slots[n + 1] > slots[n] or step > 10 / fps]
    video, at_s, pictures, ends_s = Video(path), round(share * times_s[-1], 1), [], []
    for start_s, end_s in pairwise([0, at_s, np.inf]):
        pictures += [(time_s, number_in(pixels)) for time_s, pixels in video.pictures(fps, WHOLE, start_s, end_s)]
        ends_s.append(video.duration_s)
    assert pictures == wanted and max(ends_s) == pytest.approx(duration_s)
    original, shown = Original(stat_file(path), duration_s), bisect_right(times_s, at_s) - 1
    assert number_in(read_stills(original, [at_s], WHOLE, quiet)[0][1]) == shown
    write_clip(original, at_s, at_s + 2.95, clip := f"{path}.mp4", quiet)
    assert numbers_in(clip) == list(range(shown, bisect_right(times_s, at_s + 2.95)))


@pytest.mark.parametrize("name", ["plain.mp4", "reordered.mkv", "unskippable.mkv"])
def test_a_long_last_frame_is_sampled(tmp_path, name):
    video = Video(str(write_slides(tmp_path / name, [0, 0.1, 0.2], last_s=30, **KINDS[name])))
    assert [(t, number_in(pixels)) for t, pixels in video.pictures(1, WHOLE)] == [(0, 0), (0.2, 2)]
    assert (video.duration_s, video.damage) == (30.2, None)


@pytest.mark.parametrize(("times_s", "fps"), [(RECORDING_S, 1), (RECORDING_S, 0.1), ([0, 0.4, 60, 61, 62, 90], 1)])
def test_each_picture_is_reported_and_clipped_for_the_time_that_it_is_on_screen(tmp_path, tiny_model, times_s, fps):
    path = write_slides(tmp_path / "a.mp4", times_s, pictures=COLOURS)
    (index := reelseek.Index(tmp_path / "index")).add(path, model=tiny_model, fps=fps)
    for picture, span in zip(COLOURS, pairwise(times_s), strict=False):
        picture.save(image := tmp_path / "query.png")
        (hit,) = index.search(image=image)
        assert (hit.moments[0].start_s, hit.moments[0].end_s) == span
        with av.open(index.export_clips([hit], tmp_path / "clips")[0].path) as clip:
            (only,) = clip.decode(video=0)
            assert clip.duration / av.time_base == pytest.approx(span[1] - span[0])
            assert np.abs(only.to_ndarray(format="rgb24").astype(int) - picture).mean() < 4


@pytest.mark.parametrize("name", ["plain.mp4", "reordered.mp4", "unskippable.mkv"])
@pytest.mark.parametrize("window", [None, (50.0, 80.0), (100.0, 120.0)])
def test_grounding_sees_each_picture_for_as_long_as_it_stays(decoder, tmp_path, name, window):
    clip = read_clip(decoder, str(write_slides(tmp_path / name, RECORDING_S, **KINDS[name])), window)
    start_s, end_s = window or (0, 200.1)
    assert clip.duration_s == pytest.approx(end_s - start_s)
    assert np.diff([0, *clip.times_s, clip.duration_s]).max() < 0.7
    assert list(map(number_in, clip.pixels)) == [bisect_right(RECORDING_S, start_s + t) - 1 for t in clip.times_s]


def test_a_jump_of_days_gives_right_clips_and_parts_or_a_plain_message(tmp_path):
    path = write_slides(tmp_path / "a.mkv", [0, 1, 2, DAYS_S, DAYS_S + 1], sound=True)
    original, clip = Original(stat_file(str(path)), DAYS_S + 1.1), str(tmp_path / "clip.mp4")
    with pytest.raises(BadVideoError, match=r"^the stretch lasts 72\.2 hours by .* 6 hours at most$"):
        write_clip(original, 1, DAYS_S + 1, clip, quiet)
    for start_s, numbers in ((0, [0, 1, 2]), (DAYS_S / 2, [2]), (DAYS_S - PART_S, [2]), (DAYS_S, [3, 4])):
        write_clip(original, start_s, start_s + PART_S, clip, quiet)
        assert (
            numbers_in(clip) == numbers_in(io.BytesIO(make_part(original, round(start_s / PART_S), quiet))) == numbers
        )
    windows = windows_for([(2, DAYS_S)], original.duration_s)
    assert len(windows) == MOST_PIECES and windows[0][0] == 0 and windows[-1][1] >= DAYS_S


def test_one_picture_can_fill_the_longest_clip(tmp_path):
    original = Original(stat_file(str(write_slides(tmp_path / "a.mkv", [0, DAYS_S]))), DAYS_S + 0.1)
    write_clip(original, 0, 6 * 3600, clip := str(tmp_path / "clip.mp4"), quiet)
    with av.open(clip) as written:
        assert (numbers_in(clip), written.duration / av.time_base) == ([0], 6 * 3600)
