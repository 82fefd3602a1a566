"""Define and run the commands that measure and explain retrieval."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from reelseek.cli.common import DONE, SOME_FAILED, Command, add_grounding, given
from reelseek.method.presets import PRESETS

LABEL_OPTIONS = ("query_features", "labelled_only", "split_s")


def add_evaluation(command: Command) -> None:
    """Add the subject `retrieval` under `evaluate`."""
    parser = command("retrieval", "score search against labelled queries")
    _add_labels(parser)
    add_grounding(parser)
    parser.set_defaults(run=evaluate_retrieval)


def add_commands(command: Command) -> None:
    """Add the commands, each of which sets `run` to its function."""
    ablating = command("ablate", "measure what each part of a method adds, from the stored frames")
    _add_labels(ablating)
    ablating.add_argument("--base", metavar="NAME|FILE", help="the method to vary (default: the index's)")
    ablating.add_argument(
        "--method",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME|FILE",
        help=f"more rows: {', '.join(PRESETS)}, or JSON files",
    )
    ablating.set_defaults(run=ablate)

    explaining = command("explain", "draw why a video matches a sentence")
    explaining.add_argument("query", metavar="QUERY", help="a sentence in quotes; with --query-features, a query's id")
    explaining.add_argument("video", nargs="?", metavar="VIDEO", help="a video_id or path (default: the top hit)")
    explaining.add_argument("--query-features", metavar="FILE", help="an HDF5 file with a vector per query id")
    explaining.set_defaults(run=explain)

    comparing = command("compare", "measure how the collections in two indexes differ")
    comparing.add_argument("first", metavar="INDEX_A")
    comparing.add_argument("second", metavar="INDEX_B")
    comparing.add_argument("labels_a", nargs="?", metavar="ANNOTATIONS_A", help="labelled queries for the first")
    comparing.add_argument("labels_b", nargs="?", metavar="ANNOTATIONS_B", help="and for the second")
    comparing.add_argument(
        "--query-features", nargs="+", default=[], metavar="FILE", help="an HDF5 file for each file of annotations"
    )
    comparing.set_defaults(run=compare)
    for drawing in (explaining, comparing):
        drawing.add_argument("--output", metavar="FILE", help="a .png file for the figure")


def _add_labels(parser: ArgumentParser) -> None:
    parser.add_argument(
        "annotations", metavar="ANNOTATIONS", help="JSONL, CSV or Parquet, or a public benchmark's file"
    )
    parser.add_argument("--query-features", metavar="FILE", help="an HDF5 file with a vector per query id")
    parser.add_argument("--labelled-only", action="store_true", help="rank only the videos that the labels name")
    parser.add_argument(
        "--split-at",
        type=float,
        dest="split_s",
        metavar="SECONDS",
        help="longer videos are long (default: the median)",
    )


def _report(arguments: Namespace, report: Any, record: dict[str, Any] | None = None) -> None:
    from reelseek.cli.display import say
    from reelseek.cli.evaluation_display import show

    if arguments.json:
        print(json.dumps(record or asdict(report)))
        return
    show(report)
    if output := getattr(arguments, "output", None):
        say(f"Wrote {output}")


def evaluate_retrieval(arguments: Namespace) -> int:
    from reelseek.cli.bars import progress_bars
    from reelseek.cli.commands import open_index

    options = given(arguments, *LABEL_OPTIONS, "ground", "ground_top", "threshold")
    with progress_bars() as progress:
        report = open_index(arguments).evaluate(arguments.annotations, **options, progress=progress)
    _report(arguments, report, report.record())
    return SOME_FAILED if report.grounding_failed else DONE


def ablate(arguments: Namespace) -> int:
    from reelseek.cli.bars import progress_bars
    from reelseek.cli.commands import open_index

    options = given(arguments, *LABEL_OPTIONS, "base") | {"methods": arguments.method}
    with progress_bars() as progress:
        report = open_index(arguments).ablate(arguments.annotations, **options, progress=progress)
    _report(arguments, report)
    return SOME_FAILED if any(row.failed_videos for row in report.rows) else DONE


def explain(arguments: Namespace) -> int:
    from reelseek.cli.commands import open_index

    options = given(arguments, "query_features", "output")
    _report(arguments, open_index(arguments).explain(arguments.query, arguments.video, **options))
    return DONE


def compare(arguments: Namespace) -> int:
    from reelseek.api import Index
    from reelseek.cli.bars import progress_bars

    labels, options = [arguments.labels_a, arguments.labels_b], given(arguments, "query_features", "output")
    with progress_bars() as progress:
        report = Index(arguments.first).compare(arguments.second, annotations=labels, **options, progress=progress)
    _report(arguments, report)
    return DONE
