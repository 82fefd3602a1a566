"""Define the exit codes and options that several commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

DONE, COULD_NOT_RUN, WRONG_USAGE, SOME_FAILED, INTERRUPTED = 0, 1, 2, 3, 130

Command = Callable[[str, str], ArgumentParser]  # adds one, from its name and summary


def add_ray(parser: ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="run on Ray: local, auto, or the head's HOST:PORT")


def add_grounding(parser: ArgumentParser, threshold: bool = True) -> None:
    parser.add_argument("--ground", metavar="MODEL", help="let CTVG, from a folder or Hub id, judge the best videos")
    parser.add_argument("--ground-top", type=int, metavar="N", help="videos per query to ground (default 5)")
    if threshold:
        parser.add_argument("--threshold", type=float, metavar="T", help="the least confidence (default 0)")


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}
