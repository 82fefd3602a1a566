"""Keep a run's output folder. Each prediction is appended as it arrives, so the same command resumes a stopped run."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from reelseek.errors import ReelseekError
from reelseek.grounding.batch.files import write_whole
from reelseek.grounding.batch.predictions import SavedPrediction, as_saved, outcome_fields
from reelseek.grounding.batch.requests import GroundingRequest
from reelseek.grounding.work import Prediction
from reelseek.sources.entries import Entry
from reelseek.sources.manifests import stat_all
from reelseek.tabular import Record

PREDICTIONS, EVALUATION, RUN, LOCK = "predictions.jsonl", "evaluation.json", "run.json", ".lock"
LOCK_TIMEOUT_S = 1.0
OUTCOME_FIELDS = {
    name
    for prediction in (Prediction(""), Prediction("", error_type="any"))
    for name in outcome_fields(prediction, measured=True)
} - {"source_duration_s"}


@dataclass(frozen=True)
class RunIdentity:
    """Records what the predictions in a folder were made from."""

    model: str  # a digest of the release's files
    requests: str  # a digest of their ids, videos, queries and durations
    videos: dict[str, str | None]  # size, modification time and ETag by `video_path`


def describe(model_digest: str, requests: dict[str, GroundingRequest]) -> RunIdentity:
    asked = sorted(
        (id_, r.record["video_path"], r.question.query, r.question.duration_s) for id_, r in requests.items()
    )
    paths = {request.record["video_path"]: request.path for request in requests.values()}
    entries = stat_all(Entry(path, path) for path in paths.values())
    videos = {name: None if entry.problem else str(entry.stamp) for name, entry in zip(paths, entries, strict=True)}
    return RunIdentity(model_digest, hashlib.sha256(json.dumps(asked).encode()).hexdigest(), videos)


def earlier_run(folder: Path, run: RunIdentity) -> RunIdentity | None:
    """Return the folder's run, if any. Refuse anything but a run of the same model on the same requests."""
    if not (folder / RUN).exists():
        if folder.exists() and any(not name.startswith(".") for name in os.listdir(folder)):
            raise ReelseekError(f"{folder} is not empty, and holds no run to resume; name a new output folder")
        return None
    try:
        earlier = msgspec.convert(json.loads((folder / RUN).read_bytes()), RunIdentity)
    except ValueError as error:
        raise ReelseekError(f"{folder / RUN} is damaged ({error}); name a new output folder") from error
    if earlier.model != run.model or earlier.requests != run.requests:
        other = "another model" if earlier.model != run.model else "other requests"
        raise ReelseekError(f"{folder} holds predictions for {other}; name a new output folder")
    return earlier


class Journal:
    """Keeps the earlier successes whose videos have not changed. Earlier failures are to be tried again."""

    def __init__(self, folder: Path, run: RunIdentity, requests: dict[str, GroundingRequest], threshold: float) -> None:
        self._path, self._requests, self._threshold = folder / PREDICTIONS, requests, threshold
        self.rows: dict[str, SavedPrediction] = {}
        earlier = earlier_run(folder, run)
        before = earlier.videos if earlier else {}
        videos = {name: stamp or before.get(name) for name, stamp in run.videos.items()}  # offline is not changed
        text = self._path.read_text(encoding="utf-8-sig", errors="replace") if self._path.exists() else ""
        for line in text.split("\n"):
            with suppress(ValueError, KeyError, TypeError):  # a line that was cut short is done again
                record = json.loads(line)
                request_id, video = str(record["request_id"]), record["video_path"]
                if record["infer_status"] == "success" and videos[video] == before[video]:
                    measured = not requests[request_id].question.duration_s
                    kept = OUTCOME_FIELDS | ({"source_duration_s"} if measured else set())
                    self._keep(request_id, {name: value for name, value in record.items() if name in kept})
        if "".join(self._lines()) != text or len(self.rows) < len(requests):
            (folder / EVALUATION).unlink(missing_ok=True)
        if earlier:  # outdated rows must be gone before the run records the videos as they now are
            self.tidy()
        write_whole(folder / RUN, [json.dumps(asdict(RunIdentity(run.model, run.requests, videos)), indent=2), "\n"])

    def add(self, prediction: Prediction) -> None:
        measured = not self._requests[prediction.id].question.duration_s
        row = self._keep(prediction.id, outcome_fields(prediction, measured=measured))
        with self._path.open("a", encoding="utf-8") as file:
            file.write(self._line(row))

    def tidy(self) -> None:
        """Put the file in the order of the requests."""
        write_whole(self._path, self._lines())

    def _keep(self, request_id: str, outcome: Record) -> SavedPrediction:
        given = {name: value for name, value in self._requests[request_id].record.items() if name not in OUTCOME_FIELDS}
        self.rows[request_id] = as_saved(request_id, given | outcome)
        return self.rows[request_id]

    def _line(self, row: SavedPrediction) -> str:
        return row.line(row.passing(self._threshold), self._threshold)

    def _lines(self) -> Iterator[str]:
        return (self._line(self.rows[request_id]) for request_id in self._requests if request_id in self.rows)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(timeout=LOCK_TIMEOUT_S)
    except Timeout:
        raise ReelseekError(f"another run is writing to {folder}; try again when it has finished") from None
    with held:
        yield
