"""Start the program. Nothing is loaded here before `run` has taken over Ctrl-C."""

import _signal  # type: ignore[import-not-found]  # built in, whereas `signal` takes milliseconds to load
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import NoReturn


def main(argv: "Sequence[str] | None" = None) -> int:
    """Run a command line in the calling program, and give its exit code."""
    from reelseek.cli.failures import is_expected, report
    from reelseek.cli.running import load_command

    argv = sys.argv[1:] if argv is None else argv
    try:
        return load_command(argv)()
    except BaseException as error:
        if not is_expected(error):
            raise
        return report(error, argv)


def run(interrupted: bool = False) -> "NoReturn":
    """Run the process's command line, and end the process."""
    early: list[int] = [_signal.SIGINT] if interrupted else []  # signals that come before they can be reported
    for number in (_signal.SIGINT, _signal.SIGTERM):
        _signal.signal(number, lambda received, _: early.append(received))

    from reelseek.cli.process import run_process

    run_process(sys.argv[1:], early)
