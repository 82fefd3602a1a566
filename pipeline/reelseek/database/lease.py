"""Let one writer in at a time, and never wait for one that is known to be dead."""

import json
import os
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from reelseek.errors import IndexBusyError
from reelseek.storage.addresses import is_remote
from reelseek.storage.small_objects import create_object, delete_object, names_in, read_object, write_object

PATIENCE_S = 1.0  # a killed process takes a moment to let go
RENEW_S, EXPIRY_S = 3.0, 30.0


def lease(folder: str) -> AbstractContextManager[Callable[[], None]]:
    """Gives a check that raises once the lease has passed to another writer."""
    return _ObjectLease(folder).held() if is_remote(folder) else _locked(Path(folder))


def _my_name() -> str:
    since = datetime.now().astimezone().isoformat(" ", "seconds")
    return f"process {os.getpid()} on {socket.gethostname()} since {since}"


def _busy(folder: object, name: str) -> IndexBusyError:
    return IndexBusyError(f"{folder} is being written by {name}; try again when it has finished")


@contextmanager
def _locked(folder: Path) -> Iterator[Callable[[], None]]:
    """Hold a lock of the operating system's, which ends with its process and no sooner."""
    folder.mkdir(parents=True, exist_ok=True)
    lock, holder = FileLock(folder / "_writer.lock"), folder / "_writer.txt"
    try:
        lock.acquire(timeout=PATIENCE_S)
    except Timeout:
        raise _busy(folder, holder.read_text(encoding="utf-8") if holder.exists() else "another process") from None
    try:
        holder.write_text(_my_name(), encoding="utf-8")
        yield lambda: None
    finally:
        holder.unlink(missing_ok=True)
        lock.release()


class _ObjectLease:
    """Gives the lease to the highest numbered object. It expires if it stops changing, so no clocks are compared."""

    def __init__(self, folder: str) -> None:
        self._folder, self._notes = folder, f"{folder}/_lease"
        self._state: dict[str, Any] = {"holder": _my_name(), "token": uuid.uuid4().hex, "renewals": 0, "ended": False}
        self._name = ""

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        ended = threading.Event()
        renewer = threading.Thread(target=self._renew, args=[ended], daemon=True)
        with FileLock(_sign_of_life(self._state["token"])):
            self._acquire()
            renewer.start()
            try:
                yield self._check
            finally:
                ended.set()
                renewer.join()
                _sign_of_life(self._state["token"]).unlink(missing_ok=True)

    def _acquire(self) -> None:
        while True:
            earlier = names_in(self._notes)
            with suppress(FileNotFoundError):  # another writer has just taken over: look again
                if earlier:
                    self._outwait(f"{self._notes}/{earlier[-1]}")
                self._name = f"{int(earlier[-1][:-5]) + 1 if earlier else 0:012d}.json"
                if create_object(f"{self._notes}/{self._name}", json.dumps(self._state).encode()):
                    break
        self._check()
        for name in earlier:
            delete_object(f"{self._notes}/{name}")

    def _outwait(self, note: str) -> None:
        first, until = json.loads(read_object(note)), time.monotonic() + EXPIRY_S
        while not (first["ended"] or _died_here(first["token"])) and time.monotonic() < until:
            time.sleep(RENEW_S / 6)
            if (now := json.loads(read_object(note)))["ended"]:
                return
            if now != first:
                raise _busy(self._folder, first["holder"])

    def _renew(self, ended: threading.Event) -> None:
        while not self._state["ended"]:
            self._state |= {"ended": ended.wait(RENEW_S), "renewals": self._state["renewals"] + 1}
            with suppress(OSError):  # the writer's own requests will tell if the store stays away
                write_object(f"{self._notes}/{self._name}", json.dumps(self._state).encode())

    def _check(self) -> None:
        if names_in(self._notes, after=self._name):
            raise IndexBusyError(f"another writer has taken over {self._folder}; this run's last batch is dropped")


def _sign_of_life(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"reelseek-{uuid.UUID(token).hex}.lock")


def _died_here(token: str) -> bool:
    """Tell whether the holder ran on this machine and is gone: the file that it kept locked is there and free."""
    with suppress(Timeout, OSError):
        if _sign_of_life(token).exists():
            with FileLock(_sign_of_life(token), timeout=0):
                _sign_of_life(token).unlink()
                return True
    return False
