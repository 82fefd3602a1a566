"""Compute everything that the index keeps of a video's content."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reelseek.arrays import Floats, rescale, widen
from reelseek.errors import BadVideoError
from reelseek.method.bank import Bank
from reelseek.method.graph import Graph
from reelseek.method.settings import Method


@dataclass(frozen=True)
class Recipe:
    """Holds all that folding needs. With no bank, moments get neither discount nor bonus."""

    method: Method
    bank: Bank | None = None


@dataclass(frozen=True)
class EmbeddedVideo:
    times_s: Floats
    vectors: Floats
    graphs: list[Graph]
    moment_starts_s: Floats
    moment_ends_s: Floats
    moments: Floats
    bank: Bank | None

    @cached_property
    def familiarity(self) -> Floats:
        """Return each frame's, which spans need and ranking does not. It is empty with no bank."""
        return self.bank.familiarity(rescale(widen(self.vectors))) if self.bank else np.zeros(0, np.float32)


def embed_video(times_s: Floats, vectors: Floats, duration_s: float, recipe: Recipe) -> EmbeddedVideo:
    """Fold a video's frames into moments. `vectors` must have their stored precision, so that they always cut alike."""
    from reelseek.method.moments import fold_video  # SciPy's signal package takes most of a second to import

    if not np.isfinite(vectors).all():
        raise BadVideoError("the encoder gave NaN or infinite values for it")
    graphs, starts, stops, moments = [], [], [], []
    for folded in fold_video(vectors, recipe.method, recipe.bank):
        graph = folded.graph  # a long video has many, so each is narrowed as it comes
        sources, targets = graph.sources.astype(np.int16), graph.targets.astype(np.int16)
        graphs.append(replace(graph, sources=sources, targets=targets, weights=graph.weights.astype(np.float16)))
        starts.append(folded.starts)
        stops.append(folded.stops)
        moments.append(folded.vectors.astype(np.float32))
    starts_s, ends_s = (np.append(times_s, duration_s)[np.concatenate(edges)] for edges in (starts, stops))
    return EmbeddedVideo(times_s, vectors, graphs, starts_s, ends_s, np.concatenate(moments), recipe.bank)
