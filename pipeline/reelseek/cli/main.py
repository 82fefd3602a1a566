"""Run a command, and turn its errors into messages and exit codes."""

import io
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from reelseek.cli.arguments import build_parser
from reelseek.cli.common import COULD_NOT_RUN, INTERRUPTED, WRONG_USAGE
from reelseek.errors import ReelseekError, UsageError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)

    from reelseek.cli import commands, display
    from reelseek.places.clients import redact

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: display.complain(f"warning: {message}")
            code = (getattr(arguments, "run", None) or getattr(commands, arguments.command))(arguments)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ReelseekError, OSError) as error:
        message, code = redact(str(error)), WRONG_USAGE if isinstance(error, UsageError) else COULD_NOT_RUN
    except KeyboardInterrupt as interrupt:
        message, code = str(interrupt) or "interrupted", INTERRUPTED
    display.complain(f"reelseek: {message}")
    if arguments.json:
        print(json.dumps({"error": message}))
    return code


def run() -> NoReturn:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is a Ctrl-C
    os.environ.setdefault("LANCE_LOG", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be beyond the terminal's encoding
    code = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # all is committed and closed, and tearing down torch would add half a second
