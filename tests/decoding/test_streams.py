from fractions import Fraction

import av
import numpy as np
import pytest

from counting import RATE, SAMPLES, pitch
from reelseek.decoding.framing import Framing
from reelseek.decoding.video import Video
from reelseek.export.transcoding import write_clip
from reelseek.sources.originals import Original
from reelseek.storage.files import stat_file
from reelseek.web.decoder_tasks import probe


def write_tracks(path, pictures, sounds=(), codec="mpeg2video", sound="pcm_s16le"):
    """Pictures are given as width and frame count; mono sounds as loudness, language and frame count."""
    with av.open(str(path), "w") as output:
        videos = [output.add_stream(codec, RATE, width=width, height=width * 3 // 4) for width, _ in pictures]
        audios = [output.add_stream(sound, SAMPLES, layout="mono") for _ in sounds]
        for stream, (_, language, _) in zip(audios, sounds, strict=True):
            stream.metadata["language"] = language
        for number in range(max(count for _, count in pictures)):
            for stream, (_, count) in zip(videos, pictures, strict=True):
                if number < count:
                    frame = av.VideoFrame.from_ndarray(np.full((48, 64), number, np.uint8), "gray")
                    frame.pts, frame.time_base = number, Fraction(1, RATE)
                    output.mux(stream.encode(frame))
            places = np.arange(number * SAMPLES // RATE, (number + 1) * SAMPLES // RATE)
            for track, (stream, (loudness, _, count)) in enumerate(zip(audios, sounds, strict=True)):
                if number < count:
                    wave = loudness * np.sin(2 * np.pi * pitch(track) * places / SAMPLES)
                    block = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
                    block.sample_rate, block.pts, block.time_base = SAMPLES, int(places[0]), Fraction(1, SAMPLES)
                    output.mux(stream.encode(block))
        for stream in output.streams:
            output.mux(stream.encode())
    return str(path)


def clip_sound(path):
    """Left and right, for the second from 2.5 s."""
    write_clip(Original(stat_file(path), 4), 2.5, 3.5, clip := f"{path}.mp4", lambda: None)
    with av.open(clip) as written:
        return np.hstack([frame.to_ndarray() for frame in written.decode(audio=0)])


def tones_in(wave):
    """The tracks that can be heard in it."""
    spectrum = np.abs(np.fft.rfft(wave[: SAMPLES // 2])) / (SAMPLES // 4)
    return [track for track in range(8) if spectrum[pitch(track) // 2] > 0.05]


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.avi", "a.ts"])
@pytest.mark.parametrize("pictures", [[(64, 58), (256, 1)], [(256, 1), (64, 58)], [(256, 3), (32, 58), (64, 58)]])
def test_the_moving_track_is_chosen_over_a_larger_still(tmp_path, name, pictures):
    video = Video(write_tracks(tmp_path / name, pictures, codec="mpeg4"))
    assert (video.width, len(list(video.pictures(RATE, Framing(8, 8))))) == (64, 58)
    assert (video.duration_s, video.damage) == (pytest.approx(58 / RATE), None)


@pytest.mark.parametrize("name", ["a.mxf", "a.mov"])
@pytest.mark.parametrize(
    ("loud", "left", "right"), [([1], [], [1]), ([0, 1], [0], [1]), ([6], [6], [6]), ([0, 2, 3], [0, 2, 3], [2, 3])]
)
def test_a_clip_has_the_sound_of_every_channel(tmp_path, name, loud, left, right):
    sounds = [(0.25 * (track in loud), "eng", 100) for track in range(8)]
    assert list(map(tones_in, clip_sound(write_tracks(tmp_path / name, [(64, 100)], sounds)))) == [left, right]


def test_a_loud_mix_does_not_clip_and_a_short_channel_does_not_end_it(tmp_path):
    sound = clip_sound(write_tracks(tmp_path / "a.mov", [(64, 100)], [(0.9, "eng", 5), *[(0.9, "eng", 100)] * 3]))
    assert np.abs(sound).max() < 1.2  # the sum reaches 2.2, and AAC overshoots a little
    assert {1, 2, 3} <= set(tones_in(sound[1, SAMPLES // 2 :]))


@pytest.mark.parametrize(("name", "language", "mixed"), [("a.mov", "fra", 0), ("a.mov", "und", 1), ("a.mkv", "und", 0)])
def test_languages_are_not_mixed_and_channels_are_not_left_to_the_browser(tmp_path, name, language, mixed):
    path = write_tracks(tmp_path / name, [(64, 100)], [(0.3, "und", 100), (0.3, language, 100)], "libx264", "aac")
    assert list(map(tones_in, clip_sound(path))) == [[0], [1] if mixed else [0]]
    assert probe(Original(stat_file(path), 4), lambda: None) == (not mixed, True)
