"""Protect a commit's files: force them to disk, note their checksums, and copy those that are not vectors.

Vectors can be encoded again. What says whose they are cannot, and is small, so it is kept twice.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from reelseek.database.inventory import IndexFile
from reelseek.database.root import COPIES
from reelseek.sources.fingerprints import fingerprint_file
from reelseek.storage.addresses import is_remote
from reelseek.storage.small_objects import copy_object, delete_object, sizes_below, sync, write_object

CHECKSUMS = "_checksums.txt"  # on a disk; an object store checks its objects itself
FILES_AT_ONCE = 16  # a file system answers the syncs that wait together with one write of its journal


def copy_path(path: str) -> str:
    """Return where a file's copy lies. A table's copy is not named .lance, so that no program lists it as a table."""
    return f"{COPIES}/{path.replace('.lance/', '/', 1)}"


def protect(folder: str, files: Sequence[IndexFile]) -> None:
    """Copy, sync and checksum new files, before the root that names them is published."""
    copies = {file.path: copy_path(file.path) for file in files if file.has_copy}
    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        list(pool.map(lambda path: copy_object(f"{folder}/{path}", f"{folder}/{copies[path]}"), copies))
        if is_remote(folder) or not files:
            return
        paths = [file.path for file in files]
        checksums = pool.map(lambda path: fingerprint_file(f"{folder}/{path}"), paths)
        with open(f"{folder}/{CHECKSUMS}", "a", encoding="ascii") as listed:
            listed.write("\n")  # a power cut may have left half a line
            listed.writelines(f"{checksum}  {path}\n" for checksum, path in zip(checksums, paths, strict=True))
        written = {*paths, *copies.values(), CHECKSUMS}
        parents = {parent for path in written for parent in Path(path).parents}
        list(pool.map(sync, (os.path.join(folder, path) for path in written | parents)))


def read_checksums(folder: str) -> dict[str, str]:
    """Return each file's XXH3-128 by its path. A file that format 1 wrote has none."""
    with suppress(FileNotFoundError):
        lines = [] if is_remote(folder) else Path(folder, CHECKSUMS).read_text("ascii", "replace").split("\n")[:-1]
        return {line[34:]: line[:32] for line in lines if line[32:34] == "  " and line[:32].isalnum()}
    return {}


def forget_deleted(folder: str) -> None:
    """Delete the copies and checksums of files that have expired."""
    present = sizes_below(folder)
    wanted = set(map(copy_path, present))
    for path in present:
        if path.startswith(f"{COPIES}/") and path not in wanted:
            delete_object(f"{folder}/{path}")
    if checksums := read_checksums(folder):
        lines = (f"{checksum}  {path}\n" for path, checksum in checksums.items() if path in present)
        write_object(f"{folder}/{CHECKSUMS}", "".join(lines).encode())
