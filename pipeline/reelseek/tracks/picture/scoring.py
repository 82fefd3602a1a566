"""Encode queries and rank shards: the parts of a search that may run on any machine that sees the index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from reelseek.arrays import Floats, Ints
from reelseek.tracks.picture.index_model import text_encoder
from reelseek.tracks.picture.reader import PictureReader
from reelseek.tracks.picture.scanning import Prefilter, scan
from reelseek.tracks.picture.settings import Settings
from reelseek.tracks.picture.tables import Shard
from reelseek.tracks.ranking import Candidates, TopK, rank_videos
from reelseek.tracks.search import SearchOptions

MAX_CHARACTERS = 10_000  # far beyond any encoder's context; the rest is not even tokenised
LARGE_FROM_QUERIES, LARGE_FROM_PRODUCTS = 128, 3e8  # a batch that repays loading torch

_kept_encoder = lru_cache(maxsize=2)(text_encoder)


@dataclass(frozen=True)
class Scan:
    candidates: Candidates
    moments: int  # that they have
    options: SearchOptions
    on_cpu: bool  # a task on Ray has reserved no GPU
    repeated: bool  # other blocks of queries read the same shards


def encode_texts(
    texts: list[str], settings: Settings, prefix: str | None, on_cpu: bool
) -> tuple[Floats, list[int], int]:
    """Return the vectors, the positions of the texts that were cut, and the number of tokens that the model reads."""
    encode = _encode_recent if len(texts) == 1 else _encode
    return encode(tuple(text[:MAX_CHARACTERS] for text in texts), settings, prefix, on_cpu)


def _encode(
    texts: Sequence[str], settings: Settings, prefix: str | None, on_cpu: bool
) -> tuple[Floats, list[int], int]:
    encoder = _kept_encoder(settings, on_cpu)
    return *encoder.encode(texts, prefix), encoder.context_length


_encode_recent = lru_cache(256)(_encode)  # the page asks again for timelines, explanations and more results


def rank_shards(numbers: Sequence[int], reader: PictureReader, vectors: Floats, how: Scan) -> Ints:
    """Return each query's best ranks among these shards."""
    top, top_k, moments = reader.settings.method.top, how.options.top_k, reader.moments
    if how.options.propagate:
        from reelseek.tracks.picture.propagation import graph_shards  # which imports SciPy

        return rank_videos(vectors, graph_shards(reader, numbers, how.candidates), how.candidates, top, top_k)
    count = min(sum(moments.counts[number] for number in numbers), how.moments)
    choose, large = how.candidates.among if how.candidates.filtered else None, len(vectors) >= LARGE_FROM_QUERIES
    keep = not large or (how.repeated and moments.fit_in_cache)

    def run(prefilter: Prefilter | None = None, size: int = 0, sample: Shard | None = None) -> TopK:
        best = TopK(vectors, how.candidates, top, top_k)
        if sample and top == 1:
            best.expect(sample)
        scan(moments.shards(numbers, choose, keep), count, best, prefilter, size)
        return best

    if not large or len(vectors) * count < LARGE_FROM_PRODUCTS:
        return run().ranks()

    from reelseek.encoders.hardware import one_thread_per_call, pick_hardware
    from reelseek.tracks.picture import prefilters

    hardware = pick_hardware(how.on_cpu)
    with one_thread_per_call():
        if hardware.device.type != "cpu":
            return run(prefilters.gpu_prefilter(vectors, hardware.device), prefilters.GPU_PIECE_MOMENTS).ranks()
        if how.options.exact:
            return run().ranks()
        sample = moments.sample(numbers, prefilters.SAMPLE)
        best = run(prefilters.sketch_prefilter(vectors, sample.moments, hardware), prefilters.CPU_PIECE_MOMENTS, sample)
    return (run() if best.fell_short else best).ranks()
