"""End a job whose workers cannot see what the driver sees, since they would fail every video."""

import socket
from collections.abc import Iterable

from reelseek.decoding.messages import DecodeResult
from reelseek.errors import ReelseekError
from reelseek.sources.entries import Entry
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
    """Check that this worker sees `probe_path`. This very run wrote it, so another index at that path fails."""
    if cause := why_unreadable(probe_path):
        raise ReelseekError(f"the worker on {socket.gethostname()} cannot see the index {folder} ({cause}); {ADVICE}")


def unseen(results: Iterable[tuple[Entry, DecodeResult]]) -> dict[str, str]:
    """Return this worker's complaint for each file that would not open. One that stalled is not tried again."""
    return unseen_files({entry.path for entry, decoded in results if decoded.failure_kind == "read"})


def unseen_files(paths: set[str]) -> dict[str, str]:
    return {
        path: f"the worker on {socket.gethostname()} cannot see the source {path} ({cause}); {ADVICE}"
        for path in paths
        if (cause := why_unreadable(path))
    }


def check_unseen(complaints: dict[str, str]) -> None:
    """Raise a complaint whose file the driver can read. A file that is gone for all is only that file's failure."""
    for path, complaint in complaints.items():
        if not why_unreadable(path):
            raise ReelseekError(complaint)
