"""Change an index. The one writer holds the lease, and publishes its tables' versions together with a new root."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from reelseek.database import upkeep, vector_index
from reelseek.database.catalog import Catalog
from reelseek.database.damage import check_files, root_inventory
from reelseek.database.lease import lease
from reelseek.database.protection import protect
from reelseek.database.root import FORMAT_VERSION, FORMER, VIDEOS, Root, TrackRecord, latest_root, publish_root
from reelseek.database.states import STATES_SUFFIX
from reelseek.database.tables import TableWriter
from reelseek.database.track_tables import TrackWriter
from reelseek.errors import ReelseekError
from reelseek.progress import Progress, silent
from reelseek.storage.addresses import is_remote
from reelseek.storage.clients import check_reachable, redact
from reelseek.storage.small_objects import has_files


@contextmanager
def open_writer(folder: str, dry_run: bool = False) -> Iterator["Writer"]:
    check_reachable(folder)
    with ExitStack() as stack:
        with writing(folder):
            writer = Writer(folder, None if dry_run else stack.enter_context(lease(folder)))
        yield writer


@contextmanager
def writing(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = redact(error.strerror or str(error))
        raise ReelseekError(f"cannot write to the index at {folder}: {cause}. Earlier commits are safe.") from None


class Writer:
    """Keeps a content's rows, in every track, for as long as some row of the catalog has its key."""

    def __init__(self, folder: str, check_lease: Callable[[], None] | None, repaired: Root | None = None) -> None:
        """Start from the latest root, unless it is damaged; or from a `repaired` one that is not yet published.

        With no lease, it takes changes and writes none of them, as a dry run needs.
        """
        self.folder, self.is_dry = folder, check_lease is None
        self._check_lease = check_lease or (lambda: None)
        self.root = root = repaired or latest_root(folder) or Root()
        self.sources, self._next_key = dict(root.sources), root.next_key
        self._broken = False
        files = root_inventory(folder, root) if repaired else check_files(folder, root)
        # Format 1 made no copies, and a repair makes them again. Neither reads the files of vectors once more.
        self._must_publish = repaired is not None or root.format_version < FORMAT_VERSION
        self._protected = {file.path for file in files if not (self._must_publish and file.has_copy)}
        if self.exists and is_remote(folder) and not (self._must_publish or self.is_dry):
            self._publish(root)  # which takes the number that a writer whose lease has expired would use next
        self.catalog = Catalog(*(self.open_table(name, root.catalog.get(name)) for name in (VIDEOS, FORMER)))
        self.tracks = {name: self._open(name, record) for name, record in root.tracks.items()}
        self.staged = {name: self._open(name, record) for name, record in root.staged.items()}
        if not self.is_dry:
            for table in self._tables():
                table.discard_unpublished()

    @property
    def exists(self) -> bool:
        return self.root.number >= 0

    def new_key(self) -> int:
        self._next_key += 1
        return self._next_key - 1

    def open_table(self, name: str, version: int | None = None) -> TableWriter:
        return TableWriter(self.folder, name, version, self._check_lease)

    def new_track(self, name: str, settings: dict[str, Any], roles: Iterable[str], staged: bool = False) -> TrackWriter:
        """Give a track empty tables: its own, or with `staged` those of a rebuild, beside the ones that it has."""
        suffix = f"-{self.root.number + 1}" if staged else ""
        names = {role: role + suffix for role in (*roles, name + STATES_SUFFIX)}
        tracks = self.staged if staged else self.tracks
        tracks[name] = self._open(name, TrackRecord(settings, names))
        return tracks[name]

    def switch(self, names: Iterable[str]) -> None:
        """Replace these tracks' live tables with their staged ones, from the next commit on."""
        for name in names:
            staged = self.staged.pop(name)
            self.catalog.doubt(staged.states)
            staged.tables = self.tracks[name].tables | staged.tables
            self.tracks[name] = staged

    def commit(self, erase: bool = False) -> None:
        """Publish the changes, if there are any. With `erase`, the new versions' files hold no deleted row."""
        if self.is_dry:
            return
        with self._writing():
            if not self.exists:
                self._create()
            unused = self.catalog.take_unused_keys()
            for track in self._every_track():
                track.flush()
                track.discard(unused)
                track.flush()
            self.catalog.flush()
            if erase:
                for table in self._tables():
                    upkeep.erase_deleted_rows(table)
            if (root := self._current()) != self.root or self._must_publish:
                self._publish(root)

    def tidy(self, run_tasks: vector_index.Map, purge: bool = False, progress: Progress = silent) -> None:
        """Merge small fragments, expire what is old enough, and keep up the vector indexes. Call after a commit.

        With `purge`, all old versions go. A vector index can take minutes, so each segment is published as it comes.
        """
        if self.is_dry:
            return
        if self.catalog.expire_former(upkeep.KEEP_FORMER_S):
            self.commit(erase=True)
        with self._writing():
            live = [*self.catalog.tables, *(t for track in self.tracks.values() for t in track.tables.values())]
            for table in live:
                vector_index.release_shards(table)
                upkeep.compact(table, vector_index.covered(vector_index.read_segments(table.dataset)))
            self.commit()
            self._check_lease()
            upkeep.expire(self.folder, everything=purge)
            for table in live:
                vector_index.extend(table, run_tasks, self.commit, progress)

    def _open(self, name: str, record: TrackRecord) -> TrackWriter:
        return TrackWriter(self.folder, name, record, self._check_lease)

    def _every_track(self) -> list[TrackWriter]:
        return [*self.tracks.values(), *self.staged.values()]

    def _tables(self) -> list[TableWriter]:
        return [*self.catalog.tables, *(table for track in self._every_track() for table in track.tables.values())]

    def _create(self) -> None:
        """Publish a root before the first table, so that a table with no root is surely another program's."""
        for name in (table.name for table in self._tables()):
            if has_files(f"{self.folder}/{name}.lance"):
                raise ReelseekError(f"{self.folder} holds {name}.lance but is not a Reelseek index; use another folder")
        self._publish(self._current())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Refuse to publish anything after a write has failed, since nobody then knows what the tables hold."""
        if self._broken:
            raise ReelseekError(f"an earlier write to {self.folder} failed")
        try:
            with writing(self.folder):
                yield
        except BaseException:
            self._broken = True
            raise

    def _current(self) -> Root:
        return replace(
            self.root,
            catalog={table.name: table.dataset.version for table in self.catalog.tables if table.dataset is not None},
            tracks={name: track.stored.record for name, track in self.tracks.items()},
            staged={name: track.stored.record for name, track in self.staged.items()},
            sources=dict(self.sources),
        )

    def _publish(self, root: Root) -> None:
        self._check_lease()
        files = root_inventory(self.folder, root, skipped=[] if self._must_publish else self.root.all_tables())
        protect(self.folder, [file for file in files if file.path not in self._protected])
        root = replace(root, format_version=FORMAT_VERSION, number=root.number + 1)
        root = replace(root, committed_at=time.time(), next_key=self._next_key)
        publish_root(self.folder, root)
        self.root, self._must_publish = root, False
        self._protected.update(file.path for file in files)
