"""Score what search answers against labels."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from reelseek.arrays import Floats
from reelseek.evaluation import metrics
from reelseek.evaluation.benchmark import Benchmark, queries_of
from reelseek.evaluation.metrics import RANKS, ByLength
from reelseek.grounding.scoring.bootstrap import Bounds, intervals_95
from reelseek.progress import Progress
from reelseek.tabular import Record
from reelseek.tracks.search import SearchOptions

Judged = dict[tuple[int, int], Record]  # grounded hits, by query's number and video's row


@dataclass(frozen=True)
class QueryOutcome:
    query_id: str
    rank: int | None  # of the first correct video; None beyond the first 100
    iou: float | None  # of the best moment in the correct video; None for a query with no intervals


@dataclass(frozen=True)
class RetrievalEvaluation:
    """Holds the metrics as percentages. Those of spans are over the queries that have intervals."""

    metrics: dict[str, float]
    intervals_95: Bounds | None  # from resampling whole videos, so none for a single video
    queries: int
    queries_with_intervals: int
    videos: int  # that were ranked
    model: str | None
    method: str
    grounded: bool
    grounding_failed: int  # pairs of a query and a video
    missing_videos: list[str]
    ambiguous_videos: list[str]
    by_length: ByLength | None
    per_query: list[QueryOutcome]

    def record(self) -> dict[str, Any]:
        """Return it as `--json` prints it, with the metrics at the top level."""
        fields = asdict(self)
        return fields.pop("metrics") | fields


def evaluate_retrieval(benchmark: Benchmark, options: SearchOptions, progress: Progress) -> RetrievalEvaluation:
    collection, labels = benchmark.collection, benchmark.labels
    ranks, hit_overlaps, judged = _search(benchmark, options, progress)
    if grounded := options.ground is not None:
        spans = _grounded_spans(benchmark, judged, options, progress)
    else:
        spans = collection.best_spans(benchmark.vectors, benchmark.pairs)
    columns, overlaps = metrics.ranking_columns(ranks), benchmark.overlaps(spans)
    if any(benchmark.timed):
        columns |= metrics.span_columns(overlaps) | metrics.corpus_columns(hit_overlaps)
    return RetrievalEvaluation(
        metrics=metrics.means(columns),
        intervals_95=intervals_95(benchmark.videos, columns),
        queries=len(labels),
        queries_with_intervals=sum(benchmark.timed),
        videos=len(collection),
        model=collection.settings.model,
        method=collection.settings.method.name,
        grounded=grounded,
        grounding_failed=sum(hit["grounding"] == "failed" for hit in judged.values()),
        missing_videos=benchmark.missing_videos,
        ambiguous_videos=benchmark.ambiguous_videos,
        by_length=metrics.by_length(columns, benchmark),
        per_query=[
            QueryOutcome(label.id, None if np.isinf(rank) else int(rank), None if np.isnan(iou) else iou)
            for label, rank, iou in zip(labels, ranks, overlaps.tolist(), strict=True)
        ],
    )


def _search(benchmark: Benchmark, options: SearchOptions, progress: Progress) -> tuple[Floats, Floats, Judged]:
    """Return each query's rank, the IoU of each hit's best moment, and the hits that were grounded."""
    collection, queries = benchmark.collection, replace(benchmark.queries, vectors=benchmark.vectors)
    ranks, overlaps, judged = np.empty(len(queries)), np.zeros((len(queries), RANKS[-1])), Judged()
    overlaps[np.logical_not(benchmark.timed)] = np.nan
    row_of = {uri: row for row, uri in enumerate(collection.uris)}
    for number, hits in enumerate(collection.search(queries, options, progress=progress)):
        rows = [row_of[hit["uri"]] for hit in hits]
        ranks[number] = benchmark.rank(number, rows)
        for position, (row, hit) in enumerate(zip(rows, hits, strict=True)):
            if benchmark.truth[number].get(row):
                overlaps[number, position] = benchmark.overlap(number, row, _best_moment(hit))
            if hit.get("grounding", "skipped") != "skipped":
                judged[number, row] = hit
    return ranks, overlaps, judged


def _grounded_spans(benchmark: Benchmark, judged: Judged, options: SearchOptions, progress: Progress) -> Floats:
    """Return each pair's best span. Correct videos that ranked too low to be grounded are added to `judged`."""
    waiting: dict[int, list[int]] = {}
    for number, row in benchmark.pairs:
        if (number, row) not in judged:
            waiting.setdefault(row, []).append(number)
    for done, (row, numbers) in enumerate(waiting.items()):
        progress("Grounding the correct videos", done, len(waiting))
        own = queries_of([benchmark.labels[number] for number in numbers], None)
        encoded = replace(own, vectors=benchmark.vectors[numbers])
        for number, (hit,) in zip(numbers, benchmark.collection.search(encoded, options, row), strict=True):
            judged[number, row] = hit
    hits = [judged[pair] for pair in benchmark.pairs]
    return np.reshape([(*_best_moment(hit), hit["confidence"] or 0.0) for hit in hits], (-1, 3))


def _best_moment(hit: Record) -> tuple[float, float]:
    return next(((moment["start_s"], moment["end_s"]) for moment in hit["moments"]), (0.0, 0.0))
