"""The Python interface."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from reelseek.answering import Answerer, Grounding
from reelseek.arrays import Floats
from reelseek.encoders.catalog import canonical_name
from reelseek.errors import ReelseekError, UsageError
from reelseek.grounding.results import GROUNDED_SCHEMA, count_failed, to_grounded_hits
from reelseek.indexing.job import index_sources
from reelseek.indexing.options import Options
from reelseek.indexing.removal import remove_videos
from reelseek.indexing.report import Report
from reelseek.indexing.reprocess import rehearse, reprocess
from reelseek.indexing.run import Run
from reelseek.media.entries import locate
from reelseek.method.settings import Method, load_method
from reelseek.places.addresses import is_remote
from reelseek.progress import Progress, silent
from reelseek.retrieval.output import Retrieved, check_output, write_results
from reelseek.retrieval.queries import QueryInput, as_queries
from reelseek.retrieval.results import RESULT_SCHEMA, Hit, to_hits
from reelseek.retrieval.searcher import Search
from reelseek.store.root import Root, latest_root
from reelseek.store.snapshot import Snapshot
from reelseek.store.status import Status, read_status

Location = str | os.PathLike[str]


class Index:
    """A searchable collection of videos in the folder or object-store prefix `path`, which the first `add` creates.

    Each call sees the latest commit, also one made by another process. Calls that take `ray` run on this machine
    if it is None, and otherwise on Ray: "local" starts one, and "auto" or "HOST:PORT" joins a cluster.
    """

    def __init__(self, path: Location = "reelseek-index") -> None:
        self._folder = locate(path)
        self.path = self._folder if is_remote(self._folder) else Path(self._folder)
        self._answerer = Answerer(self._folder)

    def __repr__(self) -> str:
        return f"Index({self._folder!r})"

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
        ray: str | None = None,
        progress: Progress = silent,
    ) -> Report:
        """Bring the index up to date with files, folders, globs and manifests, or with ready-made `features`.

        `model`, `fps` and `method` are fixed by the first video stored; later calls can leave them out.
        Videos that fail are listed in the report, and raise nothing.
        """
        if bool(sources) == (features is not None):
            raise UsageError("give either sources of video or features, and not both")
        options = replace(
            _options(model, fps, method, retry_failed),
            features=features is not None,
            exclude=[exclude] if isinstance(exclude, str) else list(exclude),
        )
        run = Run(self._folder, "index", ray, progress)
        return index_sources(run, _flatten(sources if features is None else [features]), options, dry_run)

    def reprocess(
        self,
        *,
        model: Location | None = None,
        fps: float | None = None,
        method: Location | Method | None = None,
        retry_failed: bool = False,
        drop_unreadable: bool = False,
        dry_run: bool = False,
        ray: str | None = None,
        progress: Progress = silent,
    ) -> Report:
        """Scan the recorded sources again, and rebuild the index if `model`, `fps` or `method` is new.

        Searches use the old settings until every video has been made again. With `drop_unreadable` the index switches
        even if some could not be, and lists those as failed.
        """
        options, run = _options(model, fps, method, retry_failed), Run(self._folder, "reprocess", ray, progress)
        root = self._root()
        return rehearse(run, root, options, drop_unreadable) if dry_run else reprocess(run, options, drop_unreadable)

    def search(
        self,
        query: str | Floats | Sequence[float],
        *,
        top_k: int = 10,
        where: str | None = None,
        ground: Location | None = None,
        ground_top: int | None = None,
        threshold: float | None = None,
        progress: Progress = silent,
    ) -> Sequence[Hit]:
        """The best videos for a sentence or a query vector, among those that satisfy the SQL condition `where`.

        `ground` names a CTVG release, which then judges the first `ground_top` of them. The hits are `GroundedHit`s.
        """
        asking = as_queries([query]), Search(top_k, where), Grounding.of(ground, ground_top, threshold)
        (batch,) = self._answerer.answer(self._root(), *asking, None, progress)
        return (to_hits if ground is None else to_grounded_hits)(batch["results"][0])

    def retrieve(
        self,
        queries: QueryInput,
        *,
        top_k: int = 10,
        where: str | None = None,
        propagate: bool = False,
        ground: Location | None = None,
        ground_top: int | None = None,
        threshold: float | None = None,
        ray: str | None = None,
        progress: Progress = silent,
    ) -> pa.Table:
        """One result record per query. `queries` is a file, a list, a mapping from ids, a matrix or a table.

        `propagate` gives the same results the slow way, through the stored graphs.
        """
        how = Search(top_k, where, propagate), Grounding.of(ground, ground_top, threshold)
        batches = self._answerer.answer(self._root(), as_queries(queries), *how, ray, progress)
        return pa.Table.from_batches(batches, RESULT_SCHEMA if ground is None else GROUNDED_SCHEMA)

    def retrieve_to(
        self,
        queries: QueryInput,
        output: Location,
        *,
        top_k: int = 10,
        where: str | None = None,
        propagate: bool = False,
        ground: Location | None = None,
        ground_top: int | None = None,
        threshold: float | None = None,
        ray: str | None = None,
        progress: Progress = silent,
    ) -> Retrieved:
        """Like `retrieve`, but streams the records to a .jsonl or .parquet file."""
        check_output(target := locate(output), queries)
        how = Search(top_k, where, propagate), Grounding.of(ground, ground_top, threshold)
        root, read, failed = self._root(), as_queries(queries), list[int]()

        def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
            failed.append(0 if ground is None else count_failed(batch))
            return batch

        with closing(self._answerer.answer(root, read, *how, ray, progress)) as batches:
            write_results(map(counted, batches), RESULT_SCHEMA if ground is None else GROUNDED_SCHEMA, target)
        return Retrieved(len(read), target, sum(failed))

    def status(self) -> Status:
        return read_status(Snapshot(self._folder, self._root()))

    def remove(self, *targets: Location | Iterable[Location], undo: bool = False) -> list[str]:
        """Take videos out by path, folder or video_id, and keep `add` from bringing them back. Returns their URIs.

        With `undo`, the next `add` indexes them again. No video file is ever touched.
        """
        self._root()
        return remove_videos(self._folder, _flatten(targets), undo)

    def _root(self) -> Root:
        if root := latest_root(self._folder, self._answerer.last_root):
            return root
        raise ReelseekError(f"there is no index at {self.path}; make one with `reelseek index VIDEOS`")


def _options(model: Location | None, fps: float | None, method: Location | Method | None, retry: bool) -> Options:
    return Options(
        model=None if model is None else canonical_name(model),
        fps=fps,
        method=method if method is None or isinstance(method, Method) else load_method(method),
        retry_failed=retry,
    )


def _flatten(groups: Iterable[Location | Iterable[Location]]) -> list[Location]:
    locations = [item for group in groups for item in ([group] if isinstance(group, str | os.PathLike) else group)]
    if not locations:
        raise UsageError("give at least one path")
    return locations
