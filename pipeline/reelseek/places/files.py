"""Read and write users' files. Objects are read by range, and written as a stream."""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, cast

from reelseek.places.addresses import is_remote
from reelseek.places.clients import asking

BLOCK_BYTES = 2 << 20
BLOCKS_KEPT = 24  # a video is opened several times, and its header may be large


@dataclass
class File:
    """A file as it was when looked at. Reading an object that has been replaced since then fails."""

    path: str
    size: int
    mtime_ns: int
    etag: str | None = None
    failure: OSError | None = field(default=None, compare=False)  # of a remote read; FFmpeg may swallow the error

    def open(self) -> BinaryIO:
        return cast(BinaryIO, io.BufferedReader(_Ranges(self))) if is_remote(self.path) else open(self.path, "rb")


def stored_object(uri: str, size: int, modified: datetime, etag: str | None) -> File:
    """Times are cut to seconds, since listings give more digits than single answers do."""
    return File(uri, size, int(modified.timestamp()) * 10**9, etag and f'"{etag.strip(chr(34))}"')


def look(path: str) -> File:
    if is_remote(path):
        with asking(path) as (store, key):
            found = store.head(key)
        return stored_object(path, found["size"], found["last_modified"], found["e_tag"])
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "not a regular file")
    return File(path, status.st_size, status.st_mtime_ns)


def open_file(path: str) -> BinaryIO:
    return look(path).open() if is_remote(path) else open(path, "rb")


@lru_cache(BLOCKS_KEPT)
def _block(uri: str, etag: str | None, start: int, stop: int) -> memoryview:
    with asking(uri) as (store, key):
        options = {"range": (start, stop)} | ({"if_match": etag} if etag else {})
        return memoryview(store.get(key, options=options).bytes())


class _Ranges(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0
        self.name = file.path  # FFmpeg takes a hint from the suffix

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max((0, self._position, self._file.size)[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        file, start = self._file, self._position - self._position % BLOCK_BYTES
        if file.failure:
            raise file.failure
        if self._position >= file.size:
            return 0
        try:
            block = _block(file.path, file.etag, start, min(start + BLOCK_BYTES, file.size))
        except OSError as error:
            file.failure = error
            raise
        part = block[self._position - start :][: len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


@contextmanager
def replace_file(path: str) -> Iterator[BinaryIO]:
    """The file appears under its name only if the block completes."""
    if is_remote(path):
        upload = _Upload(path)
        yield cast(BinaryIO, upload)
        upload.complete()
        return
    draft = Path(path).with_name(f".{os.path.basename(path)}.{os.getpid()}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class _Upload(io.RawIOBase):
    """Closing it, as Parquet's writer may, does not complete it."""

    def __init__(self, uri: str) -> None:
        from obstore import open_writer

        self._uri, self._position = uri, 0
        with asking(uri) as (store, key):
            self._writer = open_writer(store, key, buffer_size=32 << 20, max_concurrency=4)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, content: Any) -> int:
        with asking(self._uri):
            self._writer.write(bytes(content))
        self._position += len(content)
        return len(content)

    def complete(self) -> None:
        with asking(self._uri):
            self._writer.close()
