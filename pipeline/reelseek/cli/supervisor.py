"""Watch a command from a parent process, under a memory cap.

When an allocation fails, Rust, C++ and OpenBLAS print their own lines and abort, which the process cannot catch.
"""

import mmap
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from reelseek.cli.failures import COULD_NOT_RUN, NO_MEMORY, OutOfMemoryError, report

STOPS = (signal.SIGINT, signal.SIGTERM)  # a scheduler's stop is a Ctrl-C
PR_SET_PDEATHSIG = 1
STDERR = 2


class Supervisor:
    """Forks, and returns only in the child, whose compiled libraries' output is held back until it has ended."""

    def __init__(self, argv: Sequence[str]) -> None:
        import ctypes

        self._held = os.memfd_create("stderr")
        self._orderly = mmap.mmap(-1, 1)  # shared with the child
        awaited = {*STOPS, signal.SIGCHLD}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        if child := os.fork():
            self._finish(_wait(child, awaited), argv)
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        sys.stderr = os.fdopen(os.dup(STDERR), "w", 1, sys.stderr.encoding, "backslashreplace")
        os.dup2(self._held, STDERR)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def mark_orderly_end(self) -> None:
        self._orderly[0] = 1

    def memory_message(self) -> str | None:
        """Give the words in which a compiled library has said that it got no memory."""
        words = NO_MEMORY.search(self._output())
        return words and words[0]

    def _output(self) -> str:
        return os.pread(self._held, os.fstat(self._held).st_size, 0).decode(errors="replace")

    def _finish(self, code: int, argv: Sequence[str]) -> NoReturn:
        if not self._orderly[0]:
            crash = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            code = report(OutOfMemoryError(self.memory_message() or f"most likely: {crash}"), argv)
        elif code != COULD_NOT_RUN and not self.memory_message():  # else the child has named the cause
            print(self._output(), end="", file=sys.stderr, flush=True)
        os._exit(code)


def _wait(child: int, awaited: set[signal.Signals]) -> int:
    """Pass requests to stop on to the child, and give its exit code."""
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo in STOPS and received.si_pid:  # a terminal's has no sender, and reaches the child too
            os.kill(child, received.si_signo)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
