"""Ground a file of requests."""

import os
from dataclasses import dataclass, field

from reelseek.errors import ReelseekError, UsageError
from reelseek.execution.opening import open_executor
from reelseek.grounding.batch.files import on_disk
from reelseek.grounding.batch.journal import EVALUATION, PREDICTIONS, Journal, describe, earlier_run, sole_writer
from reelseek.grounding.batch.requests import GroundingRequest, read_requests
from reelseek.grounding.intervals import check_share
from reelseek.grounding.model.release import open_release
from reelseek.grounding.scoring import evaluation
from reelseek.grounding.scoring.metrics import check_protocol
from reelseek.grounding.work import ModelSpec, group_by_video
from reelseek.grounding.worker import run_grounding
from reelseek.progress import Progress, silent
from reelseek.storage.addresses import Location, is_remote


@dataclass(frozen=True)
class FailedRequest:
    request_id: str
    reason: str


@dataclass(frozen=True)
class GroundReport:
    """Counts each request once, as grounded, resumed or failed. After a mere check, it counts none."""

    requests: int
    videos: int
    grounded: int = 0
    resumed: int = 0
    failed: int = 0
    failures: list[FailedRequest] = field(default_factory=list)
    predictions: str | None = None  # the file
    evaluation: str | None = None
    metrics: dict[str, float] | None = None


def ground(
    model: Location,
    requests: Location,
    output_dir: Location | None,
    *,
    threshold: float = 0.0,
    evaluate: bool = False,
    metric_protocol: str = "omtg",
    check_only: bool = False,
    revision: str | None = None,
    attention_backend: str = "sdpa",
    ray: str | None = None,
    progress: Progress = silent,
) -> GroundReport:
    """Write `predictions.jsonl` in `output_dir`, resuming what is there, and with `evaluate` also `evaluation.json`.

    Requests that fail are rows with their reason, and raise nothing. `check_only` verifies the requests, that their
    videos exist and the release's hashes; it writes nothing, and needs no `output_dir`.
    """
    check_share("the threshold", threshold)
    check_protocol(metric_protocol)
    if output_dir is None and not check_only:
        raise UsageError("give an output folder, unless the inputs are only to be checked")
    spec = ModelSpec.of(model, revision, attention_backend)
    asked = read_requests(on_disk(requests))
    folder = None if output_dir is None else on_disk(output_dir)
    if evaluate and (unlabelled := [request_id for request_id, request in asked.items() if request.truth is None]):
        raise ReelseekError(f"{requests}: request '{unlabelled[0]}' has no gt_intervals, so it cannot be evaluated")
    videos = {request.path for request in asked.values()}
    missing = sorted(path for path in videos if not is_remote(path) and not os.path.isfile(path))
    resuming = folder is not None and (folder / PREDICTIONS).exists()
    if missing and (check_only or (len(missing) == len(videos) and not resuming)):
        raise ReelseekError(
            f"{requests}: no such video file: {missing[0]} ({len(missing):,} of {len(videos):,} are missing); "
            "a video_path is relative to the file of requests"
        )
    progress("Verifying the model", 0, None)
    run = describe(open_release(spec).digest, asked)
    if folder is not None:
        earlier_run(folder, run)
    if check_only or folder is None:
        return GroundReport(len(asked), len(videos))

    with sole_writer(folder):
        journal = Journal(folder, run, asked, threshold)
        resumed = len(journal.rows)
        if pending := [request for request_id, request in asked.items() if request_id not in journal.rows]:
            _predict(pending, spec, ray, journal, progress)
            journal.tidy()
        rows = [journal.rows[request_id] for request_id in asked]
        if scored := evaluate and evaluation.evaluate(rows, threshold, metric_protocol):
            scored.save(folder / EVALUATION)
    failures = [FailedRequest(row.id, row.record["error_message"]) for row in rows if row.failed]
    return GroundReport(
        requests=len(asked),
        videos=len(videos),
        grounded=len(pending) - len(failures),
        resumed=resumed,
        failed=len(failures),
        failures=failures,
        predictions=str(folder / PREDICTIONS),
        evaluation=str(folder / EVALUATION) if scored else None,
        metrics=scored.metrics if scored else None,
    )


def _predict(
    pending: list[GroundingRequest], spec: ModelSpec, ray: str | None, journal: Journal, progress: Progress
) -> None:
    progress("Grounding", 0, len(pending))
    units = group_by_video((request.path, None, request.question) for request in pending)
    with open_executor(ray) as executor:
        for done, prediction in enumerate(run_grounding(executor, spec, units), 1):
            journal.add(prediction)
            progress("Grounding", done, len(pending))
