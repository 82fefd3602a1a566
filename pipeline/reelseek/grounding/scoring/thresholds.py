"""Choose a threshold on some labelled videos, and measure it on the others."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reelseek.arrays import Floats
from reelseek.errors import ReelseekError
from reelseek.grounding.batch.predictions import SavedPrediction
from reelseek.grounding.scoring.evaluation import bootstrap, means, score, truth_of
from reelseek.grounding.scoring.metrics import query_metrics


@dataclass(frozen=True)
class Split:
    """Reports how the threshold does on one part of the videos."""

    videos: int
    queries: int
    returned: int
    precision: float | None  # the share of all returned intervals that match at IoU 0.5
    metrics: dict[str, float]
    intervals_95: dict[str, list[float]] | None


def split(
    rows: Sequence[SavedPrediction], holdout: float, seed: int
) -> tuple[list[SavedPrediction], list[SavedPrediction]]:
    """Return the rows to choose on, and those held out. No video is in both."""
    videos = sorted({row.video for row in rows})
    if len(videos) < 2:
        raise ReelseekError("choosing a threshold needs two videos or more: some to choose on, and some to report on")
    held = set(random.Random(seed).sample(videos, min(max(round(holdout * len(videos)), 1), len(videos) - 1)))
    return [row for row in rows if row.video not in held], [row for row in rows if row.video in held]


def choose_threshold(rows: Sequence[SavedPrediction], precision: float | None, protocol: str) -> float:
    """Return the lowest that reaches `precision`; without one, the highest with the best tF1@0.5."""
    curve = list(_sweep(rows, protocol))
    if not curve:
        raise ReelseekError("the videos to choose on have no candidates, so there is no threshold to choose")
    if precision is None:
        return max(curve, key=lambda point: round(point[2], 9))[0]
    if reaching := [threshold for threshold, reached, _ in curve if reached >= precision]:
        return reaching[-1]
    best = max(reached for _, reached, _ in curve)
    raise ReelseekError(
        f"no threshold gives a precision of {precision:g} on the videos to choose on; the best is {best:.3f}"
    )


def measure(rows: Sequence[SavedPrediction], threshold: float, protocol: str) -> Split:
    scored = score(rows, [row.passing(threshold) for row in rows], protocol)
    hits, returned, _ = np.sum([_tally(metrics) for metrics in scored], axis=0).tolist()
    precision = hits / returned if returned else None
    videos = len({row.video for row in rows})
    return Split(videos, len(rows), int(returned), precision, means(scored), bootstrap(rows, scored))


def _tally(metrics: dict[str, float]) -> Floats:
    returned = metrics["predicted_count"]
    return np.array([round(metrics["occurrence_precision_05"] * returned), returned, metrics["occurrence_f1_05"]])


def _sweep(rows: Sequence[SavedPrediction], protocol: str) -> Iterator[tuple[float, float, float]]:
    """Yield each score from the highest down, with its precision and the gain in summed tF1 over returning nothing.

    A row changes only at its own scores, so the work grows with the candidates, and not with their square.
    """
    changes: dict[float, Floats] = defaultdict(lambda: np.zeros(3))
    for row in rows:
        before = _tally(query_metrics([], truth_of(row), protocol))
        for threshold in sorted({row.scores[index] for index in row.survivors}, reverse=True):
            after = _tally(query_metrics(row.passing(threshold), truth_of(row), protocol))
            changes[threshold] += after - before
            before = after
    total: Floats = np.zeros(3)
    for threshold in sorted(changes, reverse=True):
        total += changes[threshold]
        yield threshold, float(total[0] / total[1]), float(total[2])
