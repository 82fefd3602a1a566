"""Selection and evaluation of saved predictions."""

import random

import pytest

from reelseek.errors import ReelseekError, UsageError
from reelseek.grounding.batch.predictions import as_saved
from reelseek.grounding.scoring.evaluation import evaluate_grounding
from reelseek.grounding.scoring.selection import select
from reelseek.grounding.scoring.thresholds import choose_threshold, measure, split


def saved(rows):
    return [as_saved(row["request_id"], row) for row in rows]


def test_a_threshold_changes_only_the_selection(labelled, write_lines, read_lines, tmp_path):
    report = select(write_lines("in.jsonl", labelled), tmp_path / "out.jsonl", threshold=0.5)
    assert (report.pool_size, report.selected) == (80, 40)
    added = {"selected_intervals": [[10, 20]], "confidence_threshold": 0.5}
    assert read_lines(tmp_path / "out.jsonl") == [row | added for row in labelled]


def test_a_budget_is_floored_exactly_and_ties_go_to_the_earlier_request(write_lines, read_lines, tmp_path):
    rows = [{"request_id": n, "candidate_intervals": [[5, 6], [1, 2]], "span_scores": [0.5, 0.5]} for n in range(50)]
    assert select(write_lines("in.jsonl", rows), tmp_path / "out.jsonl", budget=0.29).selected == 29
    chosen = [row["selected_intervals"] for row in read_lines(tmp_path / "out.jsonl")]
    assert chosen == [[[5, 6], [1, 2]]] * 14 + [[[5, 6]]] + [[]] * 35


@pytest.mark.parametrize("rule", [{"best_f1": True}, {"precision": 1.0}])
def test_the_held_out_videos_have_no_say(labelled, write_lines, tmp_path, rule):
    first = select(write_lines("in.jsonl", labelled), tmp_path / "out.jsonl", **rule)
    choosing, held = split(saved(labelled), 0.5, 0)
    assert not {row.video for row in choosing} & {row.video for row in held}
    assert first.threshold == min(row.scores[1] for row in choosing)
    assert (first.chosen_on.metrics["occurrence_f1_05"], first.held_out.precision, first.held_out.videos) == (1, 1, 10)
    for row in held:
        row.record["gt_intervals"] = [[30, 40]]
    second = select(write_lines("in.jsonl", labelled), tmp_path / "out.jsonl", **rule)
    assert (second.threshold, second.held_out.precision) == (first.threshold, 0)


@pytest.mark.parametrize("seed", range(4))
def test_the_chosen_threshold_equals_trying_every_one(seed):
    dice = random.Random(seed)

    def some(count):
        return [[start, start + dice.randint(3, 6)] for start in dice.sample(range(12), count)]

    rows = saved(
        {"request_id": str(n), "video_path": "a", "gt_intervals": some(n % 4), "candidate_intervals": some(4)}
        | {"span_scores": [dice.randint(0, 20) / 20 for _ in range(4)]}
        for n in range(16)
    )
    parts = {row.scores[p]: measure(rows, row.scores[p], "omtg") for row in rows for p in row.survivors}
    f1 = {threshold: part.metrics["occurrence_f1_05"] for threshold, part in parts.items()}
    assert f1[choose_threshold(rows, None, "omtg")] == pytest.approx(max(f1.values()))
    wanted = sorted(part.precision for part in parts.values())[-3]
    assert choose_threshold(rows, wanted, "omtg") == min(t for t, part in parts.items() if part.precision >= wanted)


def test_selection_refuses_what_it_cannot_do(labelled, write_lines, tmp_path):
    source, output = write_lines("in.jsonl", labelled), tmp_path / "out.jsonl"
    for options in ({}, {"threshold": 0.5, "budget": 0.5}, {"budget": 25}, {"threshold": float("nan")}):
        with pytest.raises(UsageError, match=r"exactly one|between 0 and 1"):
            select(source, output, **options)
    with pytest.raises(UsageError, match="overwrite the input"):
        select(source, source, threshold=0.5)
    with pytest.raises(ReelseekError, match="two videos or more"):
        select(write_lines("one.jsonl", labelled[:2]), output, best_f1=True)
    with pytest.raises(ReelseekError, match=r"the best is 0\.500"):
        select(write_lines("low.jsonl", [r | {"gt_intervals": [[30, 40]]} for r in labelled]), output, precision=0.9)
    assert not output.exists()


