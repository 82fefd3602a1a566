"""Keep fragments few and disk use bounded, without pulling anything from under a reader."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lance

from reelseek.store.root import ROOTS, read_root, root_files
from reelseek.store.snapshot import open_table

KEEP_S = 24 * 3600
SHARD_BYTES = 64 << 20
WORTH_MERGING = 16  # small fragments in a row
WORTH_PURGING = 0.25  # share of deleted rows


def compact(table: lance.LanceDataset) -> None:
    """Each group becomes exactly one fragment, with its rows in order, so videos stay whole."""
    for group in list(_groups(table.get_fragments())):
        rows, deleted = sum(f.physical_rows for f in group), sum(f.num_deletions for f in group)
        nearly_full = len(group) > 2 and sum(map(_size, group)) > SHARD_BYTES / 2
        if len(group) >= WORTH_MERGING or nearly_full or deleted > WORTH_PURGING * rows:
            chosen = {fragment.fragment_id for fragment in group}
            table.optimize.compact_files(
                target_rows_per_fragment=rows + 1,
                materialize_deletions_threshold=0.0,
                excluded_fragment_ids=[f.fragment_id for f in table.get_fragments() if f.fragment_id not in chosen],
            )


def _size(fragment: Any) -> int:
    return sum(file.file_size_bytes or 0 for file in fragment.metadata.files)


def _groups(fragments: list[Any]) -> Iterator[list[Any]]:
    """Runs of neighbours that together fit a shard. A fragment over half that size is left on its own."""
    group: list[Any] = []
    size = 0
    for fragment in fragments:
        needs = _size(fragment) if _size(fragment) <= SHARD_BYTES / 2 else SHARD_BYTES
        if group and size + needs > SHARD_BYTES:
            yield group
            group, size = [], 0
        group.append(fragment)
        size += needs
    if group:
        yield group


def expire(folder: Path) -> None:
    """A version's age counts from when it was superseded. Lance counts from its creation, so it is told which."""
    for draft in (folder / ROOTS).glob("*.draft"):
        draft.unlink()
    files, horizon = root_files(folder), time.time() - KEEP_S
    expired = 0
    while expired + 1 < len(files) and read_root(files[expired + 1]).committed_at <= horizon:
        expired += 1
    if not expired:
        return
    for file in files[:expired]:
        file.unlink()
    for oldest in read_root(files[expired]).tables.values():
        table = open_table(folder, oldest)
        table.checkout_latest()
        if versions := [v["version"] for v in table.versions() if v["version"] < oldest.version]:
            table.cleanup_old_versions(versions=versions, error_if_tagged_old_versions=False)
