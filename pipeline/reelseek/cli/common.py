"""What several commands share: exit codes and options."""

from argparse import ArgumentParser, Namespace
from typing import Any

DONE, COULD_NOT_RUN, WRONG_USAGE, SOME_FAILED, INTERRUPTED = 0, 1, 2, 3, 130


def add_ray(parser: ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="run on Ray: local, auto, or the head's HOST:PORT")


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}
