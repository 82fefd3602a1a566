"""Define the command line's grammar. Most options have the names of the Python API's parameters."""

from argparse import SUPPRESS, Action, ArgumentParser
from collections.abc import Callable
from typing import NoReturn

from reelseek.cli.parsing import StrictParser
from reelseek.method.presets import PRESETS

EXIT_CODES = "exit codes: 0 done; 1 could not run; 2 wrong usage; 3 finished, but some videos or requests failed"

AddCommand = Callable[[str, str], ArgumentParser]  # from its name and summary


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: object) -> NoReturn:
        from importlib.metadata import version

        print("reelseek", version("reelseek"))
        parser.exit()


def build_parser() -> ArgumentParser:
    parser = StrictParser("reelseek", description="Search untrimmed video with a sentence.", epilog=EXIT_CODES)
    parser.add_argument("--version", action=_Version, nargs=0, default=SUPPRESS, help="show the version and exit")
    _add_common(parser)
    parser.set_defaults(index=None, json=False)
    command = _add_subcommands(parser, "command")
    _define_indexing_and_search(command)
    _define_serve(command)
    _define_grounding(command)
    _define_evaluate(_add_subcommands(command("evaluate", "score results"), "subject"))
    _define_analysis(command)
    _define_upkeep(command)
    command("demo", "index sample footage in ./reelseek-demo and search it")
    return parser


def _add_subcommands(parser: ArgumentParser, dest: str) -> AddCommand:
    choices = parser.add_subparsers(dest=dest, metavar=dest.upper(), required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        added = choices.add_parser(name, help=summary, description=description, epilog=EXIT_CODES)
        _add_common(added)
        return added

    return command


def _define_indexing_and_search(command: AddCommand) -> None:
    index = command("index", "add videos, or bring the index up to date with them")
    index.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="a file, folder, quoted glob or manifest; may be s3://"
    )
    index.add_argument(
        "--features", nargs="+", action="extend", metavar="PATH", help="ready-made features: HDF5, .npy or .npz"
    )
    index.add_argument("--exclude", action="append", default=[], metavar="GLOB", help="pass over these; may repeat")
    reprocess = command("reprocess", "scan the recorded sources again, or rebuild with a new model, rate or method")
    reprocess.add_argument(
        "--drop-unreadable", action="store_true", help="switch even if some videos could not be made again"
    )
    for writing in (index, reprocess):
        writing.add_argument(
            "--model", help="clip-b32 (at first), clip-l14, siglip-b16, an open_clip name, or a folder"
        )
        writing.add_argument("--fps", type=float, metavar="N", help="frames to sample per second (1 at first)")
        writing.add_argument("--method", metavar="NAME|FILE", help=f"{', '.join(PRESETS)}, or a JSON file")
        _add_tracks(writing, "with", "add these tracks to the index, or all")
        _add_tracks(writing, "without", "drop these tracks from the index")
        writing.add_argument("--retry-failed", action="store_true", help="try files that failed, even if unchanged")
        writing.add_argument("--dry-run", action="store_true", help="tell the work, time and disk; write nothing")

    search = command("search", "find the videos and seconds that match a sentence or an image")
    search.add_argument("text", nargs="*", metavar="TEXT")
    search.add_argument("--image", metavar="FILE", help="a picture to search with, in place of TEXT")
    search.add_argument("--clips", metavar="DIR", help="write each moment there as an MP4 file")
    retrieve = command("retrieve", "answer a file of queries")
    retrieve.add_argument("queries", metavar="QUERIES", help="text, CSV, JSONL or Parquet; or HDF5 vectors")
    retrieve.add_argument("--output", required=True, metavar="FILE", help="a .jsonl, .parquet or .csv file")
    retrieve.add_argument("--propagate", action="store_true", help="go through the stored graphs: the same, but slow")
    for large in (index, reprocess, retrieve):
        _add_ray(large)
    for searching in (search, retrieve):
        searching.add_argument("--top-k", type=int, default=10, metavar="N", help="videos per query (default 10)")
        searching.add_argument("--where", metavar="SQL", help='a condition on the videos, such as "duration_s > 60"')
        _add_tracks(searching, "in", "search only these tracks")
        searching.add_argument("--exact", action="store_true", help="score every moment in full, with no shortcut")
        _add_grounding(searching)


def _define_serve(command: AddCommand) -> None:
    parser = command("serve", "search and watch in a browser, and answer programs over HTTP")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8300, metavar="N", help="default 8300; 0 takes any free port")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="also answer to this name; may repeat"
    )
    parser.add_argument("--no-token", action="store_true", help="let every user of this machine in; loopback only")
    _add_grounding(parser, threshold=False)


