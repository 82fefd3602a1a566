import json
import os
import signal

import pytest

from probes import finish, start


@pytest.fixture(autouse=True)
def _cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_a_killed_actors_requests_are_redone_and_none_twice(cluster, release, videos, s3, prefix, tmp_path):
    (videos / "b.mp4").rename(videos / "gate.mp4")
    videos = s3.upload(videos, f"{prefix}/videos")
    asked = [(f"{videos}/{name}.mp4", query) for query in ("cat", "unicorn") for name in ("a", "gate", "c", "absent")]
    lines = (json.dumps({"request_id": n, "video_path": path, "query": query}) for n, (path, query) in enumerate(asked))
    (requests := tmp_path / "requests.jsonl").write_text("\n".join(lines))
    job = start(
        "ground", "--model", release, "--input", requests, "--output-dir", tmp_path / "out", "--ray", cluster.address
    )
    os.kill(cluster.wait_at_gate(), signal.SIGKILL)
    cluster.open_gate()
    report = finish(job, code=3)
    assert (report["grounded"], [failure["request_id"] for failure in report["failures"]]) == (6, ["3", "7"])
    rows = [json.loads(line) for line in (tmp_path / "out" / "predictions.jsonl").read_text().splitlines()]
    assert [(row["request_id"], row["selected_intervals"]) for row in rows] == list(
        enumerate([[[1, 2.5]]] * 3 + [[]] * 5)
    )
    assert len(set(cluster.visitors("gate.mp4"))) == 2


def test_retrieval_and_grounding_share_the_cluster(cluster, release, index):
    ours, theirs = (index.retrieve(["dog", "unicorn"], ground=release, ray=ray) for ray in (cluster.address, None))
    for record, expected in zip(ours["results"].to_pylist(), theirs["results"].to_pylist(), strict=True):
        assert {hit["uri"]: (hit["grounding"], hit["confidence"]) for hit in record} == {
            hit["uri"]: (hit["grounding"], pytest.approx(hit["confidence"], abs=0.01)) for hit in expected
        }
    assert [hit["grounding"] for hit in ours["results"][0].as_py()] == ["grounded"] * 3
