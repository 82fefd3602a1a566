"""Fold propagation and consensus into moment vectors, so that a search is a matrix product."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reelseek.arrays import SHORTEST_LENGTH, Floats, Ints, rescale
from reelseek.method.bank import Bank
from reelseek.method.graph import Graph, find_edges, node_vectors, propagate
from reelseek.method.segments import find_levels
from reelseek.method.settings import Method

WINDOW_OVERLAP = 1 / 8  # of a window: every frame's moment is made with context on both sides


@dataclass(frozen=True)
class Folded:
    """Holds a window's graph and the moments it owns."""

    graph: Graph
    starts: Ints  # the frame of the video at which each moment begins
    stops: Ints
    vectors: Floats  # not of unit length


def fold_video(frames: Floats, method: Method, bank: Bank | None = None) -> Iterator[Folded]:
    """Segment, link and fold a video's frame embeddings, window by window."""
    for chosen, owned in _windows(len(frames), method):
        window = rescale(frames[chosen].astype(np.float64))
        levels = find_levels(window, method)
        nodes = node_vectors(window, levels)
        graph = Graph(chosen, owned, levels, *find_edges(nodes, levels, method))
        spread = rescale(propagate(graph, np.concatenate(nodes), method), method.node_norm)
        starts, stops, vectors = consensus(graph, spread, method)
        edges = np.append(chosen, chosen[-1] + 1)
        vectors = rescale(vectors, method.moment_norm)
        if bank:
            vectors += np.outer(_offsets(vectors, len(frames), method, bank), bank.common)
        yield Folded(graph, edges[starts], edges[stops], vectors)


def propagate_queries(frames: Floats, graph: Graph, queries: Floats, method: Method, bank: Bank | None) -> Floats:
    """Return folding's [moments, queries] products, found as the paper finds them: one column per query."""
    nodes = np.concatenate(node_vectors(rescale(frames[graph.frames].astype(np.float64)), graph.levels))
    # The vectors travel along only for their lengths, by which some methods divide, and their familiarity.
    carried = nodes if method.node_norm or method.moment_norm or bank else nodes[:, :0]

    def divided(values: Floats, power: float) -> Floats:
        lengths = np.linalg.norm(values[:, len(queries) :], axis=1, keepdims=True)
        return values / np.maximum(lengths, SHORTEST_LENGTH) ** power

    spread = divided(propagate(graph, np.hstack([nodes @ queries.T, carried]), method), method.node_norm)
    products, vectors = np.hsplit(divided(consensus(graph, spread, method)[2], method.moment_norm), [len(queries)])
    if bank:
        products += np.outer(_offsets(vectors, len(frames), method, bank), queries @ bank.common)
    return products


def _offsets(moments: Floats, frame_count: int, method: Method, bank: Bank) -> Floats:
    """Return what each moment's score gains for any sentence. A longer video is likelier to hold the answer."""
    return method.length_bonus * math.log(frame_count) - method.discount * bank.familiarity(moments)


def consensus(graph: Graph, values: Floats, method: Method) -> tuple[Ints, Ints, Floats]:
    """Return the start and stop of each owned stretch between cuts, and the weighted mean of the nodes over it.

    Without consensus, each node that reaches into the owned stretch is a moment of its own.
    """
    first, stop = graph.owned
    if not method.consensus:
        starts = np.concatenate([level[:-1] for level in graph.levels])
        stops = np.concatenate([level[1:] for level in graph.levels])
        owned = (stops > first) & (starts < stop)
        return starts[owned], stops[owned], values[owned]
    starts = np.unique(np.concatenate([[first], *graph.levels]))
    starts = starts[(starts >= first) & (starts < stop)]
    total, weight, offset = np.zeros((len(starts), values.shape[1])), np.zeros(len(starts)), 0
    for level in graph.levels:
        over = np.searchsorted(level, starts, side="right") - 1
        share = np.diff(level)[over] ** -float(method.duration)
        total += share[:, None] * values[offset + over]
        weight += share
        offset += len(level) - 1
    return starts, np.append(starts[1:], stop), total / weight[:, None]


def _windows(count: int, method: Method) -> Iterator[tuple[Ints, tuple[int, int]]]:
    if method.max_frames and count > method.max_frames:
        yield np.linspace(0, count - 1, method.max_frames).round().astype(int), (0, method.max_frames)
    elif not method.window or count <= method.window:
        yield np.arange(count), (0, count)
    else:
        margin = round(method.window * WINDOW_OVERLAP / 2)
        parts = math.ceil(count / (method.window - 2 * margin))
        for part in range(parts):
            first, stop = part * count // parts, (part + 1) * count // parts
            start = max(first - margin, 0)
            yield np.arange(start, min(stop + margin, count)), (first - start, stop - start)