def _define_grounding(command: AddCommand) -> None:
    grounding = command("ground", "find every interval in which each request's query occurs")
    _add_model(grounding)
    grounding.add_argument(
        "--input", dest="requests", required=True, metavar="FILE", help="the requests, as JSON lines, CSV or a workbook"
    )
    grounding.add_argument("--output-dir", metavar="DIR", help="a new folder, or that of a run to resume")
    grounding.add_argument("--threshold", type=float, default=0.0, metavar="T", help="the least confidence (default 0)")
    grounding.add_argument("--evaluate", action="store_true", help="also write evaluation.json")
    _add_protocol(grounding)
    grounding.add_argument("--check-only", action="store_true", help="verify the requests and the model; write nothing")
    _add_ray(grounding)
    grounding.add_argument("--sft-checkpoint", help=SUPPRESS)  # the official runner takes it, and does not need it

    selecting = command("select", "select again from saved predictions, without the model")
    _add_predictions(selecting)
    selecting.add_argument("--output", required=True, metavar="FILE", help="a .jsonl file")
    rule = selecting.add_mutually_exclusive_group(required=True)
    rule.add_argument("--threshold", type=float, metavar="T", help="keep intervals with at least this confidence")
    rule.add_argument("--budget", type=float, metavar="SHARE", help="keep the best share, 0 to 1, of all intervals")
    rule.add_argument("--precision", type=float, metavar="P", help="choose the lowest threshold with this precision")
    rule.add_argument("--best-f1", action="store_true", help="choose the threshold with the best tF1@0.5")
    selecting.add_argument(
        "--holdout", type=float, default=0.5, metavar="SHARE", help="videos to report on, not choose on (default 0.5)"
    )
    selecting.add_argument("--seed", type=int, default=0, metavar="N", help="picks the held-out videos (default 0)")

    checking = command("check-grounder", "check on your weights that grounding equals plain transformers")
    _add_model(checking)
    checking.add_argument("video", metavar="VIDEO")
    checking.add_argument("queries", nargs="+", metavar="QUERY", help="each in quotes; give two or more")


def _define_evaluate(subject: AddCommand) -> None:
    retrieval = subject("retrieval", "score search against labelled queries")
    _add_labels(retrieval)
    _add_grounding(retrieval)

    grounding = subject("grounding", "score saved predictions against ground truth")
    _add_predictions(grounding)
    grounding.add_argument("--threshold", type=float, required=True, metavar="T", help="the least confidence")
    grounding.add_argument(
        "--score-column", action="append", default=[], metavar="NAME", help="also rank by this field; may repeat"
    )
    grounding.add_argument("--output", metavar="FILE", help="a new file for the full report")


def _define_analysis(command: AddCommand) -> None:
    ablating = command("ablate", "measure what each part of a method adds, from the stored frames")
    _add_labels(ablating)
    ablating.add_argument("--base", metavar="NAME|FILE", help="the method to vary (default: the index's)")
    ablating.add_argument(
        "--method",
        dest="methods",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME|FILE",
        help=f"more rows: {', '.join(PRESETS)}, or JSON files",
    )

    explaining = command("explain", "draw why a video matches a sentence")
    explaining.add_argument("query", metavar="QUERY", help="a sentence in quotes; with --query-features, a query's id")
    explaining.add_argument("video", nargs="?", metavar="VIDEO", help="a video_id or path (default: the top hit)")
    explaining.add_argument("--query-features", metavar="FILE", help="an HDF5 file with a vector per query id")

    comparing = command("compare", "measure how the collections in two indexes differ")
    comparing.add_argument("first", metavar="INDEX_A")
    comparing.add_argument("other", metavar="INDEX_B")
    comparing.add_argument("labels_a", nargs="?", metavar="ANNOTATIONS_A", help="labelled queries for the first")
    comparing.add_argument("labels_b", nargs="?", metavar="ANNOTATIONS_B", help="and for the second")
    comparing.add_argument(
        "--query-features", nargs="+", default=[], metavar="FILE", help="an HDF5 file for each file of annotations"
    )
    for drawing in (explaining, comparing):
        drawing.add_argument("--output", metavar="FILE", help="a .png file for the figure")


def _define_upkeep(command: AddCommand) -> None:
    command("status", "show what the index holds, and what failed")
    verify = command("verify", "check every file of the index")
    verify.add_argument(
        "--repair",
        action="store_true",
        help="keep what is sound, rebuild what can be derived, and leave the rest to the next run",
    )
    remove = command("remove", "take videos out of the index and keep them out")
    remove.add_argument("targets", nargs="+", metavar="VIDEO", help="a path, a folder or a video_id")
    remove.add_argument("--undo", action="store_true", help="let the next run bring them back")
    remove.add_argument("--offline", action="store_true", help="only the offline ones, as if they had been deleted")
    remove.add_argument(
        "--purge", action="store_true", help="also erase them at once from every version, run record and vector index"
    )


def _add_tracks(parser: ArgumentParser, word: str, summary: str) -> None:
    def split(names: str) -> list[str]:
        return [name.strip() for name in names.lower().split(",")]

    parser.add_argument(f"--{word}", dest=f"{word}_tracks", type=split, metavar="TRACK,...", help=summary)


def _add_common(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--index", default=SUPPRESS, metavar="DIR", help="a folder or s3:// prefix (default ./reelseek-index)"
    )
    parser.add_argument("--json", action="store_true", default=SUPPRESS, help="print one JSON value")


def _add_ray(parser: ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="run on Ray: local, auto, or the head's HOST:PORT")


def _add_grounding(parser: ArgumentParser, threshold: bool = True) -> None:
    parser.add_argument("--ground", metavar="MODEL", help="let CTVG, from a folder or Hub id, judge the best videos")
    parser.add_argument("--ground-top", type=int, metavar="N", help="videos per query to ground (default 5)")
    if threshold:
        parser.add_argument("--threshold", type=float, metavar="T", help="the least confidence (default 0)")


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


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="a release's folder or Hub id")
    parser.add_argument("--revision", help="a branch, tag or commit on the Hub")
    parser.add_argument(
        "--attention-backend", default="sdpa", metavar="NAME", help="sdpa (default) or flash_attention_2"
    )


def _add_predictions(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--input", dest="predictions", required=True, metavar="FILE", help="the predictions, as JSON lines"
    )
    parser.add_argument("--requests", metavar="FILE", help="their requests, if the ground truth is there")
    _add_protocol(parser)


def _add_protocol(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--metric-protocol", type=str.lower, default="omtg", metavar="NAME", help="omtg (default) or set"
    )
