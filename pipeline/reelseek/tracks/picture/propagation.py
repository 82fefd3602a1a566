"""Score videos as the paper does: each query's similarities go through the stored graphs. No moment vector is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reelseek.arrays import Floats, Ints
from reelseek.method.bank import Bank
from reelseek.method.graph import Graph
from reelseek.method.moments import propagate_queries
from reelseek.method.settings import Method
from reelseek.tracks.picture.reader import PictureReader
from reelseek.tracks.ranking import Candidates

MOMENTS_AT_ONCE = 4096  # so few that a whole block of queries goes through each graph together


@dataclass(frozen=True)
class GraphShard:
    keys: Ints
    bounds: Ints
    windows: list[tuple[Floats, Graph]]  # each with its video's frames
    method: Method
    bank: Bank | None

    def products(self, queries: Floats) -> Floats:
        return np.vstack([propagate_queries(*window, queries, self.method, self.bank) for window in self.windows]).T


def graph_shards(reader: PictureReader, numbers: Sequence[int], candidates: Candidates) -> Iterator[GraphShard]:
    for number in numbers:
        layout = reader.moments.layout(number)
        wanted = candidates.among(layout.keys)
        if not len(wanted):
            continue
        keys, counts = layout.keys[wanted], np.diff(layout.bounds)[wanted]
        starts = np.flatnonzero(np.diff(counts.cumsum() // MOMENTS_AT_ONCE)) + 1
        for some, lengths in zip(np.split(keys, starts), np.split(counts, starts), strict=True):
            frames = {key: vectors for key, _, vectors in reader.frames(some)}
            graphs = reader.graphs(some)
            windows = [(frames[key], graph) for key in some.tolist() for graph in graphs[key]]
            yield GraphShard(some, np.append(0, lengths.cumsum()), windows, reader.settings.method, reader.bank)
