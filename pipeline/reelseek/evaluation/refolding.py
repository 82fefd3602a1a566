"""Rank videos and choose spans with methods other than the index's, from its stored frames. Nothing is written."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelseek.arrays import Floats, Ints, rescale
from reelseek.errors import BadVideoError
from reelseek.evaluation.benchmark import Benchmark
from reelseek.evaluation.collection import Collection
from reelseek.evaluation.metrics import RANKS
from reelseek.evaluation.span_rules import RULES
from reelseek.execution.local import LocalExecutor
from reelseek.method.bank import Bank
from reelseek.method.settings import METHODS, Method
from reelseek.method.video import EmbeddedVideo, Recipe, embed_video
from reelseek.parallel import single_threaded_blas, usable_cores
from reelseek.progress import Progress
from reelseek.tracks.columns import to_table
from reelseek.tracks.picture.index_model import encoded_bank, to_bank, with_bank
from reelseek.tracks.picture.tables import picture_schemas, to_shard
from reelseek.tracks.ranking import Candidates, merge_ranks, rank_videos

FRAMES_AT_ONCE = 4096  # in whole videos, so a longer video comes alone
PAPER_SPAN = "the paper's best interval"

VideoFrames = tuple[list[int], Floats, Floats, float]  # its rows, frame times, frame vectors and duration
Ranked = tuple[Ints, int, list[int]]  # ranks, the number of moments, and the rows of the videos that failed


@dataclass
class Trial:
    """Holds one method's results."""

    ranks: Ints
    moments: int = 0
    failed: list[str] = field(default_factory=list)  # URIs of videos that it cannot take, which then never rank


def _bank(collection: Collection, method: Method) -> Bank | None:
    own, settings = collection.settings, with_bank(replace(collection.settings, method=method))
    if own.bank and method.uses_bank and method.prefix == own.method.prefix:
        return collection.reader.bank
    return to_bank(encoded_bank(settings)) if settings.bank else None


def _embed(video: VideoFrames, recipe: Recipe) -> EmbeddedVideo | None:
    try:
        return embed_video(*video[1:], recipe)
    except BadVideoError:
        return None


def _rank(
    part: tuple[dict[int, VideoFrames], Candidates], schema: pa.Schema, trials: list[tuple[Recipe, Floats]]
) -> list[Ranked]:
    """Fold the videos, given by key, with each recipe, and rank them as stored for its queries."""
    group, candidates = part
    results = []
    for recipe, queries in trials:
        videos = {key: embedded for key, video in group.items() if (embedded := _embed(video, recipe))}
        moments = {key: (video.moment_starts_s, video.moment_ends_s, video.moments) for key, video in videos.items()}
        shards = [to_shard(to_table(moments, schema))] if videos else []
        ranks = rank_videos(queries, shards, candidates, recipe.method.top, RANKS[-1])
        failed = [row for key, video in group.items() if key not in videos for row in video[0]]
        results.append((ranks, sum(len(video.moments) for video in videos.values()), failed))
    return results


class Refolding:
    """Fills `trials` in one pass over the frames, and `spans`: per rule, a span for each of the benchmark's pairs."""

    def __init__(self, benchmark: Benchmark, methods: list[Method]) -> None:
        self._collection = collection = benchmark.collection
        self._by_prefix = {collection.settings.method.prefix: benchmark.vectors}
        for method in (*methods, METHODS["paper"]):
            if method.prefix not in self._by_prefix:
                self._by_prefix[method.prefix] = collection.encode(benchmark.queries, method=method)
        self._recipes = {method: Recipe(method, _bank(collection, method)) for method in (*methods, METHODS["paper"])}
        self.trials = {method: Trial(np.zeros((len(benchmark.queries), 0), np.int64)) for method in methods}
        pairs = benchmark.pairs
        self.spans: dict[str, Floats] = {name: np.full((len(pairs), 3), np.nan) for name in (PAPER_SPAN, *RULES)}
        self._asked: dict[int, list[tuple[int, int]]] = {}  # by row: positions among the pairs, and their queries
        for position, (number, row) in enumerate(pairs):
            self._asked.setdefault(row, []).append((position, number))

    def run(self, progress: Progress) -> None:
        collection, settings, done = self._collection, self._collection.settings, 0
        assert settings.width
        schema, candidates = picture_schemas(settings.width, settings.precision)["moments"], Candidates(collection.keys)
        trials = [(self._recipes[method], self._by_prefix[method.prefix]) for method in self.trials]
        frames = pc.sum(collection.videos["frame_count"]).as_py()
        executor = LocalExecutor(max(min(usable_cores(), frames // FRAMES_AT_ONCE), 1))
        sent = deque[dict[int, VideoFrames]]()

        def parts() -> Iterator[tuple[dict[int, VideoFrames], Candidates]]:
            for group in self._groups():
                sent.append(group)
                yield group, candidates.only(np.concatenate([video[0] for video in group.values()]))

        with single_threaded_blas():  # as in indexing: the matrices are too small to share out
            for results in executor.map(_rank, parts(), schema, trials):
                for trial, (ranks, moments, failed) in zip(self.trials.values(), results, strict=True):
                    trial.ranks, trial.moments = merge_ranks(trial.ranks, ranks, RANKS[-1]), trial.moments + moments
                    trial.failed += [collection.uris[row] for row in failed]
                for video in sent.popleft().values():
                    self._choose_spans(video)
                    done += len(video[0])
                progress("Ablating", done, len(collection))

    def _groups(self) -> Iterator[dict[int, VideoFrames]]:
        collection, group, held = self._collection, dict[int, VideoFrames](), 0
        for rows, times_s, frames in collection.frames(range(len(collection))):
            if group and held + len(frames) > FRAMES_AT_ONCE:
                yield group
                group, held = {}, 0
            group[int(collection.keys[rows[0]])] = rows, times_s, frames, collection.durations_s[rows[0]]
            held += len(frames)
        yield group

    def _choose_spans(self, video: VideoFrames) -> None:
        rows, times_s, frames, duration_s = video
        if not (asked := [pair for row in rows for pair in self._asked.get(row, [])]):
            return
        units, edges_s = rescale(frames.astype(np.float64)), np.append(times_s, duration_s)
        paper = _embed(video, self._recipes[METHODS["paper"]])
        for position, number in asked:
            similarities = units @ (query := self._by_prefix[None][number])
            for name, rule in RULES.items():
                self.spans[name][position] = rule(similarities, edges_s)
            if paper:
                best = (scores := paper.moments @ query).argmax()
                self.spans[PAPER_SPAN][position] = paper.moment_starts_s[best], paper.moment_ends_s[best], scores[best]
