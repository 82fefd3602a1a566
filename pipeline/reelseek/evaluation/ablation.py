"""Measure what each part of a method adds: one table of methods, and one of ways to choose a span."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from reelseek.arrays import Floats
from reelseek.evaluation import metrics
from reelseek.evaluation.benchmark import Benchmark
from reelseek.evaluation.metrics import ByLength, Columns
from reelseek.evaluation.refolding import Refolding, Trial
from reelseek.grounding.scoring.bootstrap import Bounds, intervals_95
from reelseek.method.ablations import ablations
from reelseek.method.settings import Method, load_method
from reelseek.progress import Progress
from reelseek.sources.entries import printable
from reelseek.storage.addresses import Location
from reelseek.tracks.ranking import read_ranks

SEARCH_SPAN = "search's spans"

Choice: TypeAlias = Location | Method
Choices: TypeAlias = Choice | Iterable[Choice] | Mapping[str, Choice]


@dataclass(frozen=True)
class Row:
    """Holds percentages, and their differences from the table's first row."""

    name: str
    metrics: dict[str, float]
    difference: dict[str, float]
    difference_95: Bounds | None  # paired: both rows are scored on each resample of the videos


@dataclass(frozen=True)
class MethodRow(Row):
    method: Method
    moments: int
    by_length: ByLength | None
    failed_videos: list[str]  # too long for the method, so they never rank


@dataclass(frozen=True)
class Ablation:
    queries: int
    videos: int
    missing_videos: list[str]
    ambiguous_videos: list[str]
    rows: list[MethodRow]  # the base first
    span_rows: list[Row]  # in the correct video, search's own first; none without intervals


def ablate(benchmark: Benchmark, methods: list[tuple[str, Method]], progress: Progress) -> Ablation:
    refolding = Refolding(benchmark, [method for _, method in methods])
    refolding.run(progress)
    return Ablation(
        queries=len(benchmark.labels),
        videos=len(benchmark.collection),
        missing_videos=benchmark.missing_videos,
        ambiguous_videos=benchmark.ambiguous_videos,
        rows=_method_rows(methods, refolding.trials, benchmark),
        span_rows=_span_rows(refolding.spans, benchmark) if any(benchmark.timed) else [],
    )


def list_methods(base: Choice, extra: Choices) -> list[tuple[str, Method]]:
    """Return each row's name and method: the base, its ablations, and then the extra ones."""

    def named(choice: Choice) -> tuple[str, Method]:
        if isinstance(choice, Method):
            return choice.name, choice
        return printable(os.fspath(choice)), load_method(choice)

    if isinstance(extra, Mapping):
        others = [(name, named(choice)[1]) for name, choice in extra.items()]
    else:
        others = list(map(named, [extra] if isinstance(extra, str | os.PathLike | Method) else extra))
    first = named(base)
    return list(dict.fromkeys([first, *ablations(first[1]).items(), *others]))


def _row(name: str, columns: Columns, base: Columns, benchmark: Benchmark) -> Row:
    differences: Columns = {metric: columns[metric] - base[metric] for metric in columns}
    return Row(name, metrics.means(columns), metrics.means(differences), intervals_95(benchmark.videos, differences))


def _method_rows(
    methods: list[tuple[str, Method]], trials: dict[Method, Trial], benchmark: Benchmark
) -> list[MethodRow]:
    columns = {}
    for method, trial in trials.items():
        ranks = [benchmark.rank(number, rows) for number, rows in enumerate(read_ranks(trial.ranks)[0].tolist())]
        columns[method] = metrics.ranking_columns(np.array(ranks))
    return [
        MethodRow(
            **vars(_row(name, columns[method], columns[methods[0][1]], benchmark)),
            method=method,
            moments=trials[method].moments,
            by_length=metrics.by_length(columns[method], benchmark),
            failed_videos=trials[method].failed,
        )
        for name, method in methods
    ]


def _span_rows(spans: dict[str, Floats], benchmark: Benchmark) -> list[Row]:
    spans = {SEARCH_SPAN: benchmark.collection.best_spans(benchmark.vectors, benchmark.pairs)} | spans
    columns = {name: metrics.span_columns(benchmark.overlaps(found)) for name, found in spans.items()}
    return [_row(name, columns[name], columns[SEARCH_SPAN], benchmark) for name in columns]
