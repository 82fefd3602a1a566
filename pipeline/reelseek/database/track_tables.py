"""Read and write the tables of one track. Each has the column `video_key`, and a fragment holds whole videos."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller

import lance
import pyarrow as pa

from reelseek.database.root import TrackRecord
from reelseek.database.states import STATE_SCHEMA, STATES_SUFFIX, State, read_states
from reelseek.database.tables import Fragment, TableWriter, open_table
from reelseek.storage.small_objects import has_object, read_object, write_object


def key_filter(keys: Iterable[int]) -> str:
    return f"video_key IN ({','.join(str(int(key)) for key in keys)})"


@dataclass(frozen=True)
class StoredTrack:
    """Gives a track its tables and files as one commit has them. It is small, and can be sent to a worker."""

    folder: str
    record: TrackRecord

    def open_tables(self) -> dict[str, lance.LanceDataset]:
        """Open the track's own tables, by role. One with no rows yet is absent."""
        own = {role: table for role, table in self.record.tables.items() if not role.endswith(STATES_SUFFIX)}
        return {role: open_table(self.folder, table) for role, table in own.items()}

    def read_files(self) -> dict[str, bytes]:
        return {path: read_object(f"{self.folder}/{path}") for path in self.record.files}


class TrackWriter:
    """Holds one track's changes until the next commit."""

    def __init__(self, folder: str, name: str, record: TrackRecord, check_lease: Callable[[], None]) -> None:
        self.settings, self.files = record.settings, record.files
        self.states_role = name + STATES_SUFFIX
        self.tables = {
            role: TableWriter(folder, table, record.versions.get(role), check_lease)
            for role, table in record.names.items()
        }
        self.unwritten_bytes, self._folder = 0, folder
        self._added: dict[str, list[pa.Table | Fragment]] = defaultdict(list)
        self._schemas: dict[str, pa.Schema] = {}
        self._discarded: dict[str, set[int]] = defaultdict(set)

    @property
    def stored(self) -> StoredTrack:
        """Return the track as it was last flushed."""
        versions = {role: table.dataset.version for role, table in self.tables.items() if table.dataset is not None}
        names = {role: table.name for role, table in self.tables.items()}
        return StoredTrack(self._folder, TrackRecord(self.settings, names, versions, self.files))

    @property
    def has_rows(self) -> bool:
        return any(table.dataset is not None for table in self.tables.values())

    def keep_files(self, makers: Mapping[str, Callable[[], bytes]]) -> None:
        """Make those of the track's files that the index lacks, before any rows are built with them."""
        for path, make in makers.items():
            if not has_object(f"{self._folder}/{path}"):
                write_object(f"{self._folder}/{path}", make())
        self.files = list(makers)

    @cached_property
    def states(self) -> dict[int, State]:
        """Read the states by key, on first use. Whoever adds more keeps this up to date."""
        dataset = self.tables[self.states_role].dataset
        return read_states(STATE_SCHEMA.empty_table() if dataset is None else dataset.to_table())

    def add(self, role: str, schema: pa.Schema, rows: pa.Table | Fragment) -> None:
        """Take in rows, or a fragment of them that a worker has written."""
        self._added[role].append(rows)
        self._schemas[role] = schema
        self.unwritten_bytes += rows.nbytes if isinstance(rows, pa.Table) else 0

    def discard(self, keys: Collection[int], roles: Iterable[str] | None = None) -> None:
        """Delete these videos' stored rows, before any that have been added are written."""
        for role in self.tables if roles is None else roles:
            self._discarded[role].update(keys)

    def flush(self) -> None:
        """Commit to each table. Readers see none of it until a root names the new versions."""
        for role, keys in self._discarded.items():
            if keys and (table := self.tables[role]).dataset is not None:
                table.change(methodcaller("delete", key_filter(keys)))
        for role, added in self._added.items():
            table = self.tables[role]
            fragments = [part for part in added if not isinstance(part, pa.Table)]
            if rows := [part for part in added if isinstance(part, pa.Table)]:
                fragments.append(table.write_fragment(pa.concat_tables(rows)))
            table.append(fragments, self._schemas[role])
        self._added.clear()
        self._discarded.clear()
        self.unwritten_bytes = 0
