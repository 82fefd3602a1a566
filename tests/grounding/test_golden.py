import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from reelseek.errors import BadVideoError, ReelseekError
from reelseek.grounding.batch.predictions import as_saved, read_predictions
from reelseek.grounding.model.answers import Answer
from reelseek.grounding.model.parser import owned_tokens, parse
from reelseek.grounding.model.prompt import timestamps
from reelseek.grounding.model.sampling import choose_frames
from reelseek.grounding.scoring.budgets import by_confidence
from reelseek.grounding.scoring.evaluation import evaluate_grounding, recall_at
from reelseek.grounding.scoring.metrics import query_metrics


def run_parse(response, duration_s, forced_close):
    parsed = parse(response, duration_s, forced_close)
    return {
        "parse_valid": parsed.valid,
        "normalization_status": parsed.status,
        "source_parse_error_code": parsed.error_code,
        "candidate_intervals": parsed.candidates,
        "source_span_indices": parsed.sources,
    }


def run_tokens(tokens, duration_s, forced_close):
    parsed = parse("".join(tokens), duration_s, forced_close)
    return {"candidate_intervals": parsed.candidates, "token_indices": owned_tokens(tokens, parsed)}


def run_stop(tokens, duration_s):
    answer, stopped = Answer(SimpleNamespace(text="".join, end_ids=[None], closing_ids=["]", None])), None
    for place, token in enumerate([*tokens, None]):
        if not answer.ended:
            answer.write(token)
        if answer.stop_reason and stopped is None:
            stopped = place
    response = "".join(answer.pieces)
    count = len(parse(response, duration_s, bool(answer.stop_reason)).candidates)
    return {"stop_after_token": stopped, "reason": answer.stop_reason, "response": response, "candidate_count": count}


def run_select(threshold, duration_s, **record):
    row = as_saved("q", record | {"source_duration_s": duration_s})
    return {"nms_survivor_indices": row.survivors, "selected_intervals": row.passing(threshold)}


def run_metrics(selected_intervals, gt_intervals):
    return query_metrics(list(map(tuple, selected_intervals)), list(map(tuple, gt_intervals)))


def run_evaluate(threshold, requests, predictions):
    report = asdict(evaluate_grounding(predictions, threshold=threshold, requests=requests))
    for query in report["per_query"]:
        del query["metrics"]
    return {name: report[name] for name in ("queries", "failed_queries", "metrics", "per_query")}


def run_budget(budgets, requests, predictions):
    rows = read_predictions(predictions, requests)
    points = [asdict(recall_at(rows, by_confidence(rows), share, "omtg")) for share in budgets]
    return {"pool_size": sum(len(row.survivors) for row in rows), "by_confidence": points}


def run_video(total_frames, fps, height, width):
    numbers, shape = choose_frames(total_frames, fps, height, width)
    stamps = timestamps([number / fps for number in numbers])
    return {
        "frames": len(numbers),
        "height": shape.height,
        "width": shape.width,
        "grid_thw": [len(stamps), shape.height // 16, shape.width // 16],
        "video_tokens": len(stamps) * shape.height * shape.width // 1024,
        "first_indices": numbers[:6],
        "last_indices": numbers[-2:],
        "first_timestamps": stamps[:3],
        "last_timestamp": stamps[-1],
    }


RUNNERS = {name.removeprefix("run_"): function for name, function in globals().copy().items() if name[:4] == "run_"}


def loosely(value):
    if isinstance(value, dict):
        return {key: loosely(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(loosely, value))
    return pytest.approx(value, abs=1e-9) if isinstance(value, float) else value


@pytest.mark.parametrize("kind", RUNNERS)
def test_golden_cases(shared, write_lines, kind):
    cases = json.loads((shared / "golden" / "ctvg_cases.json").read_text())["cases"]
    assert {case["kind"] for case in cases} == set(RUNNERS)
    for case in (case for case in cases if case["kind"] == kind):
        given = case["input"]
        given |= {
            name: write_lines(f"{name}.jsonl", given[name]) for name in given.keys() & {"requests", "predictions"}
        }
        if "error" in case["expected"]:
            with pytest.raises(BadVideoError if kind == "video" else ReelseekError):
                RUNNERS[kind](**given)
        else:
            assert json.loads(json.dumps(RUNNERS[kind](**given))) == loosely(case["expected"]), case["id"]
