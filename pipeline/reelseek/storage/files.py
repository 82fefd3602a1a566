"""Read and write users' files. Objects are read by range, and sent once they are whole."""

import errno
import io
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, cast

from reelseek.storage.addresses import is_remote, split_address
from reelseek.storage.clients import open_boto3_client, open_client

BLOCK_BYTES = 2 << 20
BLOCKS_KEPT = 24  # a video is opened several times, and its header may be large
PART_BYTES, PARTS_AT_ONCE = 8 << 20, 4  # of an upload


@dataclass
class File:
    """Describes one version of a file. Reading an object that has since been replaced fails."""

    path: str
    size: int
    mtime_ns: int
    etag: str | None = None
    ctime_ns: int | None = field(default=None, repr=False)  # on a disk; no program can set it back
    failure: OSError | None = field(default=None, compare=False)  # of a remote read; FFmpeg may swallow the error

    def open(self) -> BinaryIO:
        return cast(BinaryIO, io.BufferedReader(_Ranges(self))) if is_remote(self.path) else open(self.path, "rb")


def stored_object(uri: str, size: int, modified: datetime, etag: str | None) -> File:
    """Describe an object. Times are cut to seconds, since listings give more digits than single answers do."""
    return File(uri, size, int(modified.timestamp()) * 10**9, etag and f'"{etag.strip(chr(34))}"')


def stat_file(path: str) -> File:
    if is_remote(path):
        with open_client(path) as (store, key):
            found = store.head(key)
        return stored_object(path, found["size"], found["last_modified"], found["e_tag"])
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "not a regular file")
    return File(path, status.st_size, status.st_mtime_ns, None, status.st_ctime_ns)


def open_file(path: str) -> BinaryIO:
    return stat_file(path).open() if is_remote(path) else open(path, "rb")


@lru_cache(BLOCKS_KEPT)
def _block(uri: str, etag: str | None, start: int, stop: int) -> memoryview:
    with open_client(uri) as (store, key):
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
    """Yield a file to write, which appears under its name only if the block completes."""
    if is_remote(path):
        with tempfile.TemporaryFile() as whole:  # so that a job that fails or is killed has sent nothing
            with open(whole.fileno(), "wb", closefd=False) as file:  # Parquet's writer may close it
                yield file
            whole.seek(0)
            _upload(whole, path)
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


def _upload(file: BinaryIO, uri: str) -> None:
    """Send a file in parts. Unlike obstore, boto3 waits for as long as bytes move, and aborts every failed upload."""
    bucket, key = split_address(uri)
    if bucket.startswith("s3:"):
        from boto3.s3.transfer import TransferConfig

        parts = TransferConfig(PART_BYTES, PARTS_AT_ONCE, PART_BYTES, preferred_transfer_client="classic")
        with open_boto3_client() as s3:
            s3.upload_fileobj(file, bucket.removeprefix("s3://"), key, Config=parts)
    else:
        with open_client(uri, uploading=True) as (store, _):
            store.put(key, file, chunk_size=PART_BYTES, max_concurrency=PARTS_AT_ONCE)
