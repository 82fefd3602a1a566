"""Convert the `frames`, `graphs` and `moments` tables to and from arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa

from reelseek.arrays import Floats, Ints, ranges, run_bounds, widen
from reelseek.method.graph import Graph
from reelseek.method.video import EmbeddedVideo

FAMILIARITY = "familiarity"


def _field(name: str, kind: pa.DataType, about: str) -> pa.Field:
    return pa.field(name, kind, metadata={"about": about})


def _packed(kind: pa.DataType) -> pa.DataType:
    return pa.large_list(pa.field("item", kind, metadata={"lance-encoding:compression": "zstd"}))


FAMILIARITY_COLUMN = _field(
    FAMILIARITY, pa.large_list(pa.float32()), "In a video's first row, each frame's; else empty."
)


def picture_schemas(width: int, precision: str) -> dict[str, pa.Schema]:
    frame = pa.list_(pa.from_numpy_dtype(np.dtype(precision)), width)
    moment = pa.list_(pa.float16() if precision == "float16" else pa.float32(), width)
    frames = [
        _field("times_s", pa.large_list(pa.float64()), "Each frame's time from the first displayed frame."),
        _field("vectors", pa.large_list(frame), "Each frame's embedding. One row holds a whole video."),
    ]
    graphs = [
        _field("frames", _packed(pa.int32()), "Which of the video's frames make up this window. One row per window."),
        _field("owned_start", pa.int32(), "The window gives moments from this position in `frames`..."),
        _field("owned_stop", pa.int32(), "...up to this one."),
        _field("level_bounds", _packed(pa.int32()), "Per level, finest first: 0, each cut, and the window's length."),
        _field("edge_counts", _packed(pa.int32()), "Per node, its number of edges to later nodes."),
        _field("edge_steps", _packed(pa.int32()), "Each edge's target, less the target of the edge before it."),
        _field("edge_weights", _packed(pa.float16()), "Each edge's weight, before normalisation."),
        FAMILIARITY_COLUMN,
    ]
    moments = [
        _field("start_s", pa.float64(), "One row per moment. A video's rows are adjacent, in one fragment."),
        _field("end_s", pa.float64(), "Where the next moment starts, or the video ends."),
        _field("vector", moment, "Scored by dot product; not of unit length."),
    ]
    return {"frames": pa.schema(frames), "graphs": pa.schema(graphs), "moments": pa.schema(moments)}


def to_rows(video: EmbeddedVideo) -> dict[str, Sequence[Any]]:
    graphs = zip(*map(_graph_values, video.graphs), strict=True)
    familiarity = [video.familiarity] + [video.familiarity[:0]] * (len(video.graphs) - 1)
    return {
        "frames": ([video.times_s], [video.vectors]),
        "graphs": (*graphs, familiarity),
        "moments": (video.moment_starts_s, video.moment_ends_s, video.moments),
    }


def _graph_values(graph: Graph) -> tuple[Any, ...]:
    nodes = sum(len(level) - 1 for level in graph.levels)
    counts, steps = np.bincount(graph.sources, minlength=nodes), np.diff(graph.targets, prepend=0)
    return graph.frames, *graph.owned, np.concatenate(graph.levels), counts, steps, graph.weights


def read_lists(column: pa.ChunkedArray) -> Iterator[Any]:
    """Yield each row's list as an array, with no copy. A null is empty."""
    for chunk in column.chunks:
        values = matrix(chunk.values) if pa.types.is_fixed_size_list(chunk.type.value_type) else chunk.values.to_numpy()
        yield from (values[start:stop] for start, stop in pairwise(chunk.offsets.to_pylist()))


def read_frames(table: pa.Table) -> Iterator[tuple[int, Floats, Floats]]:
    return zip(table["video_key"].to_pylist(), read_lists(table["times_s"]), read_lists(table["vectors"]), strict=True)


def read_graphs(table: pa.Table) -> list[Graph]:
    graphs, lists = [], ("frames", "level_bounds", "edge_counts", "edge_steps", "edge_weights")
    columns = (
        *(read_lists(table[name]) for name in lists),
        *(table[f"owned_{e}"].to_pylist() for e in ("start", "stop")),
    )
    for frames, bounds, counts, steps, weights, first, stop in zip(*columns, strict=True):
        levels, sources = np.split(bounds, np.flatnonzero(bounds == 0)[1:]), np.repeat(np.arange(len(counts)), counts)
        graphs.append(Graph(frames, (first, stop), levels, sources, steps.cumsum(), weights))
    return graphs


def matrix(vectors: pa.FixedSizeListArray) -> Floats:
    return vectors.flatten().to_numpy().reshape(len(vectors), vectors.type.list_size)


@dataclass(frozen=True)
class Shard:
    """Holds whole videos' moment vectors: the video `keys[i]` owns the rows `bounds[i]:bounds[i + 1]`."""

    keys: Ints
    bounds: Ints
    moments: Floats  # as stored

    def products(self, queries: Floats) -> Floats:
        return queries @ widen(self.moments).T

    def part(self, first: int, stop: int) -> "Shard":
        bounds = self.bounds[first : stop + 1]
        return Shard(self.keys[first:stop], bounds - bounds[0], self.moments[bounds[0] : bounds[-1]])

    def pieces(self, moments: int) -> Iterator["Shard"]:
        return starmap(self.part, whole_videos(self.bounds, moments))

    def only(self, videos: Ints) -> "Shard | None":
        if len(videos) in (0, len(self.keys)):
            return self if len(videos) else None
        counts = np.diff(self.bounds)[videos]
        rows = ranges(self.bounds[videos], counts)
        return Shard(self.keys[videos], np.append(0, counts.cumsum()), self.moments[rows])


def whole_videos(bounds: Ints, moments: int) -> Iterator[tuple[int, int]]:
    """Yield runs of videos with at most so many moments, or of one video that has more."""
    first = 0
    while first < len(bounds) - 1:
        stop = max(int(bounds.searchsorted(bounds[first] + moments, "right")) - 1, first + 1)
        yield first, stop
        first = stop


def stacked(vectors: pa.ChunkedArray) -> Floats:
    chunks = list(map(matrix, vectors.chunks))
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def to_shard(table: pa.Table) -> Shard:
    bounds = run_bounds(keys := table["video_key"].to_numpy())
    return Shard(keys[bounds[:-1]], bounds, stacked(table["vector"]))
