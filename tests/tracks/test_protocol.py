"""A track that exists only here needs nothing but the protocol and its line of registration."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pytest

import reelseek
from footage import write_video
from probes import counts, snapshot
from reelseek.database.runs import Failure
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.framing import Framing
from reelseek.errors import BadVideoError
from reelseek.tracks import registry
from reelseek.tracks.search import Matches, TrackSearcher
from reelseek.tracks.track import Track

COLOURS = ("red", "green", "blue")


class MeanColour:
    batch_size, device = 4, "cpu"

    def framing(self):
        return Framing(8, 8, "squash")

    def load(self):
        return self

    def encode(self, pixels):
        return pixels.mean(axis=(1, 2)) / 255


@dataclass(frozen=True)
class ColourTrack(Track):
    """Finds the frame with the most of a colour. A file beside the video may scale its colours."""

    name: ClassVar[str] = "colour"
    tables: ClassVar[tuple[str, ...]] = ("colours",)
    fps: float

    @classmethod
    def configure(cls, stored, options):
        return cls(options.fps)

    def schemas(self):
        return {"colours": pa.schema([("time_s", pa.float64()), ("rgb", pa.list_(pa.float32(), 3))])}

    def encoder(self):
        return MeanColour()

    def input_stamp(self, path):
        return gain.read_text() if (gain := Path(path).with_suffix(".gain")).exists() else None

    def builder(self, files):
        def build(video):
            if (gain := self.input_stamp(video.path)) == "broken":
                raise BadVideoError("its gain is not a number")
            return {"colours": (video.times_s, video.vectors * float(gain or 1))}

        return build

    def searcher(self, stored):
        return ColourSearcher(stored.open_tables()["colours"].to_table().to_pylist(), self.fps)


@dataclass
class ColourSearcher(TrackSearcher):
    frames: list
    fps: float

    def search(self, queries, videos, candidates, options, executor):
        places, rows = candidates.find(np.array([frame["video_key"] for frame in self.frames]), options.top_k)
        pairs = []
        for query, text in enumerate(queries.texts or ()):
            for frame, row in zip(map(self.frames.__getitem__, places), rows, strict=True) if text in COLOURS else ():
                score = frame["rgb"][COLOURS.index(text)]
                pairs.append((query, row, score, [(frame["time_s"], frame["time_s"] + 1 / self.fps, score)]))
        return Matches.of(pairs, options.top_k)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(registry.TRACKS, "colour", ColourTrack)
    root = Path(__file__).parents[2]
    monkeypatch.setenv("PYTHONPATH", f"{root}:{root / 'tests'}", prepend=":")  # so that Ray's workers can import this


def colours(index):
    return {hit.video_id: hit.score for hit in index.search("red", in_tracks="colour")}


@pytest.mark.parametrize("ray", [None, "local"])
def test_it_is_added_fails_alone_and_is_dropped(index, videos, ray):
    picture, before = snapshot(index).root.tracks["picture"], index.search("red")
    (videos / "b.gain").write_text("broken")
    (videos / "c.gain").write_text("100")
    assert counts(index.reprocess(with_tracks="colour", dry_run=True)) == {"indexed": 3}
    report = index.reprocess(with_tracks="colour", ray=ray)
    assert counts(report) == {"indexed": 2, "failed": 1, "frames_encoded": 12}
    failure = Failure(str(videos / "b.mp4"), "colour: its gain is not a number", True)
    assert report.failures == index.status().failures == [failure]
    assert (index.status().tracks, list(colours(index))) == (["picture", "colour"], ["c", "a"])
    assert [hit.video_id for hit in index.search("red")] == ["c", "a", "b"]
    assert index.search("red", in_tracks="picture") == before
    assert counts(index.reprocess()) == {"unchanged": 3}

    (videos / "b.gain").write_text("1000")
    assert counts(index.reprocess()) == {"indexed": 1, "unchanged": 2, "frames_encoded": 4}
    assert (list(colours(index)), index.status().failed, index.verify().sound) == (["b", "c", "a"], 0, True)

    index.reprocess(without_tracks="colour")
    assert (snapshot(index).root.tracks, index.search("red")) == ({"picture": picture}, before)
    with pytest.raises(reelseek.UsageError, match="picture"):
        colours(index)


def test_a_video_is_decoded_once_for_both_tracks(tmp_path, videos, tiny_model, monkeypatch):
    def decode(self, request, original=Decoder.decode):
        decoded.append(Path(request.path).stem)
        return original(self, request)

    decoded, index = [], reelseek.Index(tmp_path / "index")
    monkeypatch.setattr(Decoder, "decode", decode)
    index.add(videos, model=tiny_model, with_tracks="all")
    assert (sorted(decoded), len(colours(index))) == (["a", "b", "c"], 3)
    decoded.clear()
    assert index.reprocess(fps=2).switched
    assert sorted(decoded) == ["a", "b", "c"]
    assert snapshot(index).tables["colours"].count_rows() == index.status().frames == 24


def test_it_follows_a_video_through_rebuilds_edits_damage_and_removal(index, videos):
    index.reprocess(with_tracks="colour")
    before, record = colours(index), snapshot(index).root.tracks["colour"]
    keys = sorted(snapshot(index).videos["video_key"].to_pylist())
    index.reprocess(method="mean-pool")
    assert snapshot(index).root.tracks["colour"] == record
    index.reprocess(fps=2)
    assert sorted(snapshot(index).videos["video_key"].to_pylist()) == keys
    index.reprocess(fps=1)
    assert colours(index) == before

    for file in index.path.glob("colours*.lance/data/*"):
        file.write_bytes(b"")
    assert [video.searchable for video in index.verify(repair=True).videos] == [True] * 3
    assert counts(index.reprocess()) == {"indexed": 3, "frames_encoded": 12} and colours(index) == before

    write_video(videos / "a.mp4", seconds=2, seed=9)
    index.remove("b")
    index.add(videos)
    assert snapshot(index).tables["colours"].count_rows() == 2 + 5


def test_a_release_that_lacks_the_track_says_to_upgrade(index, monkeypatch):
    index.reprocess(with_tracks="colour")
    monkeypatch.delitem(registry.TRACKS, "colour")
    with pytest.raises(reelseek.ReelseekError, match=r"the track 'colour'.*upgrade"):
        reelseek.Index(index.path).search("red")
    with pytest.raises(reelseek.UsageError, match="no track 'colour'; the tracks are picture"):
        index.reprocess(with_tracks="colour")


def test_its_rebuild_does_not_switch_to_an_unfinished_one_of_the_picture(index, videos, tmp_path):
    index.add(single := write_video(tmp_path / "single.mp4", seconds=2, seed=9))
    single.unlink()
    before = index.search("red")
    assert index.reprocess(fps=2, with_tracks="colour").switched is False
    assert index.reprocess().switched  # the colours, back to the index's rate
    status = index.status()
    assert (status.fps, "fps 2" in status.rebuilding, index.verify().sound) == (1, True, True)
    assert index.search("red", in_tracks="picture") == before
