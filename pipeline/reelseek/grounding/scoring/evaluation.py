"""Score saved predictions against ground truth. No video is opened, and no model loaded."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from reelseek.errors import ReelseekError, UsageError
from reelseek.grounding.batch.files import on_disk, write_whole
from reelseek.grounding.batch.predictions import LIKELIHOODS, SavedPrediction, read_predictions
from reelseek.grounding.intervals import NMS_IOU, Interval, check_share
from reelseek.grounding.scoring import budgets
from reelseek.grounding.scoring.bootstrap import intervals_95
from reelseek.grounding.scoring.metrics import check_protocol, query_metrics
from reelseek.storage.addresses import Location
from reelseek.tabular import column_name

BUDGETS = (0.1, 0.25, 0.5, 0.75)


@dataclass(frozen=True)
class QueryResult:
    request_id: str
    inference_failed: bool
    selected_intervals: list[list[float]]
    metrics: dict[str, float]


@dataclass(frozen=True)
class BudgetRecall:
    budget: float
    returned: int
    recall_05: float


@dataclass(frozen=True)
class Negatives:
    """Counts requests whose ground truth is empty. One that failed does not count as rejected."""

    requests: int
    rejected: int
    failed: int


@dataclass(frozen=True)
class Evaluation:
    """Holds the scores. Metrics are fractions, averaged over all queries, failed ones included."""

    queries: int
    failed_queries: int
    threshold: float
    nms_iou: float
    metric_protocol: str
    metrics: dict[str, float]
    videos: int
    intervals_95: dict[str, list[float]] | None  # from resampling whole videos, so none for a single video
    negatives: Negatives
    pool_size: int  # all NMS survivors
    budget_recall: dict[str, list[BudgetRecall]]  # by what ranks the pool
    per_query: list[QueryResult]

    def save(self, path: Path) -> None:
        write_whole(path, [json.dumps(asdict(self), indent=2), "\n"])


def evaluate_grounding(
    predictions: Location,
    *,
    threshold: float,
    requests: Location | None = None,
    metric_protocol: str = "omtg",
    score_columns: Sequence[str] = (),
    output: Location | None = None,
) -> Evaluation:
    """Select again from the candidates, and score the selection. `output` must be a new file.

    Each of `score_columns` names a list with a number per candidate, and adds a ranking to the budget table.
    """
    check_share("the threshold", threshold)
    check_protocol(metric_protocol)
    if output is not None and on_disk(output).exists():
        raise UsageError(f"{output} exists, and an evaluation never overwrites")
    rows = read_predictions(on_disk(predictions), None if requests is None else on_disk(requests))
    names = [score_columns] if isinstance(score_columns, str) else score_columns
    evaluation = evaluate(rows, threshold, metric_protocol, names)
    if output is not None:
        evaluation.save(on_disk(output))
    return evaluation


def evaluate(
    rows: Sequence[SavedPrediction], threshold: float, protocol: str, score_columns: Sequence[str] = ()
) -> Evaluation:
    chosen = [row.passing(threshold) for row in rows]
    scored = score(rows, chosen, protocol)
    rankings = {"generation_order": budgets.by_generation_order(rows)}
    if all(LIKELIHOODS in row.record for row in rows if row.candidates):
        rankings["token_likelihood"] = budgets.by_column(rows, LIKELIHOODS)
    rankings["confidence"] = budgets.by_confidence(rows)
    for name in score_columns:
        rankings[f"column:{name}" if name in rankings else name] = budgets.by_column(rows, column_name(name))
    negatives = [(row.failed, bool(kept)) for row, kept in zip(rows, chosen, strict=True) if not row.truth]
    return Evaluation(
        queries=len(rows),
        failed_queries=sum(row.failed for row in rows),
        threshold=threshold,
        nms_iou=NMS_IOU,
        metric_protocol=protocol,
        metrics=means(scored),
        videos=len({row.video for row in rows}),
        intervals_95=bootstrap(rows, scored),
        negatives=Negatives(len(negatives), negatives.count((False, False)), negatives.count((True, False))),
        pool_size=sum(len(row.survivors) for row in rows),
        budget_recall={
            name: [recall_at(rows, ranking, share, protocol) for share in BUDGETS] for name, ranking in rankings.items()
        },
        per_query=[
            QueryResult(row.id, row.failed, list(map(list, kept)), metrics)
            for row, kept, metrics in zip(rows, chosen, scored, strict=True)
        ],
    )


def truth_of(row: SavedPrediction) -> list[Interval]:
    if row.truth is None:
        raise ReelseekError(
            f"request '{row.id}' has no gt_intervals; add them, or name the requests file that has them"
        )
    return row.truth


def score(rows: Sequence[SavedPrediction], chosen: Sequence[list[Interval]], protocol: str) -> list[dict[str, float]]:
    return [query_metrics(kept, truth_of(row), protocol) for row, kept in zip(rows, chosen, strict=True)]


def means(scored: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(metrics[name] for metrics in scored) for name in scored[0]}


def recall_at(rows: Sequence[SavedPrediction], ranking: budgets.Ranking, share: float, protocol: str) -> BudgetRecall:
    returned = budgets.spend(rows, ranking, share)
    return BudgetRecall(share, sum(map(len, returned)), means(score(rows, returned, protocol))["occurrence_recall_05"])


def bootstrap(rows: Sequence[SavedPrediction], scored: list[dict[str, float]]) -> dict[str, list[float]] | None:
    return intervals_95([row.video for row in rows], {name: [each[name] for each in scored] for name in scored[0]})
