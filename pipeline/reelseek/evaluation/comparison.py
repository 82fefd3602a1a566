"""Measure how two collections differ, as their model sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelseek.arrays import Floats, rescale
from reelseek.errors import ReelseekError
from reelseek.evaluation.benchmark import Benchmark
from reelseek.evaluation.collection import Collection
from reelseek.evaluation.discrepancy import KERNEL, Discrepancy, Sample, discrepancy
from reelseek.evaluation.labels import read_labels
from reelseek.method.graph import node_vectors
from reelseek.progress import Progress
from reelseek.storage.addresses import Location

SAMPLES = 2000  # of each kind of vector, from each index
OTHER_VIDEOS = 200  # that each query is set against
VIDEOS_AT_ONCE = 32
BINS = 40


@dataclass(frozen=True)
class Spread:
    count: int
    mean: float
    std: float
    histogram: list[int]  # between the comparison's `bin_edges`


@dataclass(frozen=True)
class Similarities:
    """Holds the cosines of queries to the best frame of their own video, and of other videos."""

    matching: Spread
    non_matching: Spread
    auc: float  # the chance that a matching one is the higher of a pair


@dataclass(frozen=True)
class Side:
    index: str
    videos: int
    method: str
    missing_videos: list[str]
    similarities: Similarities | None


@dataclass(frozen=True)
class Comparison:
    model: str | None
    kernel: str
    frames: Discrepancy | None  # each is None unless both sides have two or more
    segments: Discrepancy | None
    queries: Discrepancy | None
    sides: list[Side]
    bin_edges: list[float]
    notes: list[str]


def compare(
    collections: Sequence[Collection],
    annotations: Sequence[Location | None],
    features: Sequence[Location | None],
    progress: Progress,
) -> Comparison:
    notes = _check_alike(*collections)
    benchmarks = [_benchmark(*side, progress) for side in zip(collections, annotations, features, strict=True)]
    frames, segments = zip(*(_sample_videos(collection, progress) for collection in collections), strict=True)
    queries = [Sample(b.vectors, np.unique(b.videos, return_inverse=True)[1]) for b in benchmarks if b]
    found = [_similarities(benchmark) if benchmark else None for benchmark in benchmarks]
    values = [each for pair in found if pair for each in pair]
    edges = np.histogram_bin_edges(np.concatenate(values), BINS) if values else np.zeros(0)
    sides = []
    for collection, benchmark, pair in zip(collections, benchmarks, found, strict=True):
        folder, method = collection.folder, collection.settings.method.name
        missing = benchmark.missing_videos if benchmark else []
        sides.append(Side(folder, len(collection), method, missing, _summary(*pair, edges) if pair else None))
        if benchmark and not pair:
            notes.append(f"{folder} gives no similarities, which need a labelled video and one other")
    return Comparison(
        model=collections[0].settings.model,
        kernel=KERNEL,
        frames=discrepancy(*frames),
        segments=discrepancy(*segments),
        queries=discrepancy(*queries) if len(queries) == 2 else None,
        sides=sides,
        bin_edges=edges.tolist(),
        notes=notes,
    )


def _check_alike(first: Collection, second: Collection) -> list[str]:
    """Refuse two models, and return notes on lesser differences."""
    a, b = first.settings, second.settings
    same = a.model_digest == b.model_digest if a.model_digest and b.model_digest else a.model == b.model
    if not same or a.width != b.width:
        described = " and ".join(
            f"{c.folder} has model {c.settings.model or 'unnamed'} ({c.settings.width} wide)" for c in (first, second)
        )
        weights = ", with other weights" if (a.model, a.width) == (b.model, b.width) else ""
        raise ReelseekError(f"vectors of different models cannot be compared: {described}{weights}")
    notes = {
        "neither index names its model, so they are taken to share one": a.model is None,
        "the indexes have different methods, which adds to the segments' MMD": a.method != b.method,
        f"the indexes have {a.fps:g} and {b.fps:g} frames per second, which adds to the segments' MMD": a.fps != b.fps,
    }
    return [note for note, applies in notes.items() if applies]


def _some(count: int, limit: int) -> list[int]:
    return sorted(np.random.default_rng(0).choice(count, min(count, limit), replace=False).tolist())


def _benchmark(
    collection: Collection, annotations: Location | None, features: Location | None, progress: Progress
) -> Benchmark | None:
    if annotations is None:
        return None
    labels = read_labels(annotations)
    labels = [labels[position] for position in _some(len(labels), SAMPLES)]
    return Benchmark.of(labels, features, collection, progress)


def _sample_videos(collection: Collection, progress: Progress) -> tuple[Sample, Sample]:
    """Draw frames evenly from all, and from each video as many segments as frames, if it has so many."""
    counts, method = collection.videos["frame_count"].to_numpy(), collection.settings.method
    drawn = np.array(_some(int(counts.sum()), SAMPLES))
    owners = np.searchsorted(counts.cumsum(), drawn, side="right")
    drawn -= (counts.cumsum() - counts)[owners]
    wanted, frames, segments = np.unique(owners), {}, {}
    for at in range(0, len(wanted), VIDEOS_AT_ONCE):
        progress("Sampling", at, len(wanted))
        some = wanted[at : at + VIDEOS_AT_ONCE]
        graphs = collection.reader.graphs(collection.keys[some].tolist())
        for rows, _, vectors in collection.frames(some.tolist()):
            units, row = rescale(vectors.astype(np.float32)), rows[0]
            frames[row] = units[drawn[np.isin(owners, rows)]]
            cut = [(units[g.frames], g.levels[method.frame_level :] or g.levels) for g in graphs[collection.keys[row]]]
            nodes = np.vstack([level for window in cut for level in node_vectors(*window)])
            segments[row] = nodes[np.random.default_rng(row).permutation(len(nodes))[: len(frames[row])]]
    return _joined(frames), _joined(segments)


def _joined(by_row: dict[int, Floats]) -> Sample:
    return Sample(np.vstack(list(by_row.values())), np.repeat(list(by_row), list(map(len, by_row.values()))))


def _similarities(benchmark: Benchmark) -> tuple[Floats, Floats] | None:
    others, owners = set(_some(len(benchmark.collection), OTHER_VIDEOS)), dict[int, list[int]]()
    for number, truth in enumerate(benchmark.truth):
        for row in truth:
            owners.setdefault(row, []).append(number)
    matching, non_matching = list[float](), list[float]()
    for rows, _, vectors in benchmark.collection.frames(others | owners.keys()):
        units, own = rescale(vectors.astype(np.float32)), np.zeros(len(benchmark.vectors), bool)
        own[[number for row in rows for number in owners.get(row, [])]] = True
        matching += (benchmark.vectors[own] @ units.T).max(axis=1).tolist()
        if others.intersection(rows):
            non_matching += (benchmark.vectors[~own] @ units.T).max(axis=1).tolist()
    return (np.array(matching), np.sort(non_matching)) if matching and non_matching else None


def _summary(matching: Floats, non_matching: Floats, edges: Floats) -> Similarities:
    """Summarise the cosines, of which `non_matching` must be sorted."""

    def spread(values: Floats) -> Spread:
        return Spread(len(values), float(values.mean()), float(values.std()), np.histogram(values, edges)[0].tolist())

    beaten = np.searchsorted(non_matching, matching, "left") + np.searchsorted(non_matching, matching, "right")
    return Similarities(spread(matching), spread(non_matching), float(beaten.mean() / 2 / len(non_matching)))
