"""A search from end to end: retrieval on the latest commit, and then grounding if it is asked for."""

import os
import weakref
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pyarrow as pa

from reelseek.errors import ReelseekError, UsageError
from reelseek.grounding.pools import LocalPool, open_pool
from reelseek.grounding.release import open_release
from reelseek.grounding.reranking import GROUND_TOP, check_options, ground_results
from reelseek.grounding.work import ModelSpec
from reelseek.progress import Progress
from reelseek.retrieval.queries import Queries
from reelseek.retrieval.searcher import Search, Searcher
from reelseek.runners.placement import Placement
from reelseek.store.root import Root
from reelseek.store.snapshot import Snapshot


@dataclass(frozen=True)
class Grounding:
    spec: ModelSpec
    top: int
    threshold: float

    @staticmethod
    def of(model: str | os.PathLike[str] | None, top: int | None, threshold: float | None) -> "Grounding | None":
        if model is None:
            if top is not None or threshold is not None:
                raise UsageError("--ground-top and --threshold need a model: give --ground")
            return None
        grounding = Grounding(ModelSpec.of(model), GROUND_TOP if top is None else top, threshold or 0.0)
        check_options(grounding.top, grounding.threshold)
        return grounding


class Answerer:
    """Keeps the last snapshot's vectors, and the last grounding model, ready for the next call."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._searcher: Searcher | None = None
        self._pool: LocalPool | None = None

    @property
    def last_root(self) -> Root | None:
        return self._searcher.snapshot.root if self._searcher else None

    def searcher(self, root: Root) -> Searcher:
        searcher = self._searcher
        if searcher is None or searcher.snapshot.root != root:
            searcher = self._searcher = Searcher(Snapshot(self._folder, root))
        return searcher

    def answer(
        self,
        root: Root,
        queries: Queries,
        search: Search,
        grounding: Grounding | None,
        ray: str | None,
        progress: Progress,
    ) -> Generator[pa.RecordBatch, None, None]:
        searcher = self.searcher(root)
        with ExitStack() as stack:
            placement = stack.enter_context(Placement(ray))
            batches = stack.enter_context(closing(searcher.answer(queries, search, placement, progress)))
            if grounding is None:
                yield from batches
                return
            videos = searcher.snapshot.videos
            durations_s = dict(zip(videos["uri"].to_pylist(), videos["duration_s"].to_pylist(), strict=True))
            _check_groundable(queries, videos)
            open_release(grounding.spec)  # a wrong model is told before the search, not after it
            pool = stack.enter_context(open_pool(grounding.spec, ray)) if ray else self._local(grounding.spec)
            for batch in batches:
                yield ground_results(
                    batch, durations_s, pool, ground_top=grounding.top, threshold=grounding.threshold, progress=progress
                )

    def _local(self, spec: ModelSpec) -> LocalPool:
        if self._pool is None or self._pool.spec != spec:
            if self._pool:
                self._pool.close()
            self._pool = LocalPool(spec)
            weakref.finalize(self, self._pool.close)
        return self._pool


def _check_groundable(queries: Queries, videos: pa.Table) -> None:
    if queries.texts is None:
        raise UsageError("grounding needs the queries' text, and these queries are vectors")
    if videos["width"].null_count == len(videos) > videos["video_key"].null_count:  # only video has a width
        raise ReelseekError("grounding needs the videos, and this index holds only their ready-made features")
