"""Keep fragments few and disk use bounded, without pulling anything from under a reader."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import lance
from lance.optimize import Compaction

from reelseek.database.damage import require_sound
from reelseek.database.inventory import fragment_files
from reelseek.database.protection import forget_deleted, read_checksums
from reelseek.database.root import Root, TableVersion, read_root, root_files
from reelseek.database.tables import TableWriter, delete_unreadable_versions, drop_table, open_table, stored_versions
from reelseek.database.vector_index import WORTH_PURGING, drop_segments, read_segments
from reelseek.errors import DamagedIndexError
from reelseek.storage.addresses import is_remote
from reelseek.storage.small_objects import delete_object

KEEP_S = 24 * 3600  # superseded versions
KEEP_FORMER_S = 30 * KEEP_S  # deleted videos
SHARD_BYTES = 64 << 20
WORTH_MERGING = 16  # small fragments in a row


def compact(table: TableWriter, frozen: Collection[int] = ()) -> None:
    """Merge runs of small fragments, and rewrite those that have lost many rows."""
    chosen = []
    for group in _groups(table.fragments(), frozen):
        rows, deleted = sum(f.physical_rows for f in group), sum(f.num_deletions for f in group)
        nearly_full = len(group) > 2 and sum(map(_size, group)) > SHARD_BYTES / 2
        if not (nearly_full or deleted > WORTH_PURGING * rows):
            if len(group) < WORTH_MERGING:
                continue
            while len(group) > 2 and _size(group[0]) > 2 * sum(map(_size, group[1:])):
                group = group[1:]  # or each few small runs would write all of it again
        chosen.append(group)
    _rewrite(table, chosen)


def erase_deleted_rows(table: TableWriter) -> None:
    """Rewrite every file that holds a deleted row. Lance then rewrites the vector index's segments that cover them."""
    if table.dataset is not None:
        drop_segments(table, [segment.uuid for segment in read_segments(table.dataset) if segment.has_lost_shards])
        _rewrite(table, [[fragment] for fragment in table.dataset.get_fragments() if fragment.num_deletions])


def _rewrite(table: TableWriter, groups: list[list[Any]]) -> None:
    """Make each group exactly one fragment, with its rows in order, so that videos stay whole."""
    if groups:  # a damaged file must not pass into a new one, whose checksum would vouch for it
        files = [file for group in groups for fragment in group for file in fragment_files(table.name, fragment)]
        require_sound(table.folder, files, read_checksums(table.folder))
        table.change(partial(_merge, groups), commits=2)


def _merge(groups: list[list[Any]], dataset: lance.LanceDataset) -> None:
    numbers, rewrites = {fragment.fragment_id for fragment in dataset.get_fragments()}, []
    for group in groups:
        options = {
            "target_rows_per_fragment": sum(fragment.physical_rows for fragment in group) + 1,
            "materialize_deletions_threshold": 0.0,
            "excluded_fragment_ids": sorted(numbers - {fragment.fragment_id for fragment in group}),
        }
        rewrites += [task.execute(dataset) for task in Compaction.plan(dataset, options).tasks]
    if rewrites:
        Compaction.commit(dataset, rewrites)


def _size(fragment: Any) -> int:
    return sum(file.file_size_bytes or 0 for file in fragment.metadata.files)


def _groups(fragments: list[Any], frozen: Collection[int]) -> Iterator[list[Any]]:
    """Yield runs of neighbours that together fit a shard. A fragment over half that size is left on its own."""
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


def expire(folder: str, everything: bool = False) -> None:
    """Delete the versions that were superseded over a day ago, or else all but the newest.

    Lance counts a version's age from its creation, so it is told which to delete.
    """
    files, horizon = root_files(folder), math.inf if everything else time.time() - KEEP_S
    expired, oldest, once_named = 0, None, set[str]()
    for position, root in enumerate(map(_read_unless_damaged, files)):
        if root and oldest and root.committed_at > horizon:
            break
        if root:
            once_named |= oldest.table_names() if oldest else set()
            expired, oldest = position, root
    if oldest is None or not (expired or everything):
        return
    newest = read_root(files[-1])
    for name in once_named - oldest.table_names() - newest.table_names():
        drop_table(folder, name)
    needed = {table.name: table.version for table in oldest.all_tables()}
    for table in newest.all_tables():
        if table.name in needed:
            _delete_versions(folder, table, min(needed[table.name], table.version), everything)
    for file in files[:expired]:  # last, so that a run that is killed here leaves the next one the same work
        delete_object(file)
    forget_deleted(folder)


def _read_unless_damaged(file: str) -> Root | None:
    with suppress(DamagedIndexError):
        return read_root(file)
    return None


def _delete_versions(folder: str, table: TableVersion, before: int, everything: bool) -> None:
    """Delete a table's versions before this one.

    In an object store, a writer that has lost its lease may get here, so uncommitted files are spared for a week.
    """
    versions = [version for version in stored_versions(folder, table.name) if version < before]
    if not versions:
        return
    how = {"delete_unverified": everything or not is_remote(folder), "error_if_tagged_old_versions": False}
    try:
        open_table(folder, table).cleanup_old_versions(versions=versions, **how)
    except (OSError, ValueError, RuntimeError):
        delete_unreadable_versions(folder, table.name)
        open_table(folder, table).cleanup_old_versions(versions=versions, **how)
