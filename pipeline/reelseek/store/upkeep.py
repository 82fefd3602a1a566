"""Keep fragments few and disk use bounded, without pulling anything from under a reader."""

import time
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import lance

from reelseek.places.notes import delete_note
from reelseek.store.root import read_root, root_files
from reelseek.store.tables import Table, drop_table, open_table
from reelseek.store.vector_index import WORTH_PURGING

KEEP_S = 24 * 3600
SHARD_BYTES = 64 << 20
WORTH_MERGING = 16  # small fragments in a row


def compact(table: Table, frozen: Collection[int] = ()) -> None:
    """Each group becomes exactly one fragment, with its rows in order, so videos stay whole."""
    for group in list(_groups(table.dataset.get_fragments(), frozen)) if table.dataset is not None else ():
        rows, deleted = sum(f.physical_rows for f in group), sum(f.num_deletions for f in group)
        nearly_full = len(group) > 2 and sum(map(_size, group)) > SHARD_BYTES / 2
        if not (nearly_full or deleted > WORTH_PURGING * rows):
            if len(group) < WORTH_MERGING:
                continue
            while len(group) > 2 and _size(group[0]) > 2 * sum(map(_size, group[1:])):
                group = group[1:]  # or each few small runs would write all of it again
        table.change(partial(_merge, {fragment.fragment_id for fragment in group}, rows), commits=2)


def _merge(chosen: set[int], rows: int, dataset: lance.LanceDataset) -> None:
    dataset.optimize.compact_files(
        target_rows_per_fragment=rows + 1,
        materialize_deletions_threshold=0.0,
        excluded_fragment_ids=[f.fragment_id for f in dataset.get_fragments() if f.fragment_id not in chosen],
    )


def _size(fragment: Any) -> int:
    return sum(file.file_size_bytes or 0 for file in fragment.metadata.files)


def _groups(fragments: list[Any], frozen: Collection[int]) -> Iterator[list[Any]]:
    """Runs of neighbours that together fit a shard. A fragment over half that size is left on its own."""
    group: list[Any] = []
    size = 0
    for fragment in fragments:
        needs = _size(fragment) if _size(fragment) <= SHARD_BYTES / 2 else SHARD_BYTES
        if group and (size + needs > SHARD_BYTES or fragment.fragment_id in frozen):
            yield group
            group, size = [], 0
        if fragment.fragment_id not in frozen:
            group.append(fragment)
            size += needs
    if group:
        yield group


def expire(folder: str) -> None:
    """A version's age counts from when it was superseded. Lance counts from its creation, so it is told which."""
    files, horizon = root_files(folder), time.time() - KEEP_S
    expired, oldest, once_named = 0, read_root(files[0]), set[str]()
    while expired + 1 < len(files) and (following := read_root(files[expired + 1])).committed_at <= horizon:
        once_named |= oldest.table_names()
        expired, oldest = expired + 1, following
    if not expired:
        return
    for name in once_named - oldest.table_names() - read_root(files[-1]).table_names():
        drop_table(folder, name)
    for file in files[:expired]:
        delete_note(file)
    for needed in [*oldest.tables.values(), *(oldest.staged.tables.values() if oldest.staged else ())]:
        table = open_table(folder, needed)
        table.checkout_latest()
        if versions := [v["version"] for v in table.versions() if v["version"] < needed.version]:
            table.cleanup_old_versions(versions=versions, error_if_tagged_old_versions=False)
