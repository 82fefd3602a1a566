"""One function per command. Each returns its exit code."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path

from reelseek.api import Index
from reelseek.cli import display
from reelseek.cli.bars import progress_bars
from reelseek.cli.common import DONE, SOME_FAILED, given
from reelseek.errors import UsageError
from reelseek.export.results import Hit, to_records
from reelseek.indexing.report import Report
from reelseek.progress import silent
from reelseek.sources.entries import printable

SEARCH_OPTIONS = ("top_k", "where", "in_tracks", "exact", "ground", "ground_top", "threshold")
DEMO_FOLDER = Path("reelseek-demo")


def open_index(arguments: Namespace) -> Index:
    return Index() if arguments.index is None else Index(arguments.index)


def _code(report: Report) -> int:
    return SOME_FAILED if report.failed or report.source_errors else DONE


def _record(query: str | None, hits: Sequence[Hit]) -> dict[str, object]:
    return {"query_id": "0", "query": query and printable(query), "results": to_records(hits)}


def _write(arguments: Namespace, job: Callable[..., Report], *names: str) -> int:
    options = given(
        arguments, "model", "fps", "method", "with_tracks", "without_tracks", "retry_failed", "dry_run", "ray", *names
    )
    with progress_bars() as progress:
        report = job(**options, progress=progress)
    if arguments.json:
        print(json.dumps(asdict(report)))
    else:
        display.show_report(report)
    return _code(report)


def index(arguments: Namespace) -> int:
    return _write(arguments, partial(open_index(arguments).add, *arguments.sources), "features", "exclude")


def reprocess(arguments: Namespace) -> int:
    return _write(arguments, open_index(arguments).reprocess, "drop_unreadable")


def search(arguments: Namespace) -> int:
    text, index, exporting = " ".join(arguments.text) or None, open_index(arguments), arguments.clips is not None
    if not arguments.text and arguments.image is None:
        raise UsageError("give a sentence to search for, or --image FILE")
    with progress_bars() if arguments.ground or exporting else nullcontext(silent) as progress:
        hits = index.search(text, **given(arguments, *SEARCH_OPTIONS, "image"), progress=progress)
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
    options = given(arguments, *SEARCH_OPTIONS, "propagate", "ray")
    with progress_bars() as progress:
        written = open_index(arguments).retrieve_to(arguments.queries, arguments.output, **options, progress=progress)
    if arguments.json:
        print(json.dumps(asdict(written)))
    else:
        display.say(f"Wrote {display.counted(written.queries, 'result record')} to {arguments.output}")
        if written.grounding_failed:
            display.say(f"Grounding failed for {display.counted(written.grounding_failed, 'hit')}: see grounding_error")
    return SOME_FAILED if written.grounding_failed else DONE


def status(arguments: Namespace) -> int:
    found = open_index(arguments).status()
    if arguments.json:
        print(json.dumps(asdict(found)))
    else:
        display.show_status(found)
    return DONE


def remove(arguments: Namespace) -> int:
    uris = open_index(arguments).remove(arguments.targets, **given(arguments, "undo", "purge", "offline"))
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


def verify(arguments: Namespace) -> int:
    with progress_bars() as progress:
        found = open_index(arguments).verify(repair=arguments.repair, progress=progress)
    if arguments.json:
        print(json.dumps(asdict(found)))
    else:
        display.show_verification(found)
    return DONE if found.sound else SOME_FAILED


def demo(arguments: Namespace) -> int:
    from reelseek.demo import QUERIES, make_footage

    location = arguments.index or str(DEMO_FOLDER / "index")
    with progress_bars() as progress:
        report = Index(location).add(make_footage(DEMO_FOLDER / "videos"), progress=progress)
    answers = {query: Index(location).search(query, top_k=2) for query in QUERIES}
    if arguments.json:
        print(json.dumps({"index": asdict(report), "searches": [_record(*answer) for answer in answers.items()]}))
        return _code(report)
    display.say(f"$ reelseek index {DEMO_FOLDER / 'videos'} --index {shlex.quote(location)}")
    display.show_report(report)
    for query, hits in answers.items():
        display.say(f'\n$ reelseek search "{query}" --top-k 2 --index {shlex.quote(location)}')
        display.show_hits(hits, filtered=False)
    display.say(f"\nTo search and watch in a browser: reelseek serve --index {shlex.quote(location)}")
    return _code(report)
