"""A worker that cannot see what the driver sees would fail every video. That ends the job instead."""

import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ray.exceptions import RayTaskError

from reelseek.decoding.messages import DecodeResult
from reelseek.errors import ReelseekError
from reelseek.sources.entries import Entry
from reelseek.storage.clients import redact
from reelseek.storage.files import open_file

ADVICE = "every node needs the same paths, or its own access to the object store"


def why_unreadable(path: str) -> str | None:
    try:
        with open_file(path) as file:
            file.read(1)
    except OSError as error:
        return error.strerror or str(error)
    return None


def check_index(folder: str, probe_path: str) -> None:
    """On a worker. `witness` is a file that this very run wrote, so another index at the same path will not pass."""
    if cause := why_unreadable(probe_path):
        raise ReelseekError(f"the worker on {socket.gethostname()} cannot see the index {folder} ({cause}); {ADVICE}")


def unseen(results: Iterable[tuple[Entry, DecodeResult]]) -> dict[str, str]:
    """On a worker: a complaint for each file that failed because it would not open."""
    return unseen_files(
        {e.path for e, decoded in results if decoded.retry and "no progress" not in (decoded.failure or "")}
    )


def unseen_files(paths: set[str]) -> dict[str, str]:
    return {
        path: f"the worker on {socket.gethostname()} cannot see the source {path} ({cause}); {ADVICE}"
        for path in paths
        if (cause := why_unreadable(path))
    }


def check_unseen(complaints: dict[str, str]) -> None:
    """On the driver. A file that is gone for all is only that file's failure."""
    for path, complaint in complaints.items():
        if not why_unreadable(path):
            raise ReelseekError(complaint)


@contextmanager
def worker_errors() -> Iterator[None]:
    """An exception that a worker raised comes out as a message, without Ray's wrapping."""
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, ReelseekError):
            raise error.cause from None
        if isinstance(error.cause, ImportError) or "failed to import" in str(error):
            raise ReelseekError("a worker cannot import Reelseek; install the same release on every node") from error
        raise ReelseekError(f"a worker failed: {redact(str(error))}") from None
