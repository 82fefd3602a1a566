"""Run each command, in a function of its name that returns the exit code."""

import json
import shlex
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import reelseek
from reelseek.api import Index
from reelseek.cli import display
from reelseek.cli.bars import progress_bars
from reelseek.cli.failures import COULD_NOT_RUN, DONE, SOME_FAILED
from reelseek.cli.terminal import complain
from reelseek.errors import ReelseekError, UsageError
from reelseek.export.results import Hit, to_records
from reelseek.indexing.report import Report
from reelseek.progress import silent
from reelseek.sources.entries import printable

COMMON_ARGUMENTS = ("command", "index", "json")
DEMO_FOLDER = Path("reelseek-demo")

Result = TypeVar("Result")


def _open_index(arguments: Namespace) -> Index:
    return Index() if arguments.index is None else Index(arguments.index)


def _options(arguments: Namespace, without: Sequence[str] = ()) -> dict[str, Any]:
    """Return the command's own arguments, as keywords for the Python API."""
    return {name: value for name, value in vars(arguments).items() if name not in (*COMMON_ARGUMENTS, *without)}


def _run_job(job: Callable[..., Result], arguments: Namespace, without: Sequence[str] = ()) -> Result:
    """Call the job with the command's own arguments, and show its progress."""
    with progress_bars() as progress:
        return job(**_options(arguments, without), progress=progress)


def _print(
    arguments: Namespace, result: Result, show: Callable[[Result], None], as_json: Callable[[Any], object] = asdict
) -> None:
    if arguments.json:
        print(json.dumps(as_json(result)))
    else:
        show(result)


def _exit_code(report: Report) -> int:
    return SOME_FAILED if report.failed or report.source_errors else DONE


def _record(query: str | None, hits: Sequence[Hit]) -> dict[str, object]:
    return {"query_id": "0", "query": query and printable(query), "results": to_records(hits)}


def index(arguments: Namespace) -> int:
    report = _run_job(partial(_open_index(arguments).add, *arguments.sources), arguments, without=["sources"])
    _print(arguments, report, display.show_report)
    return _exit_code(report)


def reprocess(arguments: Namespace) -> int:
    report = _run_job(_open_index(arguments).reprocess, arguments)
    _print(arguments, report, display.show_report)
    return _exit_code(report)


def search(arguments: Namespace) -> int:
    text, index, exporting = " ".join(arguments.text) or None, _open_index(arguments), arguments.clips is not None
    if not arguments.text and arguments.image is None:
        raise UsageError("give a sentence to search for, or --image FILE")
    with progress_bars() if arguments.ground or exporting else nullcontext(silent) as progress:
        hits = index.search(text, **_options(arguments, without=["text", "clips"]), progress=progress)
        clips = index.export_clips(hits, arguments.clips, progress=progress) if exporting else []
    if arguments.json:
        print(json.dumps(_record(text, hits) | ({"clips": list(map(asdict, clips))} if exporting else {})))
    else:
        display.show_hits(hits, filtered=bool(arguments.where))
        if exporting:
            display.show_clips(clips, arguments.clips)
    ungrounded = any(hit.grounding_error for hit in hits)
    return SOME_FAILED if ungrounded or any(clip.error for clip in clips) else DONE


def retrieve(arguments: Namespace) -> int:
    written = _run_job(_open_index(arguments).retrieve_to, arguments)
    _print(arguments, written, partial(display.show_retrieved, output=arguments.output))
    return SOME_FAILED if written.grounding_failed else DONE


def serve(arguments: Namespace) -> int:
    try:
        from reelseek.web.server import Server
    except ModuleNotFoundError as error:
        raise ReelseekError(f"serve needs an extra: pip install 'reelseek[web]' ({error})") from error

    path = _open_index(arguments).path
    server = Server(str(path), **_options(arguments))
    if arguments.json:
        print(json.dumps({"url": server.url, "token": server.made_token, "link": server.link}), flush=True)
    else:
        complain(f"Serving {path} at {server.link}\nPress Ctrl-C to stop.")
    server.run()
    return DONE


