"""The Python interface."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from reelseek.arrays import Floats
from reelseek.encoders.catalog import canonical_name
from reelseek.errors import ReelseekError, UsageError
from reelseek.indexing.job import IndexJob
from reelseek.indexing.options import Options
from reelseek.indexing.removal import remove_videos
from reelseek.indexing.report import Report
from reelseek.media.entries import local_path
from reelseek.method.settings import Method, load_method
from reelseek.progress import Progress, silent
from reelseek.retrieval.output import check_output, write_results
from reelseek.retrieval.queries import QueryInput, as_queries
from reelseek.retrieval.results import RESULT_SCHEMA, Hit, to_hits
from reelseek.retrieval.searcher import Searcher
from reelseek.store.root import Root, latest_root
from reelseek.store.snapshot import Snapshot
from reelseek.store.status import Status, read_status

Location = str | os.PathLike[str]


class Index:
    """A searchable collection of videos in the folder `path`, which the first `add` creates.

    Each call sees the latest commit, also one made by another process.
    """

    def __init__(self, path: Location = "reelseek-index") -> None:
        self.path = Path(local_path(path))
        self._cached: Searcher | None = None

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    def add(
        self,
        *sources: Location | Iterable[Location],
        features: Location | Iterable[Location] | None = None,
        model: Location | None = None,
        fps: float | None = None,
        method: Location | Method | None = None,
        exclude: str | Sequence[str] = (),
        retry_failed: bool = False,
        dry_run: bool = False,
        progress: Progress = silent,
    ) -> Report:
        """Bring the index up to date with files, folders, globs and manifests, or with ready-made `features`.

        `model`, `fps` and `method` are fixed by the first video stored; later calls can leave them out.
        Videos that fail are listed in the report, and raise nothing.
        """
        if bool(sources) == (features is not None):
            raise UsageError("give either sources of video or features, and not both")
        options = Options(
            features=features is not None,
            model=None if model is None else canonical_name(model),
            fps=fps,
            method=method if method is None or isinstance(method, Method) else load_method(method),
            exclude=[exclude] if isinstance(exclude, str) else list(exclude),
            retry_failed=retry_failed,
        )
        job = IndexJob(self.path, _flatten(sources if features is None else [features]), options, progress)
        return job.rehearse() if dry_run else job.run()

    def search(self, query: str | Floats | Sequence[float], *, top_k: int = 10, where: str | None = None) -> list[Hit]:
        """The best videos for a sentence or a query vector, among those that satisfy the SQL condition `where`."""
        (batch,) = self._searcher().answer(as_queries([query]), top_k, where, silent)
        return to_hits(batch["results"][0])

    def retrieve(
        self, queries: QueryInput, *, top_k: int = 10, where: str | None = None, progress: Progress = silent
    ) -> pa.Table:
        """One result record per query. `queries` is a file, a list, a mapping from ids, a matrix or a table."""
        batches = self._searcher().answer(as_queries(queries), top_k, where, progress)
        return pa.Table.from_batches(batches, RESULT_SCHEMA)

    def retrieve_to(
        self,
        queries: QueryInput,
        output: Location,
        *,
        top_k: int = 10,
        where: str | None = None,
        progress: Progress = silent,
    ) -> int:
        """Like `retrieve`, but streams the records to a .jsonl or .parquet file and returns their number."""
        target = Path(local_path(output))
        check_output(target, queries)
        searcher, read = self._searcher(), as_queries(queries)
        write_results(searcher.answer(read, top_k, where, progress), target)
        return len(read)

    def status(self) -> Status:
        return read_status(Snapshot(self.path, self._root()))

    def remove(self, *targets: Location | Iterable[Location], undo: bool = False) -> list[str]:
        """Take videos out by path, folder or video_id, and keep `add` from bringing them back. Returns their URIs.

        With `undo`, the next `add` indexes them again. No video file is ever touched.
        """
        self._root()
        return remove_videos(self.path, _flatten(targets), undo)

    def _root(self) -> Root:
        if root := latest_root(self.path):
            return root
        raise ReelseekError(f"there is no index at {self.path}; make one with `reelseek index VIDEOS`")

    def _searcher(self) -> Searcher:
        root, searcher = self._root(), self._cached
        if searcher is None or searcher.snapshot.root != root:
            searcher = self._cached = Searcher(Snapshot(self.path, root))
        return searcher


def _flatten(groups: Iterable[Location | Iterable[Location]]) -> list[Location]:
    locations = [item for group in groups for item in ([group] if isinstance(group, str | os.PathLike) else group)]
    if not locations:
        raise UsageError("give at least one path")
    return locations
