"""Let Ctrl-C take effect between commits, never inside one."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first interrupt sets. A second one is raised at once, which the index also survives."""
    asked = threading.Event()

    def defer(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    in_main = threading.current_thread() is threading.main_thread()
    ours = [s for s in (signal.SIGINT, signal.SIGTERM) if in_main and signal.getsignal(s) is signal.default_int_handler]
    for number in ours:
        signal.signal(number, defer)
    try:
        yield asked
    finally:
        for number in ours:
            signal.signal(number, signal.default_int_handler)
