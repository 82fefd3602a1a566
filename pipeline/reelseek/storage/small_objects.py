"""Read and write the index's own small files. Each appears whole or not at all."""

import errno
import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

from reelseek.storage.addresses import is_remote, split_address
from reelseek.storage.clients import open_client


def names_in(folder: str, after: str = "") -> list[str]:
    """List the JSON files in a folder, in order. A missing folder has none."""
    with suppress(NotADirectoryError), open_client(folder) as (store, key):
        found = store.list(key, offset=f"{key}/{after}" if after else None).collect()
        return sorted(item["path"].rpartition("/")[2] for item in found if item["path"].endswith(".json"))
    return []


def read_object(path: str) -> bytes:
    with open_client(path) as (store, key):
        return bytes(store.get(key).bytes())


def has_object(path: str) -> bool:
    with suppress(FileNotFoundError), open_client(path) as (store, key):
        return bool(store.head(key))
    return False


def write_object(path: str, content: bytes) -> None:
    with open_client(path) as (store, key):
        store.put(key, content, use_multipart=False)


def create_object(path: str, content: bytes) -> bool:
    """Create the object unless another writer came first, and tell whether it now holds this content."""
    try:
        if is_remote(path):
            with open_client(path) as (store, key):
                store.put(key, content, mode="create")
        else:
            _create_on_disk(Path(path), content)
    except FileExistsError:
        return read_object(path) == content  # the answer to our own first attempt may have been lost
    return True


def _create_on_disk(path: Path, content: bytes) -> None:
    """Create a file whose content reaches the disk before its name, so a power cut leaves all of it or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.draft")
    try:
        draft.unlink(missing_ok=True)  # one left by a killed process may be a link to a published file
        draft.write_bytes(content)
        sync(draft)
        os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: str | Path) -> None:
    """Force a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves the data in the drive's cache
            with suppress(OSError):  # which network file systems do not take
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def copy_object(source: str, target: str) -> None:
    if is_remote(source):
        with open_client(source) as (store, key):
            store.copy(key, split_address(target)[1])
    else:  # where obstore would only link the two names to one file
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copyfile(source, target)


def read_ending(path: str, count: int) -> tuple[int, bytes]:
    """Return a file's size and its last bytes."""
    with open_client(path) as (store, key):
        size = store.head(key)["size"]
        return size, bytes(store.get_range(key, start=max(size - count, 0), end=size)) if size else b""


def sizes_below(folder: str) -> dict[str, int]:
    """Return the size of every file below a folder, by its path from there."""
    with open_client(folder) as (store, key):
        return {item["path"][len(key) + 1 :]: item["size"] for item in store.list(key).collect()}


def delete_object(path: str) -> None:
    with suppress(FileNotFoundError), open_client(path) as (store, key):
        store.delete(key)


def has_files(folder: str) -> bool:
    with suppress(NotADirectoryError), open_client(folder) as (store, key):
        return bool(next(iter(store.list(key, chunk_size=1)), None))
    return False
