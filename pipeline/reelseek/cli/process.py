"""Run a command as a process of its own, which an interrupt or a lack of memory ends in one line."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader
from typing import Any, NoReturn

from reelseek.cli.failures import DONE, OutOfMemoryError, is_expected, lack_of_memory, memory_cap, report
from reelseek.cli.running import load_command
from reelseek.cli.supervisor import STOPS, Supervisor

RESEND_S = 0.01  # the wait before an interrupt that a finaliser swallowed is sent again


def run_process(argv: Sequence[str], early_signals: list[int]) -> NoReturn:
    """Run the command and end the process. `early_signals` grows until this function has set its own handlers."""
    process = _Process(argv)
    try:
        _on_stop(lambda *_: process.fail(KeyboardInterrupt()))  # nothing needs closing yet, so nothing is unwound
        if early_signals:
            raise KeyboardInterrupt
        process.exit(process.run())
    except SystemExit as request:  # after --help and --version
        process.exit(int(request.code or DONE))
    except BaseException as error:
        process.fail(error)


def _on_stop(handler: Any) -> None:
    """Set the handler of both signals. Other threads than the main one cannot, and leave it."""
    if threading.current_thread() is threading.main_thread():
        for number in STOPS:
            signal.signal(number, handler)


class _Process:
    def __init__(self, argv: Sequence[str]) -> None:
        self._argv, self._ending = argv, threading.RLock()
        self._supervisor: Supervisor | None = None

    def run(self) -> int:
        os.environ.setdefault("LANCE_LOG", "error")
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be beyond the terminal's encoding
        if sys.platform == "linux" and memory_cap():
            self._supervisor = Supervisor(self._argv)
        command = load_command(self._argv)
        self._hook_stray_errors()
        for step in ("create_module", "exec_module"):
            setattr(ExtensionFileLoader, step, _uninterrupted(getattr(ExtensionFileLoader, step)))
        _on_stop(signal.default_int_handler)
        return command()

    def exit(self, code: int) -> NoReturn:
        """End at once. All is committed and closed, and tearing down torch would add half a second."""
        _on_stop(signal.SIG_IGN)
        for stream in (sys.stdout, sys.stderr):
            with suppress(BrokenPipeError):
                stream.flush()
        if self._supervisor:
            self._supervisor.mark_orderly_end()
        os._exit(code)

    def fail(self, error: BaseException) -> NoReturn:
        """Report the error and end, from any thread. An error that is not expected is raised again."""
        _on_stop(signal.SIG_IGN)
        with self._ending:
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt) and not is_expected(error):
                error = KeyboardInterrupt()  # Python wraps one that comes while a class is being made
            if self._supervisor and (words := self._supervisor.memory_message()):
                error = OutOfMemoryError(words)
            elif self._supervisor and not is_expected(error):  # a refused allocation takes any shape in a library
                error = OutOfMemoryError(f"most likely: {error!r}")
            if not is_expected(error):
                _on_stop(signal.SIG_DFL)
                raise error
            self.exit(report(error, self._argv))

    def _hook_stray_errors(self) -> None:
        """Deal with errors in other threads and in finalisers, which Python would print before going on."""

        def hooked(usual: Callable[[Any], object]) -> Callable[[Any], None]:
            def hook(stray: Any) -> None:
                if isinstance(stray.exc_value, KeyboardInterrupt):  # it is sent again, once the finaliser has ended
                    threading.Timer(RESEND_S, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
                elif stray.exc_value and lack_of_memory(stray.exc_value):  # others may wait for that thread forever
                    self.fail(stray.exc_value)
                else:
                    usual(stray)

            return hook

        sys.unraisablehook, threading.excepthook = hooked(sys.unraisablehook), hooked(threading.excepthook)


def _uninterrupted(load: Callable[..., Any]) -> Callable[..., Any]:
    """Make an interrupt wait until a compiled module has loaded. Some, such as torch's, would swallow it."""

    def guarded(*arguments: Any) -> Any:
        if any(signal.getsignal(number) is not signal.default_int_handler for number in STOPS):
            return load(*arguments)
        asked = []
        _on_stop(lambda *_: asked.append(True))
        try:
            return load(*arguments)
        finally:
            _on_stop(signal.default_int_handler)
            if asked:
                raise KeyboardInterrupt

    return guarded