def ground(arguments: Namespace) -> int:
    from reelseek.cli.grounding_display import show_ground_report

    if arguments.sft_checkpoint is not None:
        warnings.warn("--sft-checkpoint is not needed, since the release holds all the weights", stacklevel=1)
    report = _run_job(reelseek.ground, arguments, without=["sft_checkpoint"])
    _print(arguments, report, show_ground_report)
    return SOME_FAILED if report.failed else DONE


def select(arguments: Namespace) -> int:
    from reelseek.cli.grounding_display import show_selection

    _print(arguments, reelseek.select(**_options(arguments)), show_selection)
    return DONE


def check_grounder(arguments: Namespace) -> int:
    from reelseek.cli.grounding_display import show_self_check
    from reelseek.grounding.model import selfcheck

    report = _run_job(selfcheck.check_grounder, arguments)
    _print(arguments, report, show_self_check)
    return DONE if report.passed else COULD_NOT_RUN


def evaluate_grounding(arguments: Namespace) -> int:
    from reelseek.cli.grounding_display import show_evaluation

    options = _options(arguments, without=["score_column"])
    _print(arguments, reelseek.evaluate_grounding(score_columns=arguments.score_column, **options), show_evaluation)
    return DONE


def evaluate_retrieval(arguments: Namespace) -> int:
    from reelseek.cli.evaluation_display import show_evaluation

    report = _run_job(_open_index(arguments).evaluate, arguments)
    _print(arguments, report, show_evaluation, as_json=type(report).record)
    return SOME_FAILED if report.grounding_failed else DONE


def ablate(arguments: Namespace) -> int:
    from reelseek.cli.evaluation_display import show_ablation

    report = _run_job(_open_index(arguments).ablate, arguments)
    _print(arguments, report, show_ablation)
    return SOME_FAILED if any(row.failed_videos for row in report.rows) else DONE


def explain(arguments: Namespace) -> int:
    from reelseek.cli.evaluation_display import show_explanation

    explanation = _open_index(arguments).explain(**_options(arguments))
    _print(arguments, explanation, partial(show_explanation, figure=arguments.output))
    return DONE


def compare(arguments: Namespace) -> int:
    from reelseek.cli.evaluation_display import show_comparison

    job = partial(Index(arguments.first).compare, annotations=[arguments.labels_a, arguments.labels_b])
    comparison = _run_job(job, arguments, without=["first", "labels_a", "labels_b"])
    _print(arguments, comparison, partial(show_comparison, figure=arguments.output))
    return DONE


def status(arguments: Namespace) -> int:
    _print(arguments, _open_index(arguments).status(), display.show_status)
    return DONE


def verify(arguments: Namespace) -> int:
    found = _run_job(_open_index(arguments).verify, arguments)
    _print(arguments, found, display.show_verification)
    return DONE if found.sound else SOME_FAILED


def remove(arguments: Namespace) -> int:
    uris = _open_index(arguments).remove(arguments.targets, **_options(arguments, without=["targets"]))
    videos = display.counted(len(uris), "video")
    if arguments.json:
        print(json.dumps({"restored" if arguments.undo else "removed": len(uris), "uris": uris}))
        return DONE
    if arguments.undo:
        display.say(f"The next run will bring back {videos}.")
    else:
        display.say(f"{'Erased' if arguments.purge else 'Removed'} {videos} from the index. The files are untouched.")
    display.show_names(uris)
    return DONE


def demo(arguments: Namespace) -> int:
    from reelseek.demo import QUERIES, make_footage

    location = arguments.index or str(DEMO_FOLDER / "index")
    with progress_bars() as progress:
        report = Index(location).add(make_footage(DEMO_FOLDER / "videos"), progress=progress)
    answers = {query: Index(location).search(query, top_k=2) for query in QUERIES}
    if arguments.json:
        print(json.dumps({"index": asdict(report), "searches": [_record(*answer) for answer in answers.items()]}))
        return _exit_code(report)
    display.say(f"$ reelseek index {DEMO_FOLDER / 'videos'} --index {shlex.quote(location)}")
    display.show_report(report)
    for query, hits in answers.items():
        display.say(f'\n$ reelseek search "{query}" --top-k 2 --index {shlex.quote(location)}')
        display.show_hits(hits, filtered=False)
    display.say(f"\nTo search and watch in a browser: reelseek serve --index {shlex.quote(location)}")
    return _exit_code(report)
