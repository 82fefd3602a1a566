"""The parts of a search that may run on any machine that sees the index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from reelseek.arrays import Floats, Ints
from reelseek.database.root import Settings
from reelseek.database.snapshot import Snapshot
from reelseek.search.queries import MAX_CHARACTERS
from reelseek.tracks.picture.index_model import text_encoder
from reelseek.tracks.picture.scanning import Prefilter, scan
from reelseek.tracks.picture.tables import Shard
from reelseek.tracks.ranking import Candidates, TopK, rank_videos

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
    top, moments = snapshot.settings.method.top, snapshot.moments
    if how.propagate:
        from reelseek.tracks.picture.propagation import graph_shards  # which imports SciPy

        return rank_videos(vectors, graph_shards(snapshot, numbers, how.candidates), how.candidates, top, how.top_k)
    count = min(sum(moments.counts[number] for number in numbers), how.moments)
    choose, large = how.candidates.hold if how.filtered else None, len(vectors) >= LARGE_FROM_QUERIES

    def run(prefilter: Prefilter | None = None, size: int = 0, sample: Shard | None = None) -> TopK:
        board = TopK(vectors, how.candidates, top, how.top_k)
        if sample and top == 1:
            board.expect(sample)
        scan(moments.shards(numbers, choose, keep=not large), count, board, prefilter, size)
        return board

    if not large or len(vectors) * count < LARGE_FROM_PRODUCTS:
        return run().ranks()

    from reelseek.encoders.hardware import one_thread_per_call, pick_hardware
    from reelseek.tracks.picture import prefilters

    hardware = pick_hardware(how.on_worker)
    with one_thread_per_call():
        if hardware.device.type != "cpu":
            return run(prefilters.gpu_prefilter(vectors, hardware.device), prefilters.GPU_PIECE_MOMENTS).ranks()
        if how.exact:
            return run().ranks()
        sample = moments.sample(numbers, prefilters.SAMPLE)
        board = run(
            prefilters.sketch_prefilter(vectors, sample.moments, hardware), prefilters.CPU_PIECE_MOMENTS, sample
        )
    return (run() if board.fell_short else board).ranks()
