"""Offer an index to Python programs, and through them to the command."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypedDict, TypeVar, Unpack

import pyarrow as pa

from reelseek.arrays import Floats
from reelseek.database.damage import reporting_damage
from reelseek.database.snapshot import Snapshot
from reelseek.encoders.catalog import canonical_name
from reelseek.errors import UsageError
from reelseek.evaluation.collection import Collection
from reelseek.execution.opening import open_executor
from reelseek.export.result_files import WRITERS, Retrieved, check_output, write_results
from reelseek.export.results import Clip, Hit, result_schema, to_hits
from reelseek.indexing.removal import Action, remove_videos
from reelseek.indexing.report import Report
from reelseek.indexing.reprocess import reprocess
from reelseek.indexing.run import IndexRun
from reelseek.indexing.status import Status, read_status
from reelseek.indexing.update import Options, index_sources
from reelseek.indexing.verification import Verification, verify
from reelseek.method.settings import Method, load_method
from reelseek.progress import Progress, silent
from reelseek.search.queries import QueryInput, as_queries
from reelseek.search.service import SearchService
from reelseek.sources.entries import locate
from reelseek.storage.addresses import Location, is_remote
from reelseek.storage.clients import check_reachable
from reelseek.tracks.registry import check_names
from reelseek.tracks.search import SearchOptions
from reelseek.tracks.track import TrackOptions

if TYPE_CHECKING:
    from reelseek.evaluation.ablation import Ablation, Choice, Choices
    from reelseek.evaluation.comparison import Comparison
    from reelseek.evaluation.retrieval import RetrievalEvaluation
    from reelseek.search.images import ImageInput
    from reelseek.tracks.picture.explanation import Explanation

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class RunKeywords(TypedDict, total=False):
    model: Location | None
    fps: float | None
    method: Location | Method | None
    with_tracks: str | Sequence[str]  # to add to the index, or "all"
    without_tracks: str | Sequence[str]  # to drop from it
    retry_failed: bool
    dry_run: bool
    ray: str | None
    progress: Progress


class EvaluationKeywords(TypedDict, total=False):
    in_tracks: str | Iterable[str] | None  # the tracks to search; by default all that the index has
    ground: Location | None  # a CTVG release, which then judges the best videos
    ground_top: int | None  # how many of them
    threshold: float | None  # the least confidence of a grounded moment


class SearchKeywords(EvaluationKeywords, total=False):
    top_k: int
    where: str | None  # a SQL condition on the videos
    exact: bool  # score every moment in full, where a large index would take a shortcut
    propagate: bool  # give the same results the slow way, through the stored graphs


def _reporting_damage(
    method: Callable[Concatenate["Index", Arguments], Result],
) -> Callable[Concatenate["Index", Arguments], Result]:
    """Make a call that fails on a damaged index say so."""

    @wraps(method)
    def call(index: "Index", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with reporting_damage(str(index.path)):
            return method(index, *arguments, **options)

    return call


class Index:
    """Keeps videos searchable in the folder or object-store prefix `path`, which the first `add` creates.

    Each call sees the latest commit, also one made by another process. Calls that take `ray` run on this machine
    if it is None, and otherwise on Ray: "local" starts one, and "auto" or "HOST:PORT" joins a cluster.
    """

    def __init__(self, path: Location = "reelseek-index") -> None:
        self._folder = locate(path)
        self.path = self._folder if is_remote(self._folder) else Path(self._folder)
        self._service = SearchService(self._folder)

    def __repr__(self) -> str:
        return f"Index({self._folder!r})"

    @_reporting_damage
    def add(
        self,
        *sources: Location | Iterable[Location],
        features: Location | Iterable[Location] | None = None,
        exclude: str | Sequence[str] = (),
        **options: Unpack[RunKeywords],
    ) -> Report:
        """Bring the index up to date with files, folders, globs and manifests, or with ready-made `features`.

        `model`, `fps` and `method` are fixed by the first video stored; later calls can leave them out.
        Videos that fail are listed in the report, and raise nothing.
        """
        if bool(sources) == (features is not None):
            raise UsageError("give either sources of video or features, and not both")
        given = _flatten(sources if features is None else [features])
        with self._run("index", **options) as (run, asked):
            return index_sources(run, given, features is not None, _names(exclude), asked)

    @_reporting_damage
    def reprocess(self, *, drop_unreadable: bool = False, **options: Unpack[RunKeywords]) -> Report:
        """Scan the recorded sources again, and rebuild the index if `model`, `fps` or `method` is new.

        Searches use the old settings until every video has been made again. With `drop_unreadable` the index switches
        even if some could not be, and lists those as failed.
        """
        with self._run("reprocess", **options) as (run, asked):
            self._service.latest_root()
            return reprocess(run, asked, drop_unreadable)

    @_reporting_damage
    def search(
        self,
        query: str | Floats | Sequence[float] | None = None,
        *,
        image: "ImageInput | None" = None,
        progress: Progress = silent,
        **options: Unpack[SearchKeywords],
    ) -> Sequence[Hit]:
        """Return the best videos for a sentence, a query vector or an image: a path, a file's bytes or a PIL image."""
        how = _search_options(**options)
        if image is None:
            asked, searcher = as_queries([query]), self._service.searcher()
        elif query is None:
            from reelseek.search.images import image_query

            searcher = self._service.searcher()
            asked = image_query(image, searcher.picture.settings)
        else:
            raise UsageError("give either a sentence or an image, and not both")
        (batch,) = self._service.answer(searcher, asked, how, progress=progress)
        return to_hits(batch["results"][0])

    @_reporting_damage
    def export_clips(self, hits: Iterable[Hit], folder: Location, *, progress: Progress = silent) -> list[Clip]:
        """Write each moment of each hit as an MP4 file in `folder`. No file there is overwritten.

        A clip whose video is offline or damaged has an `error` in place of a `path`, and raises nothing.
        """
        from reelseek.export.clips import export_clips

        check_reachable(target := locate(folder))
        hits = list(hits)
        return export_clips(hits, self._service.searcher().rows_by_uri([hit.uri for hit in hits]), target, progress)

    @_reporting_damage
    def retrieve(
        self,
        queries: QueryInput,
        *,
        ray: str | None = None,
        progress: Progress = silent,
        **options: Unpack[SearchKeywords],
    ) -> pa.Table:
        """Return one result record per query. `queries` is a file, a list, a mapping from ids, a matrix or a table."""
        how = _search_options(**options)
        batches = self._service.answer(self._service.searcher(), as_queries(queries), how, ray, progress)
        return pa.Table.from_batches(batches, result_schema(how.ground is not None))

    @_reporting_damage
    def retrieve_to(
        self,
        queries: QueryInput,
        output: Location,
        *,
        ray: str | None = None,
        progress: Progress = silent,
        **options: Unpack[SearchKeywords],
    ) -> Retrieved:
        """Stream the records of `retrieve` to a .jsonl, .parquet or .csv file."""
        target, how = check_output(output, WRITERS, queries), _search_options(**options)
        with closing(
            self._service.answer(self._service.searcher(), as_queries(queries), how, ray, progress)
        ) as batches:
            return write_results(batches, how.ground is not None, target)

    @_reporting_damage
    def evaluate(
        self,
        annotations: Location,
        *,
        query_features: Location | None = None,
        labelled_only: bool = False,
        split_s: float | None = None,
        progress: Progress = silent,
        **options: Unpack[EvaluationKeywords],
    ) -> "RetrievalEvaluation":
        """Score search against a file of labels. `query_features` is an HDF5 file that stands in for their text.

        With `labelled_only`, videos that no label names are not ranked.
        Videos longer than `split_s`, by default the median of the labelled ones, are also reported apart as long.
        """
        from reelseek.evaluation.benchmark import Benchmark
        from reelseek.evaluation.metrics import RANKS
        from reelseek.evaluation.retrieval import evaluate_retrieval

        how = _search_options(top_k=RANKS[-1], where=None, exact=True, propagate=False, **options)
        if how.ground is not None and query_features is not None:
            raise UsageError("grounding needs the queries' text: leave out --query-features")
        benchmark = Benchmark.read(self._collection(), annotations, query_features, labelled_only, split_s, progress)
        return evaluate_retrieval(benchmark, how, progress)

    @_reporting_damage
    def ablate(
        self,
        annotations: Location,
        *,
        query_features: Location | None = None,
        base: "Choice | None" = None,
        methods: "Choices" = (),
        labelled_only: bool = False,
        split_s: float | None = None,
        progress: Progress = silent,
    ) -> "Ablation":
        """Score `base`, its ablations and `methods` on the stored frames. `base` is by default the index's method.

        A method is a name, a JSON file or a `Method`. A mapping gives the rows their names.
        """
        from reelseek.evaluation.ablation import ablate, list_methods
        from reelseek.evaluation.benchmark import Benchmark

        collection = self._collection()
        rows = list_methods(collection.settings.method if base is None else base, methods)
        benchmark = Benchmark.read(collection, annotations, query_features, labelled_only, split_s, progress)
        return ablate(benchmark, rows, progress)

    @_reporting_damage
    def explain(
        self,
        query: str | Floats | Sequence[float],
        video: Location | None = None,
        *,
        query_features: Location | None = None,
        output: Location | None = None,
    ) -> "Explanation":
        """Return each step's numbers for a video_id or path, or for the top hit. `output` is a .png to draw them in.

        With `query_features`, `query` is the id of a vector in that HDF5 file.
        """
        from reelseek.evaluation.benchmark import stored_queries
        from reelseek.search.explanation import explain

        target, collection = None if output is None else check_output(output, [".png"], video), self._collection()
        uri = None if video is None else collection.uri_of(os.fspath(video))
        asked = as_queries([query]) if query_features is None else stored_queries([str(query)], query_features)
        explanation = explain(self._service, collection.searcher, asked, uri)
        if target is None:
            return explanation

        from reelseek.evaluation.explanation_figure import draw_explanation

        (stored,) = collection.searcher.rows_by_uri([explanation.uri]).values()
        return draw_explanation(explanation, stored, target)

    @_reporting_damage
    def compare(
        self,
        other: "Index | Location",
        *,
        annotations: Sequence[Location | None] = (),
        query_features: Sequence[Location | None] = (),
        output: Location | None = None,
        progress: Progress = silent,
    ) -> "Comparison":
        """Measure how this collection differs from that of another index of the same model. `output` is a .png file.

        `annotations` and `query_features` each list a file for this index and one for the other.
        """
        from reelseek.evaluation.comparison import compare

        labels, features = _pair("annotations", annotations), _pair("query features", query_features)
        if any(vectors and not file for file, vectors in zip(labels, features, strict=True)):
            raise UsageError("each file of query features needs a file of annotations")
        target = None if output is None else check_output(output, [".png"], *labels, *features)
        collections = self._collection(), (other if isinstance(other, Index) else Index(other))._collection()
        comparison = compare(collections, labels, features, progress)
        if target is not None:
            from reelseek.evaluation.comparison_figure import draw_comparison

            draw_comparison(comparison, target)
        return comparison

    @_reporting_damage
    def status(self) -> Status:
        return read_status(Snapshot(self._folder, self._service.latest_root()))

    @_reporting_damage
    def remove(
        self, *targets: Location | Iterable[Location], undo: bool = False, purge: bool = False, offline: bool = False
    ) -> list[str]:
        """Take videos out by path, folder or video_id, and keep `add` from bringing them back. Returns their URIs.

        With `purge`, their vectors, columns and names are also erased from every version and record at once.
        With `undo`, the next run indexes them again. With `offline`, only offline videos are taken out, as if their
        files had been deleted. No video file is ever touched.
        """
        asked: dict[Action, bool] = {"undo": undo, "purge": purge, "offline": offline}
        if len(actions := [action for action, wanted in asked.items() if wanted]) > 1:
            raise UsageError(f"give only one of {' and '.join(actions)}")
        self._service.latest_root()
        return remove_videos(self._folder, _flatten(targets), actions[0] if actions else "remove")

    def verify(self, *, repair: bool = False, progress: Progress = silent) -> Verification:
        """Read every file of the index, and name those that are damaged and the videos that need them.

        `repair` keeps all that is sound, rebuilds what can be derived, and leaves the rest to the next run.
        """
        return verify(self._folder, repair, progress)

    def _collection(self) -> Collection:
        return Collection(self._service, self._service.searcher())

    @contextmanager
    def _run(
        self,
        command: str,
        *,
        model: Location | None = None,
        fps: float | None = None,
        method: Location | Method | None = None,
        with_tracks: str | Sequence[str] | None = None,
        without_tracks: str | Sequence[str] | None = None,
        retry_failed: bool = False,
        dry_run: bool = False,
        ray: str | None = None,
        progress: Progress = silent,
    ) -> Iterator[tuple[IndexRun, Options]]:
        method = method if method is None or isinstance(method, Method) else load_method(method)
        settings = TrackOptions(None if model is None else canonical_name(model), fps, method)
        options = Options(settings, _names(with_tracks), _names(without_tracks), retry_failed)
        with open_executor(ray) as executor:
            yield IndexRun(self._folder, command, executor, dry_run, progress), options


def _search_options(in_tracks: str | Iterable[str] | None = None, **keywords: Any) -> SearchOptions:
    check_names(tracks := _names(in_tracks))
    return SearchOptions(tracks=None if in_tracks is None else tuple(tracks), **keywords)


def _names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _pair(what: str, files: Sequence[Location | None]) -> list[Location | None]:
    if isinstance(files, str | os.PathLike) or len(files) > 2:
        raise UsageError(f"{what} must be a list of at most two files, one for each index")
    return [*files, None, None][:2]


def _flatten(groups: Iterable[Location | Iterable[Location]]) -> list[Location]:
    locations = [item for group in groups for item in ([group] if isinstance(group, str | os.PathLike) else group)]
    if not locations:
        raise UsageError("give at least one path")
    return locations
