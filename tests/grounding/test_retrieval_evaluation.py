import pytest


def test_the_correct_video_is_grounded_however_it_ranks(index, release, write_lines):
    labels = [{"query": "cat", "video_id": hit.video_id, "gt_intervals": [[1, 2.5]]} for hit in index.search("cat")]
    result = index.evaluate(write_lines("labels.jsonl", labels), ground=release, ground_top=1)
    assert [(query.rank, query.iou) for query in result.per_query] == [(1, 1), (2, 1), (3, 1)]
    assert (result.grounded, result.grounding_failed) == (True, 0)
    assert result.metrics["corpus R@1,IoU=0.7"] == pytest.approx(100 / 3)
