"""A search from end to end: retrieval on the latest commit, and then grounding if it is asked for."""

import os
import threading
import weakref
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from reelseek.database.root import Root, latest_root
from reelseek.database.snapshot import Snapshot
from reelseek.errors import ReelseekError, UsageError
from reelseek.execution.placement import Placement
from reelseek.grounding.model.release import open_release
from reelseek.grounding.pools import LocalPool, open_pool
from reelseek.grounding.reranking import GROUND_TOP, check_options, ground_results
from reelseek.grounding.results import to_grounded_hits
from reelseek.grounding.work import ModelSpec
from reelseek.progress import Progress
from reelseek.search.queries import Queries
from reelseek.search.results import Hit, to_hits
from reelseek.search.searcher import Search, Searcher
from reelseek.sources.originals import Original, find_original
from reelseek.tabular import Record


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


class SearchService:
    """Keeps the last snapshot's vectors, and the last grounding model, ready for the next call.

    Several threads may search at once, but only one may ground.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._searcher: Searcher | None = None
        self._in_use = weakref.WeakValueDictionary[int, Searcher]()  # by commit: a call may outlast its own
        self._opening = threading.Lock()
        self._pool: LocalPool | None = None

    def __reduce__(self) -> tuple[type["SearchService"], tuple[str]]:
        return SearchService, (self.folder,)

    def latest_root(self) -> Root:
        if root := latest_root(self.folder, self._searcher.snapshot.root if self._searcher else None):
            return root
        raise ReelseekError(f"there is no index at {self.folder}; make one with `reelseek index VIDEOS`")

    def searcher(self, root: Root) -> Searcher:
        with self._opening:
            searcher = self._in_use.get(root.number)
            if searcher is None or searcher.snapshot.root != root:
                searcher = self._searcher = self._in_use[root.number] = Searcher(Snapshot(self.folder, root))
            return searcher

    def hits(
        self, root: Root, query: Queries, search: Search, grounding: Grounding | None, progress: Progress
    ) -> Sequence[Hit]:
        """Of one query."""
        (batch,) = self.answer(root, query, search, grounding, None, progress)
        hits = (to_hits if grounding is None else to_grounded_hits)(batch["results"][0])
        return [replace(hit, weak=None) for hit in hits] if query.visual else hits  # the bar is set for sentences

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
            _check_groundable(queries, searcher.snapshot.videos)
            open_release(grounding.spec)  # a wrong model is told before the search, not after it
            pool = stack.enter_context(open_pool(grounding.spec, ray)) if ray else self._local(grounding.spec)
            for batch in batches:
                found = rows_of(searcher.videos, batch["results"].flatten().field("uri"))
                yield ground_results(
                    batch,
                    partial(_original, found),
                    pool,
                    ground_top=grounding.top,
                    threshold=grounding.threshold,
                    progress=progress,
                )

    def _local(self, spec: ModelSpec) -> LocalPool:
        if self._pool is None or self._pool.spec != spec:
            if self._pool:
                self._pool.close()
            self._pool = LocalPool(spec)
            weakref.finalize(self, self._pool.close)
        return self._pool


def _original(videos: dict[str, Record], uri: str) -> Original:
    return find_original(videos[uri])


def rows_of(videos: pa.Table, uris: Sequence[str]) -> dict[str, Record]:
    """By URI. Those that the table lacks are left out."""
    return {row["uri"]: row for row in videos.filter(pc.is_in(videos["uri"], pa.array(uris, pa.string()))).to_pylist()}


def _check_groundable(queries: Queries, videos: pa.Table) -> None:
    if queries.texts is None:
        raise UsageError("grounding needs the queries' text, and these queries are vectors or images")
    if videos["width"].null_count == len(videos) > videos["video_key"].null_count:  # only video has a width
        raise ReelseekError("grounding needs the videos, and this index holds only their ready-made features")
