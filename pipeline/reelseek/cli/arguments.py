"""The command line's grammar."""

from argparse import SUPPRESS, Action, ArgumentParser
from functools import partial
from typing import Any, NoReturn

from reelseek.cli import evaluation, grounding, serve
from reelseek.cli.common import add_grounding, add_ray
from reelseek.cli.parsing import StrictParser
from reelseek.method.presets import PRESETS

EXIT_CODES = "exit codes: 0 done; 1 could not run; 2 wrong usage; 3 finished, but some videos or requests failed"


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: object) -> NoReturn:
        from importlib.metadata import version

        print("reelseek", version("reelseek"))
        parser.exit()


def build_parser() -> ArgumentParser:
    parser = StrictParser("reelseek", description="Search untrimmed video with a sentence.", epilog=EXIT_CODES)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    _add_common(parser)
    parser.set_defaults(index=None, json=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, under: Any = commands) -> ArgumentParser:
        added = under.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", epilog=EXIT_CODES
        )
        _add_common(added)
        return added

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
        add_ray(large)
    for searching in (search, retrieve):
        searching.add_argument("--top-k", type=int, default=10, metavar="N", help="videos per query (default 10)")
        searching.add_argument("--where", metavar="SQL", help='a condition on the videos, such as "duration_s > 60"')
        _add_tracks(searching, "in", "search only these tracks")
        searching.add_argument("--exact", action="store_true", help="score every moment in full, with no shortcut")
        add_grounding(searching)

    serve.add_commands(command)
    grounding.add_commands(command)
    subjects = command("evaluate", "score results").add_subparsers(dest="subject", metavar="SUBJECT", required=True)
    evaluation.add_evaluation(partial(command, under=subjects))
    grounding.add_evaluation(partial(command, under=subjects))
    evaluation.add_commands(command)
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
    command("demo", "index sample footage in ./reelseek-demo and search it")
    return parser


def _add_tracks(parser: ArgumentParser, word: str, summary: str) -> None:
    def split(names: str) -> list[str]:
        return [name.strip() for name in names.lower().split(",")]

    parser.add_argument(f"--{word}", dest=f"{word}_tracks", type=split, metavar="TRACK,...", help=summary)


def _add_common(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--index", default=SUPPRESS, metavar="DIR", help="a folder or s3:// prefix (default ./reelseek-index)"
    )
    parser.add_argument("--json", action="store_true", default=SUPPRESS, help="print one JSON value")
