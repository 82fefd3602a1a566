"""Read a command line, and run its command."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial

from reelseek.cli.failures import DONE
from reelseek.cli.terminal import complain
from reelseek.systems import check_system


def load_command(argv: Sequence[str]) -> Callable[[], int]:
    """Read the command line and import what commands need. Nothing has been opened or written when this returns."""
    check_system()

    from reelseek.cli.arguments import build_parser

    arguments = build_parser().parse_args(argv)

    from reelseek.cli import commands

    return partial(_run, partial(getattr(commands, re.sub("[ -]", "_", arguments.command)), arguments))


def _run(command: Callable[[], int]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            code = command()
        sys.stdout.flush()
    except BrokenPipeError:  # piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
    return code
