import shutil

import numpy as np
import pytest

import reelseek
from footage import write_hdf5
from reelseek.grounding.intervals import iou


def searched_span(index, query, video):
    (hit,) = index.search(query, where=f"video_id = '{video}'")
    return hit.moments[0].start_s, hit.moments[0].end_s


def test_planted_ranks_and_spans_give_the_metrics(planted, write_labels, conforms):
    index, features = planted
    truth = [("v000", [[40, 50], [10, 20]]), ("v004", [[0, 5]]), ("v010", [[10, 20]]), ("v110", [[10, 20]])]
    truth += [("gone", [[10, 20]]), ("v001", [])]
    labels = [{"query_id": f"q{n}", "video_id": video, "gt_intervals": at} for n, (video, at) in enumerate(truth)]
    result = index.evaluate(write_labels(labels), query_features=features)
    conforms(record := result.record(), "retrieval-evaluation")

    assert [query.rank for query in result.per_query] == [1, 5, 11, None, None, 2]
    best = [iou(searched_span(index, np.eye(64)[0], video), (10, 20)) for video in ("v000", "v010", "v110")]
    assert min(best) > 0.7
    assert [query.iou for query in result.per_query] == pytest.approx([best[0], 0, *best[1:], 0, None], abs=1e-3)
    expected = {"R@1": 100 / 6, "R@5": 50, "R@10": 50, "R@100": 400 / 6, "SumR": 1100 / 6, "R@1,IoU=0.7": 60}
    expected |= {"mIoU": 20 * sum(best), "corpus R@10,IoU=0.5": 20, "corpus R@100,IoU=0.5": 40}
    assert {name: record[name] for name in expected} == pytest.approx(expected, abs=0.01)
    assert (result.missing_videos, result.queries, result.queries_with_intervals) == (["gone"], 6, 5)
    split = result.by_length
    assert (split.split_s, split.short.queries, split.long.queries, split.long.metrics["SumR"]) == (30, 4, 1, 400)
    assert index.evaluate(write_labels(labels), query_features=features, split_s=60).by_length.long.queries == 0


def test_intervals_resample_whole_videos(planted, write_labels):
    index, features = planted
    labels = [{"query_id": f"q{n}", "video_ids": ["v119", "v000"] if n < 5 else ["v050"]} for n in range(10)]
    result = index.evaluate(write_labels(labels), query_features=features)
    assert (result.metrics["R@1"], result.intervals_95["R@1"]) == (50, [0, 100])
    assert "mIoU" not in result.metrics


def test_a_repeated_video_id_is_named_and_a_path_picks_one(index, videos, write_labels):
    (videos / "it's").mkdir()
    shutil.copy(videos / "b.mp4", videos / "it's" / "a.mp4")
    index.add(videos)
    ranked = [hit.uri for hit in index.search("a dog")]
    first, second = (ranked.index(str(videos / name)) + 1 for name in ("a.mp4", "it's/a.mp4"))
    names = ["a", str(videos / "a.mp4"), str(videos / "it's" / "a.mp4")]
    result = index.evaluate(write_labels([{"query": "a dog", "video_id": name} for name in names]))
    assert [query.rank for query in result.per_query] == [min(first, second), first, second]
    assert (result.ambiguous_videos, result.missing_videos) == (["a"], [])
    assert index.explain("a dog", names[2]).uri == names[2]
    with pytest.raises(reelseek.UsageError, match="2 videos are named 'a'"):
        index.explain("a dog", "a")


def test_only_the_labelled_videos_compete_if_asked(planted, write_labels):
    index, features = planted
    labels = write_labels([{"query_id": f"q{n}", "video_id": v} for n, v in enumerate(["v110", "v030", "gone"])])
    result = index.evaluate(labels, query_features=features, labelled_only=True)
    assert (result.videos, [query.rank for query in result.per_query]) == (2, [2, 1, None])
    assert index.ablate(labels, query_features=features, labelled_only=True).rows[0].metrics == result.metrics
    with pytest.raises(reelseek.ReelseekError, match="none of the labelled videos, such as 'gone'"):
        index.evaluate(write_labels([{"query": "x", "video_id": "gone"}]), labelled_only=True)


def test_what_cannot_be_evaluated_is_refused(planted, write_labels, tmp_path):
    index, features = planted
    labels = write_labels([{"query_id": "q0", "video_id": "v000"}])
    for options, message in (
        ({}, "query 'q0' has no text"),
        ({"query_features": labels}, "must be an HDF5 file"),
        ({"query_features": write_hdf5(tmp_path / "a.h5", {"other": np.ones(64)})}, "no vector for 1 of the 1 queries"),
        ({"query_features": write_hdf5(tmp_path / "b.h5", {"q0": np.ones(8)})}, "8 wide, but the index's are 64"),
        ({"query_features": features, "ground": tmp_path}, "grounding needs the queries' text"),
        ({"query_features": features, "split_s": float("nan")}, "seconds above 0"),
    ):
        with pytest.raises(reelseek.ReelseekError, match=message):
            index.evaluate(labels, **options)


def test_charades_sum_r_is_reproduced(charades):
    index, labels, features = charades
    result = index.evaluate(labels, query_features=features)
    low, high = result.intervals_95["SumR"]
    assert result.metrics["SumR"] == pytest.approx(64.8, abs=0.1) and low < 64.8 < high
    assert result.by_length.short.queries + result.by_length.long.queries == result.queries == 1837