def test_the_budget_table_ranks_by_order_confidence_or_a_column(labelled, write_lines):
    path = write_lines("in.jsonl", [row | {"My Score": [-1, 1 if n < 8 else -2]} for n, row in enumerate(labelled)])
    table = evaluate_grounding(path, threshold=0, score_columns=["My Score"]).budget_recall
    assert {name: [point.recall_05 for point in points] for name, points in table.items()} == {
        "generation_order": [0, 0, 0, 0.5],
        "confidence": [0.2, 0.5, 1, 1],
        "My Score": [0.2, 0.2, 0.2, 0.5],
    }
    with pytest.raises(ReelseekError, match="request 'q0': other must hold a number for each of 2"):
        evaluate_grounding(path, threshold=0, score_columns=["other"])


def test_the_bootstrap_draws_whole_videos(labelled, write_lines):
    def bounds(video_of):
        rows = [
            row | {"video_path": f"{video_of(n)}.mp4", "gt_intervals": [[10, 20] if n < 20 else [0, 1]]}
            for n, row in enumerate(labelled)
        ]
        intervals = evaluate_grounding(write_lines("in.jsonl", rows), threshold=0.5).intervals_95
        return intervals and intervals["occurrence_f1_05"]

    assert bounds(lambda n: n) == pytest.approx([0.35, 0.65], abs=0.03)  # the binomial's
    assert bounds(lambda n: n // 20) == [0, 1]
    assert bounds(lambda n: n % 20) == [0.5, 0.5]
    assert bounds(lambda n: 0) is None


def test_a_failure_is_no_rejection(labelled, write_lines):
    rows = [row | {"gt_intervals": []} for row in labelled[:3]]
    rows[0]["infer_status"] = "fail"
    negatives = evaluate_grounding(write_lines("in.jsonl", rows), threshold=0.65).negatives
    assert (negatives.requests, negatives.rejected, negatives.failed) == (3, 1, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"span_scores": [0.5, 1.5]}, "row 2: span_scores must lie between 0 and 1"),
        ({"span_scores": None}, "row 2: span_scores must hold a number for each of 2"),
        ({"candidate_intervals": [[1, 2], [50, 61]]}, r"row 2: candidate_intervals holds \[50, 61\]"),
        ({"candidate_intervals": None}, "row 2: no 'candidate_intervals'"),
        ({"source_duration_s": 61}, "differ in source_duration_s of request 'q1'"),
        ({"gt_intervals": []}, "differ in gt_intervals of request 'q1'"),
        ({"request_id": "other"}, r"'q1' is in .*requests\.jsonl and not in"),
    ],
)
def test_bad_predictions_are_refused(labelled, write_lines, changes, message):
    requests = write_lines("requests.jsonl", [row | {"query": "dog"} for row in labelled])
    labelled[1] |= changes
    with pytest.raises(ReelseekError, match=message):
        evaluate_grounding(write_lines("in.jsonl", labelled), threshold=0, requests=requests)


def test_an_evaluation_needs_rows_and_labels_and_never_overwrites(labelled, write_lines):
    path = write_lines("in.jsonl", [labelled[0] | {"gt_intervals": None}])
    with pytest.raises(ReelseekError, match="'q0' has no gt_intervals"):
        evaluate_grounding(path, threshold=0)
    with pytest.raises(UsageError, match="never overwrites"):
        evaluate_grounding(path, threshold=0, output=path)
    with pytest.raises(ReelseekError, match="holds no rows"):
        evaluate_grounding(write_lines("empty.jsonl", []), threshold=0)
