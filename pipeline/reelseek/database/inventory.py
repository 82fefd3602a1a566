"""List the files that a table's version is made of."""

from dataclasses import dataclass
from typing import Any

import lance

from reelseek.database.root import FORMER, VIDEOS
from reelseek.database.states import STATES_SUFFIX

LANCE_MAGIC, ARROW_MAGIC = b"LANC", b"ARROW1"
SEGMENT_FILES = ("index.idx", "auxiliary.idx")
LAST_VERSION = 2**64 - 1  # Lance counts its manifests' names down from this


@dataclass(frozen=True)
class IndexFile:
    path: str  # from the index's folder
    ending: bytes = b""  # what its format ends with
    size: int | None = None
    has_copy: bool = True  # all do but tracks' own rows and their vector indexes
    fragment: int | None = None  # the one that cannot be read without it
    segment: str | None = None  # of the vector index, likewise


def manifest_file(table: str, version: int) -> IndexFile:
    return IndexFile(f"{table}.lance/_versions/{LAST_VERSION - version:020d}.manifest", LANCE_MAGIC)


def manifest_version(name: str) -> int | None:
    """Return the version of a file in a table's `_versions`, or None if it is no manifest."""
    return LAST_VERSION - int(name[:20]) if name[:20].isdigit() and name[20:] == ".manifest" else None


def fragment_files(table: str, fragment: Any, has_copy: bool = False) -> list[IndexFile]:
    number, stored = fragment.fragment_id, fragment.metadata
    files = [
        IndexFile(f"{table}.lance/data/{file.path}", LANCE_MAGIC, file.file_size_bytes, has_copy, number)
        for file in stored.files
    ]
    if stored.deletion_file:
        path = stored.deletion_file.path(number)
        ending = ARROW_MAGIC if path.endswith(".arrow") else b""
        files.append(IndexFile(f"{table}.lance/{path}", ending, fragment=number))
    return files


def table_files(table: str, dataset: lance.LanceDataset) -> list[IndexFile]:
    files = [manifest_file(table, dataset.version)]
    for fragment in dataset.get_fragments():
        files += fragment_files(table, fragment, has_copy=table in (VIDEOS, FORMER) or STATES_SUFFIX in table)
    for uuid in (segment.uuid for index in dataset.describe_indices() for segment in index.segments):
        folder = f"{table}.lance/_indices/{uuid}"
        files += [IndexFile(f"{folder}/{n}", LANCE_MAGIC, has_copy=False, segment=uuid) for n in SEGMENT_FILES]
    return files
