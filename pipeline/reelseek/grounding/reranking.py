"""Ground each query's best videos, and rank them again by confidence."""

from collections.abc import Callable, Iterator
from typing import get_args

import pyarrow as pa

from reelseek.errors import BadVideoError
from reelseek.export.results import Outcome, result_schema
from reelseek.grounding.intervals import Interval, iou, suppress_overlaps, survivors
from reelseek.grounding.windows import windows_for
from reelseek.grounding.work import Candidate, Prediction, Question, Unit, group_by_video
from reelseek.progress import Progress, silent
from reelseek.sources.originals import Original
from reelseek.tabular import Record
from reelseek.tracks.search import SearchOptions

GROUND_TOP = 5


def ground_results(
    batch: pa.RecordBatch,
    find: Callable[[str], Original],
    ground: Callable[[list[Unit]], Iterator[Prediction]],
    options: SearchOptions,
    progress: Progress = silent,
) -> pa.RecordBatch:
    """Return the same records with the fields of grounding. Only each query's first `ground_top` videos move.

    `find` gives a hit's file from its URI, or raises BadVideoError.
    """
    ground_top, threshold = options.ground_top or GROUND_TOP, options.threshold or 0.0
    records = batch.to_pylist()
    asked: list[tuple[str, Interval | None, Question]] = []
    sent: list[tuple[Record, range]] = []
    for record in records:
        for rank, hit in enumerate(record["results"]):
            hit["grounding"] = "skipped"
            if rank >= ground_top:
                continue
            try:
                first, video = len(asked), find(hit["uri"])
            except BadVideoError as error:
                hit.update(grounding="failed", grounding_error=str(error))
                continue
            for window in windows_for([_span(moment) for moment in hit["moments"]] or [(0, 0)], video.duration_s):
                asked.append((video.file.path, window, Question(str(len(asked)), record["query"])))
            sent.append((hit, range(first, len(asked))))
    answers: dict[str, Prediction] = {}
    progress("Grounding", 0, len(asked))
    for prediction in ground(group_by_video(asked)):
        answers[prediction.id] = prediction
        progress("Grounding", len(answers), len(asked))
    for hit, numbers in sent:
        hit.update(_outcome(hit, [answers[str(number)] for number in numbers], threshold))
    for record in records:
        record["results"].sort(key=_rank)
    return pa.RecordBatch.from_pylist(records, result_schema(grounded=True))


def _span(moment: Record) -> Interval:
    return moment["start_s"], moment["end_s"]


def _rank(hit: Record) -> tuple[int, float]:
    return get_args(Outcome).index(hit["grounding"]), -(hit.get("confidence") or 0.0)


def _outcome(hit: Record, predictions: list[Prediction], threshold: float) -> Record:
    """Return a hit's fields of grounding, from one prediction for each of the video's windows."""
    found: list[Candidate] = []
    for prediction in predictions:
        if prediction.normalization_status == "invalid":
            reason = prediction.error_message or f"the model's answer is unusable ({prediction.parse_error_code})"
            return {"grounding": "failed", "grounding_error": reason}
        found += [prediction.candidates[at] for at in survivors([c.interval for c in prediction.candidates])]
    found.sort(key=lambda candidate: -candidate.confidence)
    found = [found[at] for at in suppress_overlaps([c.interval for c in found], range(len(found)))]
    confidence = found[0].confidence if found else None
    if moments := [_moment(candidate, hit) for candidate in found if candidate.confidence >= threshold]:
        return {"grounding": "grounded", "confidence": confidence, "moments": moments}
    return {"grounding": "rejected", "confidence": confidence}


def _moment(candidate: Candidate, hit: Record) -> Record:
    start_s, end_s = candidate.interval
    overlaps = [(0.0, hit["score"]), *((iou(candidate.interval, _span(m)), m["score"]) for m in hit["moments"])]
    _, score = max(overlaps, key=lambda pair: pair[0])
    return {"start_s": start_s, "end_s": end_s, "score": score, "confidence": candidate.confidence}
