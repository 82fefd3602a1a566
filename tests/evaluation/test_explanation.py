from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image

import reelseek
from footage import scenes, write_hdf5
from probes import snapshot
from reelseek.evaluation.explanation_figure import read_thumbnails
from reelseek.method.settings import METHODS


def indexed(tmp_path, method, frames):
    index = reelseek.Index(tmp_path / "index")
    index.add(features=write_hdf5(tmp_path / "v.h5", {"v": scenes(0, frames), "w": scenes(1, 30)}), method=method)
    return index


def test_the_levels_of_every_window_average_to_the_stored_consensus(tmp_path, conforms):
    index, query = indexed(tmp_path, replace(METHODS["paper"], window=128), 400), scenes(0, 400)[250]
    explanation, (hit,) = index.explain(query, output=tmp_path / "why.png"), index.search(query, top_k=1)
    conforms(asdict(explanation), "explanation")
    assert (explanation.uri, explanation.score) == (hit.uri, hit.score)
    assert [(m.start_s, m.end_s) for m in explanation.moments] == [(m.start_s, m.end_s) for m in hit.moments]
    assert max(moment.score for moment in explanation.consensus) == pytest.approx(hit.score, abs=1e-5)
    assert [(w.start_s, w.end_s) for w in explanation.windows] == [(0, 100), (100, 200), (200, 300), (300, 400)]
    assert [time_s for w in explanation.windows for time_s in w.signal.times_s] == list(range(2, 400))
    for moment in explanation.consensus:
        levels = explanation.windows[int(moment.start_s // 100)].levels
        over = [level.after[np.searchsorted(level.edges_s, moment.start_s, "right") - 1] for level in levels]
        assert np.mean(over) == pytest.approx(moment.score, abs=1e-3)
    assert explanation.notes == ["no thumbnails: the index holds only this video's ready-made features"]
    assert Image.open(tmp_path / "why.png").width > 1000


@pytest.mark.parametrize(
    ("method", "frames", "first_level"),
    [
        (METHODS["mean-pool"], 1, "level 1"),
        (replace(METHODS["authors-activitynet"], max_frames=40, consensus=False), 90, "frames"),
    ],
)
def test_other_methods_are_drawn(tmp_path, method, frames, first_level):
    explanation = indexed(tmp_path, method, frames).explain(scenes(1, 30)[0], "v", output=tmp_path / "why.png")
    ((window,), first_frame) = explanation.windows, explanation.similarity.values[0]
    assert (explanation.video_id, window.levels[0].name, window.levels[0].edges_s[-1]) == ("v", first_level, frames)
    assert window.levels[0].before[0] == pytest.approx(first_frame, abs=1e-5)
    assert Image.open(tmp_path / "why.png").format == "PNG"


def test_thumbnails_are_drawn_until_the_video_goes_offline(index, videos, tmp_path):
    row = next(row for row in snapshot(index).videos.to_pylist() if row["video_id"] == "c")
    assert [time_s for time_s, _ in read_thumbnails(row, [0, 2, 99])] == pytest.approx([0, 2, 4.9])
    assert index.explain(r"$\nomath{$ 猫", "c.mp4", output=tmp_path / "with.png").notes == []
    (videos / "c.mp4").unlink()
    (note,) = index.explain("a cat", videos / "c.mp4", output=tmp_path / "without.png").notes
    assert note.startswith("no thumbnails: the video is offline")
    assert Image.open(tmp_path / "with.png").height > Image.open(tmp_path / "without.png").height


def test_what_cannot_be_explained_is_refused(planted, tmp_path):
    index, features = planted
    (tmp_path / "file").touch()
    for video, output, message in (
        ("nobody", None, "holds no video with the video_id, path or file name 'nobody'"),
        ("v000", tmp_path / "why.pdf", "must be a .png file"),
        (tmp_path / "v.png", tmp_path / "v.png", "would overwrite the input"),
        ("v000", tmp_path / "file" / "why.png", "cannot write"),
    ):
        with pytest.raises(reelseek.ReelseekError, match=message):
            index.explain("q0", video, query_features=features, output=output)
