"""The parts of a search that may run on any machine that sees the index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from reelseek.arrays import Floats, Ints, rescale
from reelseek.binding import text_encoder
from reelseek.method.signals import changes
from reelseek.method.spans import SPANS, find_spans
from reelseek.retrieval.queries import MAX_CHARACTERS
from reelseek.retrieval.ranking import rank_videos
from reelseek.store.root import Settings
from reelseek.store.snapshot import Snapshot

SIMILARITIES_AT_ONCE = 1 << 21

_kept_encoder = lru_cache(maxsize=2)(text_encoder)


@dataclass(frozen=True)
class Scan:
    keys: Ints  # of the videos to rank
    narrow: bool  # they are so few that it pays to read only theirs
    top_k: int
    propagate: bool


def encode_texts(
    texts: list[str], settings: Settings, prefix: str | None, on_worker: bool
) -> tuple[Floats, list[int], int]:
    """Their vectors, the positions of those that were cut, and the number of tokens that the model reads."""
    encoder = _kept_encoder(settings, on_worker)  # a task has reserved no GPU
    return *encoder.encode([text[:MAX_CHARACTERS] for text in texts], prefix), encoder.context_length


def rank_shards(numbers: Sequence[int], snapshot: Snapshot, vectors: Floats, scan: Scan) -> Ints:
    top = snapshot.root.settings.method.top
    if scan.propagate:
        from reelseek.retrieval.propagation import graph_shards  # which imports SciPy

        return rank_videos(vectors, graph_shards(snapshot, numbers, scan.keys), scan.keys, top, scan.top_k)
    return rank_videos(
        vectors, snapshot.shards(scan.keys if scan.narrow else None, numbers), scan.keys, top, scan.top_k
    )


def find_hit_spans(hits: tuple[Ints, Floats, Ints], snapshot: Snapshot, vectors: Floats) -> tuple[Floats, Floats]:
    """[hits, SPANS, 3], and each hit's margin: the most by which a frame's cosine exceeds its familiarity, or NaN.

    The hits come sorted by key, as their keys, their videos' durations and their queries.
    """
    keys, durations_s, queries = hits
    spans, margins = np.empty((len(keys), SPANS, 3)), np.full(len(keys), np.nan)
    bank, discount = snapshot.bank, snapshot.root.settings.method.discount
    for key, times_s, frames in snapshot.frames(np.unique(keys).tolist()):
        first, stop = np.searchsorted(keys, [key, key + 1])
        units, step = rescale(frames.astype(np.float32)), max(SIMILARITIES_AT_ONCE // len(frames), 1)
        changed, familiarity = changes(units), bank.familiarity(units) if bank else 0.0
        for some in (slice(at, min(at + step, stop)) for at in range(first, stop, step)):
            cosines = vectors[queries[some]] @ units.T
            spans[some] = find_spans(cosines - discount * familiarity, changed, times_s, durations_s[first])
            if bank:
                margins[some] = (cosines - familiarity).max(axis=1)
    return spans, margins
