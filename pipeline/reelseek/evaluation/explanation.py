"""The numbers behind one video's match with one query, at each step of the method."""

from dataclasses import dataclass

import numpy as np

from reelseek.arrays import Floats, Ints, rescale
from reelseek.database.snapshot import Snapshot
from reelseek.errors import ReelseekError, UsageError
from reelseek.evaluation.collection import Collection
from reelseek.method.graph import Graph, node_vectors, propagate
from reelseek.method.settings import Method
from reelseek.method.signals import boundary_signal
from reelseek.search.queries import Queries
from reelseek.search.results import Moment
from reelseek.tracks.picture.tables import key_filter, to_shard
from reelseek.tracks.ranking import SCORE_DECIMALS

NAMED_IN_AN_ERROR = 5


@dataclass(frozen=True)
class Curve:
    times_s: list[float]
    values: list[float]


@dataclass(frozen=True)
class Level:
    """Segment i lasts from `edges_s[i]` to `edges_s[i + 1]`."""

    name: str
    edges_s: list[float]
    before: list[float]  # each segment's cosine with the query
    after: list[float]  # its score after propagation


@dataclass(frozen=True)
class Window:
    """A stretch that has a graph of its own. Segments that reach into a neighbour's are cut at its ends."""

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
    moments: list[Moment]  # the spans that search gives, best first
    similarity: Curve  # each frame's cosine with the query, less its discount
    windows: list[Window]
    consensus: list[Moment]  # each stored moment, whose best scores make the video's
    notes: list[str]


def find_video(collection: Collection, name: str) -> int:
    if not (rows := collection.find(name)):
        raise ReelseekError(f"the index holds no video with the video_id, path or file name '{name}'")
    if len(rows) > 1:
        some = ", ".join(collection.uris[row] for row in rows[:NAMED_IN_AN_ERROR])
        raise UsageError(f"{len(rows)} videos are named '{name}'; give the path of one, such as {some}")
    return rows[0]


def explain(collection: Collection, query: Queries, row: int | None) -> Explanation:
    """With no row, of the top hit."""
    vectors = collection.encode(query)
    (hits,) = collection.search(Queries(query.ids, vectors=vectors), 1, row)
    hit, method = hits[0], collection.settings.method
    row = collection.uris.index(hit["uri"])
    key, duration_s = int(collection.keys[row]), float(collection.durations_s[row])
    ((_, times_s, frames),) = collection.frames([row])
    units, edges_s = rescale(frames.astype(np.float64)), np.append(times_s, duration_s)
    stored = collection.snapshot.tables["moments"].to_table(filter=key_filter([key]))
    scores = _listed(to_shard(stored).products(vectors)[0])
    return Explanation(
        query=query.texts[0] if query.texts else None,
        video_id=hit["video_id"],
        uri=hit["uri"],
        duration_s=duration_s,
        method=method.name,
        score=hit["score"],
        moments=[Moment(moment["start_s"], moment["end_s"], moment["score"]) for moment in hit["moments"]],
        similarity=Curve(_listed(times_s), _listed(similarity(collection.snapshot, frames, vectors[0]))),
        windows=[_window(g, units, edges_s, vectors[0], method) for g in collection.snapshot.graphs([key])[key]],
        consensus=list(map(Moment, stored["start_s"].to_pylist(), stored["end_s"].to_pylist(), scores)),
        notes=[],
    )


def similarity(snapshot: Snapshot, frames: Floats, query: Floats) -> Floats:
    """Each frame's cosine with the query, less its discount."""
    units, bank = rescale(frames.astype(np.float64)), snapshot.bank
    return units @ query - (snapshot.settings.method.discount * bank.familiarity(units) if bank else 0.0)


def best_per_slot(times_s: Floats, values: Floats, duration_s: float, count: int) -> Ints:
    """The best frame in each of so many equal slots, so that a short moment in a long video is seen."""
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
        places = np.arange(max(first, lag), min(stop, len(values) + lag))
        signal = Curve(_listed(edges_s[places]), _listed(values[places - lag]))
    return Window(float(edges_s[first]), float(edges_s[stop]), signal, levels)


def _listed(values: Floats) -> list[float]:
    return np.asarray(values, np.float64).round(SCORE_DECIMALS).tolist()
