"""Build the graph over a video's segments, and propagate values through it."""

from dataclasses import dataclass

import numpy as np

from reelseek.arrays import Floats, Ints, rescale
from reelseek.errors import TooLongError
from reelseek.method.settings import Method

MAX_NODES = 16_000  # the dense system is then 2 GB, and node numbers fit 16 bits
TOO_LONG = "too long for method"


@dataclass(frozen=True)
class Graph:
    """Holds one window's graph. Nodes are numbered level by level; each edge is listed once, source < target."""

    frames: Ints  # the video's frames that the window is made of; everything below counts within these
    owned: tuple[int, int]  # the half-open stretch that this window, not a neighbour, gives moments for
    levels: list[Ints]
    sources: Ints
    targets: Ints
    weights: Floats


def too_long(method: Method) -> str:
    return (
        f"{TOO_LONG} {method.name}: its graph would have over {MAX_NODES:,} nodes; the default method takes any length"
    )


def most_frames(method: Method) -> int | None:
    """Return the method's limit on frames, if any, so that a longer video can be refused before it is encoded."""
    return MAX_NODES if method.beta and method.frame_level and not (method.window or method.max_frames) else None


def node_vectors(frames: Floats, levels: list[Ints]) -> list[Floats]:
    sums = (frames if len(level) > len(frames) else np.add.reduceat(frames, level[:-1], axis=0) for level in levels)
    return list(map(rescale, sums))


def find_edges(nodes: list[Floats], levels: list[Ints], method: Method) -> tuple[Ints, Ints, Floats]:
    """Return the edges' sources, targets and weights, sorted by source and then target."""
    if method.beta == 0:
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    offsets = np.cumsum([0, *map(len, nodes)])
    if offsets[-1] > MAX_NODES:
        raise TooLongError(too_long(method))
    blocks = []
    for number, level in enumerate(levels):
        keep = method.frame_k if method.frame_level and number == 0 else method.segment_k
        block = np.triu(_within_level(nodes[number], level, keep, method), 1)
        if number + 1 < len(levels):
            between = _visual(nodes[number], nodes[number + 1], method) * _overlap(level, levels[number + 1], method)
            block = np.hstack([block, method.cross * between])
        rows, columns = np.nonzero(block)
        blocks.append((rows + offsets[number], columns + offsets[number], block[rows, columns]))
    sources, targets, weights = map(np.concatenate, zip(*blocks, strict=True))
    return sources, targets, weights


def propagate(graph: Graph, values: Floats, method: Method) -> Floats:
    """Solve r = (1 - β)(I - βA)⁻¹ values. A column of `values` is a query's similarities, or a vector component."""
    if not len(graph.weights):
        return values
    system = np.eye(len(values))
    system[graph.sources, graph.targets] = system[graph.targets, graph.sources] = graph.weights
    degree = system.sum(axis=1, keepdims=True)
    if method.normalise == "row":
        system *= -method.beta / degree
    else:
        system *= -method.beta / np.sqrt(degree)
        system /= np.sqrt(degree).T
    system[np.diag_indices_from(system)] += 1
    if len(system) <= values.shape[1]:  # then one product is quicker than solving for each column
        return ((1 - method.beta) * np.linalg.inv(system)) @ values
    return (1 - method.beta) * np.linalg.solve(system, values)


def _visual(first: Floats, second: Floats, method: Method) -> Floats:
    return np.maximum(first @ second.T, 0) ** method.power


def _within_level(nodes: Floats, level: Ints, keep: int, method: Method) -> Floats:
    centres = (level[:-1] + level[1:]) / 2
    reach = np.diff(level).mean() * method.tau
    weights = _visual(nodes, nodes, method) + method.temporal * np.exp(-np.abs(centres[:, None] - centres) / reach)
    np.fill_diagonal(weights, 0)
    if keep and len(nodes) > keep + 1:
        np.put_along_axis(weights, np.argpartition(weights, -keep, axis=1)[:, :-keep], 0, axis=1)
        weights = (weights + weights.T) / 2
    return weights


def _overlap(fine: Ints, coarse: Ints, method: Method) -> Floats:
    shared = np.maximum(np.minimum(fine[1:, None], coarse[1:]) - np.maximum(fine[:-1, None], coarse[:-1]), 0)
    lengths, others = np.diff(fine)[:, None], np.diff(coarse)
    return shared / (lengths + others - shared if method.overlap == "iou" else np.sqrt(lengths * others))
