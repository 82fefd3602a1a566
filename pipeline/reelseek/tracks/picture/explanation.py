"""Work out the numbers behind one video's match with one query, at each step of the method."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reelseek.arrays import Floats, Ints, rescale
from reelseek.database.track_tables import key_filter
from reelseek.method.graph import Graph, node_vectors, propagate
from reelseek.method.settings import Method
from reelseek.method.signals import boundary_signal
from reelseek.method.timing import CLOCK_SLACK_S, held_frames
from reelseek.tabular import Record
from reelseek.tracks.picture.reader import PictureReader
from reelseek.tracks.picture.searcher import PictureSearcher
from reelseek.tracks.picture.tables import to_shard
from reelseek.tracks.ranking import SCORE_DECIMALS
from reelseek.tracks.search import Queries

TIMELINE_POINTS = 240


@dataclass(frozen=True)
class Span:
    start_s: float
    end_s: float
    score: float


@dataclass(frozen=True)
class Curve:
    times_s: list[float]
    values: list[float]


@dataclass(frozen=True)
class Level:
    """Holds the segments of one scale. Segment i lasts from `edges_s[i]` to `edges_s[i + 1]`."""

    name: str
    edges_s: list[float]
    before: list[float]  # each segment's cosine with the query
    after: list[float]  # its score after propagation


@dataclass(frozen=True)
class Window:
    """Holds a time range that has its own graph. Segments that reach into a neighbour's are cut at its ends."""

    start_s: float
    end_s: float
    signal: Curve  # empty if the method does not cut by one
    levels: list[Level]  # finest first


@dataclass(frozen=True)
class Explanation:
    query: str | None
    video_id: str
    uri: str
    duration_s: float
    method: str
    score: float
    moments: list[Span]  # the spans that search gives, best first
    similarity: Curve  # each frame's cosine with the query, less its discount
    windows: list[Window]
    consensus: list[Span]  # each stored moment, whose best scores make the video's
    notes: list[str]


def explain_match(
    picture: PictureSearcher, query: Queries, video: Record, score: float, spans: list[Span]
) -> Explanation:
    """Explain the score and the spans that a search gave to a row of the videos table."""
    reader, method, key = picture.reader, picture.settings.method, video["video_key"]
    vectors, _ = picture.encode(query)
    ((_, times_s, values),) = similarities(reader, [key], vectors[0])
    ((_, _, frames),) = reader.frames([key])
    units, edges_s = rescale(frames.astype(np.float64)), np.append(times_s, video["duration_s"])
    stored = reader.tables["moments"].to_table(filter=key_filter([key]))
    scores = _listed(to_shard(stored).products(vectors)[0])
    return Explanation(
        query=query.texts[0] if query.texts else None,
        video_id=video["video_id"],
        uri=video["uri"],
        duration_s=video["duration_s"],
        method=method.name,
        score=score,
        moments=spans,
        similarity=Curve(_listed(times_s), _listed(values)),
        windows=[_window(graph, units, edges_s, vectors[0], method) for graph in reader.graphs([key])[key]],
        consensus=list(map(Span, stored["start_s"].to_pylist(), stored["end_s"].to_pylist(), scores)),
        notes=[],
    )


def similarities(reader: PictureReader, keys: list[int], query: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield each video's key, its frames' times, and their cosines with the query less their discounts."""
    familiarity, discount = reader.familiarity(keys), reader.settings.method.discount
    for key, times_s, frames in reader.frames(keys):
        cosines = rescale(frames.astype(np.float64)) @ query
        yield key, times_s, cosines - discount * familiarity[key] if reader.settings.bank else cosines


def timeline(times_s: Floats, values: Floats, duration_s: float, fps: float) -> Curve:
    """Keep the best frame of each slot. A frame held for longer is kept too, with a second point where it goes."""
    ends_s, (held,) = np.append(times_s[1:], duration_s), held_frames(times_s[None], np.array([duration_s]), fps)
    long = np.flatnonzero(held & (ends_s - times_s > duration_s / TIMELINE_POINTS))
    kept = np.union1d(best_per_slot(times_s, values, duration_s, TIMELINE_POINTS), long)
    points_s = np.append(times_s[kept], ends_s[long] - 2 * CLOCK_SLACK_S)
    order = points_s.argsort()
    return Curve(points_s[order].tolist(), values[np.append(kept, long)[order]].round(4).tolist())


def best_per_slot(times_s: Floats, values: Floats, duration_s: float, count: int) -> Ints:
    """Return the best frame in each of so many equal slots, so that a short moment in a long video is seen."""
    slots = (times_s / duration_s * count).astype(int)
    order = np.lexsort((-values, slots))
    return order[np.unique(slots[order], return_index=True)[1]]


def _window(graph: Graph, units: Floats, video_edges_s: Floats, query: Floats, method: Method) -> Window:
    frames, (first, stop) = units[graph.frames], graph.owned
    edges_s = video_edges_s[np.append(graph.frames, graph.frames[-1] + 1)]
    nodes = np.concatenate(node_vectors(frames, graph.levels))
    before, after = nodes @ query, rescale(propagate(graph, nodes, method), method.node_norm) @ query
    levels, offset = [], 0
    for number, level in enumerate(graph.levels, not method.frame_level):
        owned = np.flatnonzero((level[1:] > first) & (level[:-1] < stop))
        bounds = level[owned[0] : owned[-1] + 2].clip(first, stop)
        scores = _listed(before[offset + owned]), _listed(after[offset + owned])
        levels.append(Level(f"level {number:d}" if number else "frames", _listed(edges_s[bounds]), *scores))
        offset += len(level) - 1
    signal = Curve([], [])
    if method.wavelet and not method.equal_segments and len(frames) > 2:
        values, lag = boundary_signal(frames, method)
        positions = np.arange(max(first, lag), min(stop, len(values) + lag))
        signal = Curve(_listed(edges_s[positions]), _listed(values[positions - lag]))
    return Window(float(edges_s[first]), float(edges_s[stop]), signal, levels)


def _listed(values: Floats) -> list[float]:
    return np.asarray(values, np.float64).round(SCORE_DECIMALS).tolist()
