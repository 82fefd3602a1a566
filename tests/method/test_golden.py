import json

import h5py
import numpy as np
import pytest

import reelseek
from reelseek.arrays import rescale
from reelseek.method.moments import fold_video
from reelseek.method.scores import score_videos
from reelseek.method.settings import METHODS

CHARADES_SUM_R = {
    "mean-pool": 66.6,
    "frame-max": 71.9,
    "paper": 64.8,
    "authors-activitynet": 75.0,
    "authors-charades": 73.8,
    "authors-tvr": 73.9,
}


@pytest.mark.parametrize("name", ["paper", "authors-activitynet", "authors-charades", "authors-tvr"])
def test_cuts_and_scores_match_the_golden_values(shared, tmp_path, name):
    golden, method = shared / "golden" / "method", METHODS[name]
    expected = json.loads((golden / "expected.json").read_text())["expected"][name]
    with h5py.File(golden / "videos.h5") as videos, h5py.File(golden / "queries.h5") as stored:
        queries = rescale(np.stack([stored[f"q{n}"][:] for n in range(8)]).astype(float))
        for video, wanted in expected.items():
            (folded,) = fold_video(videos[video][:], method)
            assert [level[1:-1].tolist() for level in folded.graph.levels[method.frame_level :]] == wanted["cuts"]
            scores = score_videos(queries @ folded.vectors.T, np.array([0, len(folded.vectors)]), method.top)
            np.testing.assert_allclose(scores[:, 0], wanted["scores"], atol=1e-5)

    index = reelseek.Index(tmp_path)
    index.add(features=golden / "videos.h5", method=name)
    for record in index.retrieve(golden / "queries.h5", top_k=100).to_pylist():
        wanted = {video: values["scores"][int(record["query_id"][1])] for video, values in expected.items()}
        assert {h["video_id"]: h["score"] for h in record["results"] if h["video_id"] in wanted} == pytest.approx(
            wanted, abs=1e-5
        )


@pytest.mark.parametrize("name", CHARADES_SUM_R)
def test_charades_figures_are_reproduced(shared, tmp_path, name):
    data, index = shared / "data" / "charades", reelseek.Index(tmp_path)
    index.add(features=data / "videos.h5", method=name)
    table = index.retrieve(data / "queries.h5", top_k=100)
    found = zip(table["query_id"].to_pylist(), table["results"], strict=True)
    ranked = {query_id: hits.values.field("video_id").to_pylist() for query_id, hits in found}
    labels = [json.loads(line) for line in (data / "queries.jsonl").read_text().splitlines()]
    recalls = [np.mean([q["video_ids"][0] in ranked[q["query_id"]][:k] for q in labels]) for k in (1, 5, 10, 100)]
    assert 100 * sum(recalls) == pytest.approx(CHARADES_SUM_R[name], abs=0.1)
