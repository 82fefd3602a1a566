"""Run a search from end to end: retrieval on the latest commit, and then grounding if it is asked for."""

import threading
import weakref
from collections.abc import Generator
from contextlib import ExitStack, closing
from functools import partial

import pyarrow as pa

from reelseek.database.root import Root, latest_root
from reelseek.database.snapshot import Snapshot
from reelseek.errors import ReelseekError, UsageError
from reelseek.execution.local import LocalExecutor
from reelseek.execution.opening import open_executor
from reelseek.grounding.model.release import open_release
from reelseek.grounding.reranking import ground_results
from reelseek.grounding.work import ModelSpec
from reelseek.grounding.worker import require_extra, run_grounding
from reelseek.progress import Progress, silent
from reelseek.search.searcher import Searcher, Warn, warn_in_python
from reelseek.sources.originals import Original, find_original
from reelseek.storage.addresses import Location
from reelseek.tabular import Record
from reelseek.tracks.search import Queries, SearchOptions


class SearchService:
    """Keeps the last snapshot's vectors, and the last grounding model, ready for the next call.

    Several threads may search at once, but only one may ground.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._searcher: Searcher | None = None
        self._in_use = weakref.WeakValueDictionary[int, Searcher]()  # by commit: a call may outlast its own
        self._opening = threading.Lock()
        self._local = LocalExecutor()
        weakref.finalize(self, self._local.close)

    def __reduce__(self) -> tuple[type["SearchService"], tuple[str]]:
        return SearchService, (self.folder,)

    def latest_root(self) -> Root:
        if root := latest_root(self.folder, self._searcher.snapshot.root if self._searcher else None):
            return root
        raise ReelseekError(f"there is no index at {self.folder}; make one with `reelseek index VIDEOS`")

    def searcher(self) -> Searcher:
        """Return the searcher of the latest commit."""
        root = self.latest_root()
        with self._opening:
            searcher = self._in_use.get(root.number)
            if searcher is None or searcher.snapshot.root != root:
                searcher = self._searcher = self._in_use[root.number] = Searcher(Snapshot(self.folder, root))
            return searcher

    def answer(
        self,
        searcher: Searcher,
        queries: Queries,
        options: SearchOptions,
        ray: str | None = None,
        progress: Progress = silent,
        warn: Warn = warn_in_python,
    ) -> Generator[pa.RecordBatch, None, None]:
        """Yield the result records, in the queries' order. `warn` is told of queries that were cut."""
        candidates, spec = searcher.candidates(queries, options), None
        if options.ground is not None:
            _check_groundable(queries, searcher.videos)
            spec = grounding_model(options.ground)
        with ExitStack() as stack:
            executor = self._local if ray is None else stack.enter_context(open_executor(ray))
            batches = searcher.answer(queries, candidates, options, executor, progress, warn)
            stack.enter_context(closing(batches))
            if spec is None:
                yield from batches
                return
            ground = partial(run_grounding, executor, spec)
            for batch in batches:
                videos = searcher.rows_by_uri(batch["results"].flatten().field("uri"))
                yield ground_results(batch, partial(_original, videos), ground, options, progress)


def grounding_model(name: Location) -> ModelSpec:
    """Check a grounding model without loading it, so that a wrong one is told before a search and not after it."""
    require_extra()
    open_release(spec := ModelSpec.of(name))
    return spec


def _original(videos: dict[str, Record], uri: str) -> Original:
    return find_original(videos[uri])


def _check_groundable(queries: Queries, videos: pa.Table) -> None:
    if queries.texts is None:
        raise UsageError("grounding needs the queries' text, and these queries are vectors or images")
    if videos["width"].null_count == len(videos) > 0:  # only video has a width
        raise ReelseekError("grounding needs the videos, and this index holds only their ready-made features")
