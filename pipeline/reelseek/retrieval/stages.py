"""The parts of a search that may run on any machine that sees the index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from reelseek.arrays import Floats, Ints, rescale, widen
from reelseek.binding import text_encoder
from reelseek.method.signals import changes
from reelseek.method.spans import SPANS, find_spans
from reelseek.retrieval.queries import MAX_CHARACTERS
from reelseek.retrieval.ranking import Board, Candidates, rank_videos
from reelseek.retrieval.scanning import scan
from reelseek.store.root import Settings
from reelseek.store.snapshot import Snapshot

SIMILARITIES_AT_ONCE = 1 << 20
VIDEOS_AT_ONCE = 8192
LARGE_FROM_QUERIES, LARGE_FROM_PRODUCTS = 128, 3e8  # a batch that repays loading torch

_kept_encoder = lru_cache(maxsize=2)(text_encoder)


@dataclass(frozen=True)
class Scan:
    candidates: Candidates
    moments: int  # that they have
    filtered: bool
    top_k: int
    exact: bool
    propagate: bool
    on_worker: bool  # a task has reserved no GPU


def encode_texts(
    texts: list[str], settings: Settings, prefix: str | None, on_worker: bool
) -> tuple[Floats, list[int], int]:
    """Their vectors, the positions of those that were cut, and the number of tokens that the model reads."""
    encoder = _kept_encoder(settings, on_worker)
    return *encoder.encode([text[:MAX_CHARACTERS] for text in texts], prefix), encoder.context_length


def rank_shards(numbers: Sequence[int], snapshot: Snapshot, vectors: Floats, how: Scan) -> Ints:
    top, moments = snapshot.root.settings.method.top, snapshot.moments
    if how.propagate:
        from reelseek.retrieval.propagation import graph_shards  # which imports SciPy

        return rank_videos(vectors, graph_shards(snapshot, numbers, how.candidates), how.candidates, top, how.top_k)
    board = Board(vectors, how.candidates, top, how.top_k)
    count = min(sum(moments.counts[number] for number in numbers), how.moments)
    run = partial(scan, moments.shards(numbers, how.candidates.hold if how.filtered else None), count, board)
    if len(vectors) < LARGE_FROM_QUERIES or len(vectors) * count < LARGE_FROM_PRODUCTS:
        run()
        return board.ranks()

    from reelseek.encoders.hardware import one_thread_per_call, pick_hardware
    from reelseek.retrieval import sieves

    hardware = pick_hardware(how.on_worker)
    with one_thread_per_call():
        if hardware.device.type != "cpu":
            run(sieves.gpu_sieve(vectors, hardware.device), sieves.GPU_PIECE_MOMENTS)
        else:
            run(None if how.exact else sieves.sketch_sieve(vectors, moments.sample(numbers, sieves.SAMPLE), hardware))
    return board.ranks()


def find_hit_spans(hits: tuple[Ints, Floats, Ints], snapshot: Snapshot, vectors: Floats) -> tuple[Floats, Floats]:
    """[hits, SPANS, 3], and each hit's margin: the most by which a frame's cosine exceeds its familiarity, or NaN.

    The hits come sorted by key, as their keys, their videos' durations and their queries.
    """
    keys, durations_s, queries = hits
    spans, margins = np.empty((len(keys), SPANS, 3)), np.full(len(keys), np.nan)
    bank, discount = snapshot.bank, snapshot.root.settings.method.discount
    waiting, held = dict[int, list[tuple[Ints, Floats, Floats, Floats]]](), 0  # by the number of frames

    def settle() -> None:
        """Videos of one length go together, as a call costs far more than a short video's arithmetic."""
        for group in waiting.values():
            places, similarities, changed, times_s = zip(*group, strict=True)
            videos, some = np.repeat(np.arange(len(group)), list(map(len, places))), np.concatenate(places)
            about = np.array(changed)[videos], np.array(times_s)[videos], durations_s[some]
            spans[some] = find_spans(np.concatenate(similarities), *about)
        waiting.clear()

    distinct = np.unique(keys)
    for group in (distinct[at : at + VIDEOS_AT_ONCE] for at in range(0, len(distinct), VIDEOS_AT_ONCE)):
        stored = snapshot.familiarity(group)
        for key, times_s, frames in snapshot.frames(group):
            first, stop = keys.searchsorted((key, key + 1))
            units, step = rescale(widen(frames)), max(SIMILARITIES_AT_ONCE // len(frames), 1)
            familiarity = stored[key] if key in stored else bank.familiarity(units) if bank else 0.0
            changed = changes(units)
            for some in (np.arange(at, min(at + step, stop)) for at in range(first, stop, step)):
                cosines = vectors[queries[some]] @ units.T
                waiting.setdefault(len(frames), []).append((some, cosines - discount * familiarity, changed, times_s))
                if bank:
                    margins[some] = (cosines - familiarity).max(axis=1)
                if (held := held + cosines.size) >= SIMILARITIES_AT_ONCE:
                    settle()
                    held = 0
    settle()
    return spans, margins
