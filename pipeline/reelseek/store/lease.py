"""One writer at a time. The operating system holds the lock, so it ends with its process, however that ends."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from reelseek.errors import IndexBusyError

PATIENCE_S = 1.0  # a killed process takes a moment to let go


@contextmanager
def lease(folder: Path) -> Iterator[None]:
    lock, holder = FileLock(folder / "_writer.lock"), folder / "_writer.txt"
    try:
        lock.acquire(timeout=PATIENCE_S)
    except Timeout:
        name = holder.read_text(encoding="utf-8") if holder.exists() else "another process"
        raise IndexBusyError(f"{folder} is being written by {name}; try again when it has finished") from None
    try:
        since = datetime.now().astimezone().isoformat(" ", "seconds")
        holder.write_text(f"process {os.getpid()} on {socket.gethostname()} since {since}", encoding="utf-8")
        yield
    finally:
        holder.unlink(missing_ok=True)
        lock.release()
