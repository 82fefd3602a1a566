"""Compute the metrics as percentages. Each is a column with a value per query, or NaN where it does not apply."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from reelseek.arrays import Floats
from reelseek.evaluation.benchmark import Benchmark
from reelseek.grounding.scoring.bootstrap import Bounds, intervals_95

RANKS = (1, 5, 10, 100)
IOUS = (0.3, 0.5, 0.7)

Columns = dict[str, Floats]


@dataclass(frozen=True)
class Subset:
    """Scores the queries about the short, or the long, videos. They are still ranked among all videos."""

    queries: int
    metrics: dict[str, float]
    intervals_95: Bounds | None


@dataclass(frozen=True)
class ByLength:
    split_s: float  # a video longer than this is long
    short: Subset
    long: Subset


def ranking_columns(ranks: Floats) -> Columns:
    columns: Columns = {f"R@{k}": 100.0 * (ranks <= k) for k in RANKS}
    return columns | {"SumR": np.sum(list(columns.values()), axis=0)}


def span_columns(overlaps: Floats) -> Columns:
    return {"mIoU": 100 * overlaps} | {f"R@1,IoU={level}": _reaches(overlaps, level) for level in IOUS}


def corpus_columns(overlaps: Floats) -> Columns:
    """Score [queries, the last of RANKS] overlaps: the IoU of each hit's best moment, which is 0 in a wrong video."""
    return {corpus_name(k, level): _reaches(overlaps[:, :k].max(axis=1), level) for level in IOUS for k in RANKS}


def corpus_name(k: int, level: float) -> str:
    return f"corpus R@{k},IoU={level}"


def _reaches(overlaps: Floats, level: float) -> Floats:
    return np.where(np.isnan(overlaps), np.nan, 100.0 * (overlaps >= level))


RANKING_METRICS = [*ranking_columns(np.ones(1))]
SPAN_METRICS = [*span_columns(np.ones(1)), *corpus_columns(np.ones((1, 1)))]


def means(columns: Columns) -> dict[str, float]:
    return {name: float(np.nanmean(column)) for name, column in columns.items()}


def by_length(columns: Columns, benchmark: Benchmark) -> ByLength | None:
    """Split at the median of the labelled videos unless told otherwise. A query goes by its first indexed video."""
    durations_s = benchmark.collection.durations_s
    rows = [next(iter(truth), None) for truth in benchmark.truth]
    if not (labelled := list({row for row in rows if row is not None})):
        return None
    split_s = float(np.median(durations_s[labelled]) if benchmark.split_s is None else benchmark.split_s)
    lengths_s = np.array([np.nan if row is None else durations_s[row] for row in rows])

    def part(chosen: NDArray[np.bool_]) -> Subset:
        some = {name: column[chosen] for name, column in columns.items() if not np.isnan(column[chosen]).all()}
        return Subset(int(chosen.sum()), means(some), intervals_95(list(compress(benchmark.videos, chosen)), some))

    return ByLength(split_s, part(lengths_s <= split_s), part(lengths_s > split_s))
