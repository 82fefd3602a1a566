import json
from dataclasses import asdict

import numpy as np
import pytest

import reelseek
from footage import scenes, write_hdf5
from reelseek.evaluation import refolding
from reelseek.evaluation.span_rules import best_window, largest_run
from reelseek.method import graph
from reelseek.method.ablations import ablations
from reelseek.method.settings import METHODS

SUM_R = {"mean-pool": 66.6, "frame-max": 71.9, "authors-activitynet": 75.0}  # tests/method has all six
SPANS = {  # R@1 at IoU 0.5, and mIoU
    "the paper's best interval": (18.3, 23.3),
    "best 8-second window": (37.7, 34.1),
    "largest-sum run above the mean": (33.5, 35.6),
    "largest-sum run above mean + 0.3 std": (32.8, 32.9),
}


@pytest.fixture
def noisy(tmp_path, write_labels):
    """Videos in half precision, of which the last is a copy of the first, and queries that faintly resemble them."""
    videos = {f"v{n:02d}": scenes(n, 20 + 3 * n).astype(np.float16) for n in range(20)}
    videos["twin"] = videos["v00"]
    random = np.random.default_rng(0)
    queries = {f"{name}-{at}": frames[at] + random.normal(size=16) for name, frames in videos.items() for at in (2, 15)}
    labels = [{"query_id": name, "video_id": name.split("-")[0], "gt_intervals": [[0, 9]]} for name in queries]
    return write_hdf5(tmp_path / "v.h5", videos), write_labels(labels), write_hdf5(tmp_path / "q.h5", queries)


def test_rows_equal_evaluations_of_indexes_with_their_methods(noisy, tmp_path, conforms, monkeypatch):
    videos, labels, features = noisy
    monkeypatch.setattr(refolding, "FRAMES_AT_ONCE", 200)
    (mine := tmp_path / "mine.json").write_text(json.dumps({"base": "paper", "beta": 0.2}))
    index, base = reelseek.Index(tmp_path / "index"), METHODS["authors-activitynet"]
    index.add(features=videos, method=base)
    table = index.ablate(labels, query_features=features, methods=[mine, "frame-max"])
    conforms(asdict(table), "ablation")
    assert [row.name for row in table.rows] == ["authors-activitynet", *ablations(base), str(mine)]
    assert table.span_rows[0].metrics.items() <= index.evaluate(labels, query_features=features).metrics.items()
    assert table.rows[0].difference_95["SumR"] == [0, 0]
    assert len({row.metrics["SumR"] for row in table.rows}) > 3
    for row in (table.rows[0], table.rows[3], table.rows[-1]):
        index.reprocess(method=row.method)
        assert row.metrics.items() <= index.evaluate(labels, query_features=features).metrics.items()
        assert row.difference["SumR"] == pytest.approx(row.metrics["SumR"] - table.rows[0].metrics["SumR"])
        assert row.difference_95["SumR"][0] <= row.difference["SumR"] <= row.difference_95["SumR"][1]


def test_a_video_too_long_for_a_method_is_named_and_never_ranks(noisy, tmp_path, monkeypatch):
    videos, labels, features = noisy
    index = reelseek.Index(tmp_path / "index")
    index.add(features=videos, method="frame-max")
    monkeypatch.setattr(graph, "MAX_NODES", 60)
    base, *_, limited = index.ablate(labels, query_features=features, methods={"mine": "authors-tvr"}).rows
    assert (base.failed_videos, base.metrics["R@100"], limited.name) == ([], 100, "mine")
    assert f"{videos}#v19" in limited.failed_videos
    assert limited.metrics["R@100"] == pytest.approx(100 * (1 - len(limited.failed_videos) / 21))


def test_span_rules_count_seconds_and_take_short_or_still_videos():
    similarities, edges_s = np.zeros(40), np.arange(41) / 2
    similarities[10:26] = 1
    assert best_window(similarities, edges_s) == largest_run(similarities, edges_s, 0.3) == (5, 13, 1)
    assert best_window(np.ones(3), np.arange(4.0)) == largest_run(np.ones(3), np.arange(4.0), 0) == (0, 3, 1)


def test_charades_baselines_are_reproduced(charades):
    index, labels, features = charades
    table = index.ablate(labels, query_features=features, base="mean-pool", methods=["authors-activitynet"])
    found = {row.name: row.metrics["SumR"] for row in table.rows if row.name in SUM_R}
    assert found == pytest.approx(SUM_R, abs=0.1)
    spans = {row.name: (row.metrics["R@1,IoU=0.5"], row.metrics["mIoU"]) for row in table.span_rows[1:]}
    assert spans == {name: pytest.approx(figures, abs=0.1) for name, figures in SPANS.items()}
