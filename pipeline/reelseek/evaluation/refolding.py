"""Rank videos and choose spans with methods other than the index's, from its stored frames. Nothing is written."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from reelseek.arrays import Floats, Ints, rescale
from reelseek.binding import encoded_bank, with_bank
from reelseek.errors import BadVideoError
from reelseek.evaluation.benchmark import Benchmark
from reelseek.evaluation.collection import Collection
from reelseek.evaluation.metrics import RANKS
from reelseek.evaluation.span_rules import RULES
from reelseek.method.bank import Bank
from reelseek.method.settings import METHODS, Method
from reelseek.method.video import EmbeddedVideo, Recipe, embed_video
from reelseek.progress import Progress
from reelseek.retrieval.queries import Queries
from reelseek.retrieval.ranking import Candidates, merge_ranks, rank_videos, read_ranks
from reelseek.store.banks import to_bank
from reelseek.store.vectors import Shard, to_shard, to_tables, vector_schemas

FRAMES_AT_ONCE = 8192  # in whole videos, so a longer video comes alone
PAPER_SPAN = "the paper's best interval"

Video = tuple[list[int], Floats, Floats]  # its rows, frame times and frame vectors


@dataclass
class Trial:
    """One method's results."""

    ranks: Ints
    moments: int = 0
    failed: list[str] = field(default_factory=list)  # URIs of videos that it cannot take, which then never rank

    @property
    def rows(self) -> Ints:
        """[queries, videos], best first."""
        return read_ranks(self.ranks)[0]


def _bank(collection: Collection, method: Method) -> Bank | None:
    own, settings = collection.settings, with_bank(replace(collection.settings, method=method))
    if own.bank and method.uses_bank and method.prefix == own.method.prefix:
        return collection.snapshot.bank
    return to_bank(encoded_bank(settings)) if settings.bank else None


class Refolding:
    """One pass over the frames fills `trials`, and `spans`: per rule, a span for each of the benchmark's pairs."""

    def __init__(self, collection: Collection, benchmark: Benchmark, queries: Queries, methods: list[Method]) -> None:
        self._collection = collection
        self._by_prefix = {collection.settings.method.prefix: benchmark.vectors}
        for method in (*methods, METHODS["paper"]):
            if method.prefix not in self._by_prefix:
                self._by_prefix[method.prefix] = collection.encode(queries, method=method)
        self._recipes = {method: Recipe(method, _bank(collection, method)) for method in (*methods, METHODS["paper"])}
        self.trials = {method: Trial(np.zeros((len(queries), 0), np.int64)) for method in methods}
        pairs, self._candidates = benchmark.pairs, Candidates(collection.keys)
        self.spans: dict[str, Floats] = {name: np.full((len(pairs), 3), np.nan) for name in (PAPER_SPAN, *RULES)}
        self._asked: dict[int, list[tuple[int, int]]] = {}  # by row: places among the pairs, and their queries
        for place, (number, row) in enumerate(pairs):
            self._asked.setdefault(row, []).append((place, number))

    def run(self, progress: Progress) -> None:
        done = 0
        for group in self._groups():
            with threadpool_limits(1, "blas"):  # as in indexing: the matrices are too small to share out
                for method, trial in self.trials.items():
                    self._rank(group, method, trial)
                for video in group:
                    self._choose_spans(video)
            done += sum(len(rows) for rows, _, _ in group)
            progress("Ablating", done, len(self._collection))

    def _groups(self) -> Iterator[list[Video]]:
        group, frames = list[Video](), 0
        for video in self._collection.frames(range(len(self._collection))):
            if group and frames + len(video[1]) > FRAMES_AT_ONCE:
                yield group
                group, frames = [], 0
            group.append(video)
            frames += len(video[1])
        yield group

    def _embed(self, video: Video, method: Method) -> EmbeddedVideo | None:
        rows, times_s, frames = video
        try:
            return embed_video(times_s, frames, self._collection.durations_s[rows[0]], self._recipes[method])
        except BadVideoError:
            return None

    def _as_stored(self, videos: dict[int, EmbeddedVideo]) -> Shard:
        settings = self._collection.settings
        assert settings.width
        schema = vector_schemas(settings.width, settings.precision)["moments"]
        return to_shard(to_tables(videos, {"moments": schema})["moments"])

    def _rank(self, group: list[Video], method: Method, trial: Trial) -> None:
        keys, videos = self._collection.keys, {}
        for video in group:
            if embedded := self._embed(video, method):
                videos[int(keys[video[0][0]])] = embedded
                trial.moments += len(embedded.moments)
            else:
                trial.failed += [self._collection.uris[row] for row in video[0]]
        if videos:
            queries, shard = self._by_prefix[method.prefix], self._as_stored(videos)
            ranks = rank_videos(queries, [shard], self._candidates, method.top, RANKS[-1])
            trial.ranks = merge_ranks(trial.ranks, ranks, RANKS[-1])

    def _choose_spans(self, video: Video) -> None:
        rows, times_s, frames = video
        if not (asked := [pair for row in rows for pair in self._asked.get(row, [])]):
            return
        units, edges_s = rescale(frames.astype(np.float64)), np.append(times_s, self._collection.durations_s[rows[0]])
        paper = self._embed(video, METHODS["paper"])
        for place, number in asked:
            similarities = units @ (query := self._by_prefix[None][number])
            for name, rule in RULES.items():
                self.spans[name][place] = rule(similarities, edges_s)
            if paper:
                best = (scores := paper.moments @ query).argmax()
                self.spans[PAPER_SPAN][place] = paper.moment_starts_s[best], paper.moment_ends_s[best], scores[best]
