"""Write the lines of a file of predictions, and read them back."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from reelseek.errors import ReelseekError
from reelseek.grounding.batch.files import duration_of, intervals_of, is_number, rows_by_id, shown
from reelseek.grounding.batch.requests import GroundingRequest, read_requests
from reelseek.grounding.intervals import Interval, survivors
from reelseek.grounding.work import Prediction
from reelseek.tabular import Record, read_table
from reelseek.tabular.reader import JSON_SUFFIXES, suffix_of

CONFIDENCE = "predicted_span_correctness_probability"
LIKELIHOODS = "span_log_likelihoods"
MEASURED = "source_duration_measured"


def outcome_fields(prediction: Prediction, *, measured: bool) -> Record:
    """Return what a prediction adds to its request's line. `measured` says that the request gave no duration."""
    if prediction.error_type:
        error = {"error_type": prediction.error_type, "error_message": prediction.error_message}
        return {"infer_status": "fail", "span_scores": []} | error
    found = prediction.candidates
    duration = {"source_duration_s": prediction.duration_s, MEASURED: True}
    return (duration if measured else {}) | {
        "infer_status": "success",
        "candidate_intervals": [list(each.interval) for each in found],
        "span_scores": [each.confidence for each in found],
        LIKELIHOODS: [each.log_likelihood for each in found],
        "span_predictions": [
            {
                "interval": list(each.interval),
                CONFIDENCE: each.confidence,
                "source_span_index": each.source_span_index,
                "token_indices": each.token_indices,
            }
            for each in found
        ],
        "response": prediction.response,
        "parse_valid": prediction.normalization_status != "invalid",
        "normalization_status": prediction.normalization_status,
        "source_parse_error_code": prediction.parse_error_code,
        "truncated_output": prediction.truncated,
        "candidate_stop_reason": prediction.stop_reason,
        "prompt_tokens": prediction.prompt_tokens,
        "generated_tokens": prediction.generated_tokens,
    }


@dataclass(frozen=True)
class SavedPrediction:
    """Holds one line of a file of predictions. A failed request has no candidates."""

    id: str
    record: Record
    video: str  # requests about one video stay together when they are resampled or split
    failed: bool
    candidates: list[Interval]
    scores: list[float]
    truth: list[Interval] | None

    @cached_property
    def survivors(self) -> list[int]:
        return survivors(self.candidates)

    def passing(self, threshold: float) -> list[Interval]:
        return [self.candidates[index] for index in self.survivors if self.scores[index] >= threshold]

    def line(self, chosen: list[Interval], threshold: float | None) -> str:
        selection = {"selected_intervals": chosen, "confidence_threshold": threshold}
        return json.dumps(self.record | selection, default=str) + "\n"


def as_saved(request_id: str, record: Record) -> SavedPrediction:
    failed = str(record.get("infer_status") or "success").strip().lower() != "success"
    duration_s = duration_of(record)
    candidates = [] if failed else intervals_of(record, "candidate_intervals", duration_s)
    if candidates is None:
        raise ValueError(f"no 'candidate_intervals', so this is not a prediction; found {', '.join(record)}")
    name = "span_scores" if record.get("span_scores") is not None else CONFIDENCE
    scores = [] if failed else column(record, name, candidates)
    if not all(0 <= score <= 1 for score in scores):
        raise ValueError(f"span_scores must lie between 0 and 1, not {shown(scores)}")
    # Labels are often rounded to just past the end, which only a duration that came with them can rule out.
    truth = intervals_of(record, "gt_intervals", None if record.get(MEASURED) else duration_s)
    video = str(record.get("video_path") or request_id)
    return SavedPrediction(request_id, record, video, failed, candidates, scores, truth)


def column(record: Record, name: str, candidates: list[Interval]) -> list[float]:
    """Return a number per candidate: the list called `name`, or else that field of each of `span_predictions`."""
    values: Any = record.get(name)
    if values is None:
        spans = record.get("span_predictions")
        values = [span.get(name) for span in spans if isinstance(span, dict)] if isinstance(spans, list) else []
    if not isinstance(values, list) or len(values) != len(candidates) or not all(map(is_number, values)):
        label = "span_scores" if name == CONFIDENCE else name
        raise ValueError(f"{label} must hold a number for each of {len(candidates)} candidates, not {shown(values)}")
    return values


def read_predictions(path: Path, requests: Path | None = None) -> list[SavedPrediction]:
    """Read predictions. `requests` supplies the ground truth and the videos, and must agree with what they state."""
    if suffix_of(path) not in {*JSON_SUFFIXES, ".parquet"}:
        raise ReelseekError(f"{path}: predictions must be a .jsonl, .json or .parquet file")
    rows = rows_by_id(read_table(path, ["request_id"]), path, as_saved)
    if requests is None:
        return list(rows.values())
    asked = read_requests(requests)
    for ids, holder, other in ((asked.keys() - rows, requests, path), (rows.keys() - asked, path, requests)):
        if ids:
            raise ReelseekError(f"request_id '{min(ids)}' is in {holder} and not in {other} ({len(ids):,} such in all)")
    return [_joined(row, asked[row.id], f"{path} and {requests}") for row in rows.values()]


def _joined(row: SavedPrediction, request: GroundingRequest, files: str) -> SavedPrediction:
    stated = {
        "source_duration_s": (duration_of(row.record), request.question.duration_s),
        "gt_intervals": (row.truth, request.truth),
    }
    for name, (ours, theirs) in stated.items():
        if ours is not None and theirs is not None and ours != theirs:
            raise ReelseekError(f"{files} differ in {name} of request '{row.id}': {shown(ours)} and {shown(theirs)}")
    return replace(row, video=request.path, truth=row.truth if request.truth is None else request.truth)
