"""The one writer: holds the lease, and publishes its tables' versions together with a new root."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta

from reelseek.database import upkeep
from reelseek.database.damage import bank_files, check_files
from reelseek.database.generation import Generation
from reelseek.database.inventory import table_files
from reelseek.database.lease import lease
from reelseek.database.protection import protect
from reelseek.database.root import (
    CONTENT_ROLES,
    FORMAT_VERSION,
    FORMER,
    Root,
    Settings,
    Source,
    Staged,
    TableVersion,
    latest_root,
    publish_root,
)
from reelseek.database.tables import TableWriter, open_table
from reelseek.database.videos import REMOVED, VideoRow, utc_now
from reelseek.errors import ReelseekError
from reelseek.storage.addresses import is_remote
from reelseek.storage.clients import check_reachable, redact
from reelseek.storage.small_objects import has_files
from reelseek.tracks.picture import vector_index

ROLES = ("videos", FORMER, *CONTENT_ROLES)


@contextmanager
def open_writer(folder: str) -> Iterator["Writer"]:
    check_reachable(folder)
    with ExitStack() as stack:
        with writing(folder):
            writer = Writer(folder, stack.enter_context(lease(folder)))
        yield writer


@contextmanager
def writing(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = redact(error.strerror or str(error))
        raise ReelseekError(f"cannot write to the index at {folder}: {cause}. Earlier commits are safe.") from None


def same_frames(first: Settings, second: Settings) -> bool:
    return (first.model_digest, first.fps) == (second.model_digest, second.fps)


class Writer:
    def __init__(self, folder: str, check_lease: Callable[[], None], repaired: Root | None = None) -> None:
        """Start from the latest root, unless it is damaged; or from a `repaired` one that is not yet published."""
        self.folder, self._check_lease, self._repairing = folder, check_lease, repaired is not None
        self.root = root = repaired or latest_root(folder)
        self._protected: set[str] = set()  # files
        self._protected_versions: set[TableVersion] = set()
        if root:
            self._note_protected(root)
        for role in () if root else ROLES:  # a root is always published before the first table
            if has_files(f"{folder}/{role}.lance"):
                raise ReelseekError(f"{folder} holds {role}.lance but is not a Reelseek index; use another folder")
        self.sources: dict[str, Source] = dict(root.sources) if root else {}
        self._next_key = root.next_key if root else 0
        self._broken = False
        # This takes the number that a writer whose lease has expired would use next.
        if root and is_remote(folder) and not repaired:
            self._publish(root)
        self.live = self._generation(root.settings if root else None, root.tables if root else {}, ROLES, "")
        self.staged: Generation | None = None

    def _note_protected(self, root: Root) -> None:
        """Format 1 made no copies, and a repair makes them again. Neither reads the files of vectors once more."""
        lacks_copies = self._repairing or root.format_version < FORMAT_VERSION
        if self._repairing:
            tables = ((role, t.name, open_table(self.folder, t)) for role, t in root.all_tables())
            files = [file for table in tables for file in table_files(*table)]
        else:
            files = check_files(self.folder, root)
        self._protected = {file.path for file in files if not (lacks_copies and file.has_copy)}
        self._protected_versions = set() if lacks_copies else {table for _, table in root.all_tables()}

    def _generation(
        self, settings: Settings | None, published: dict[str, TableVersion], roles: Iterable[str], suffix: str
    ) -> Generation:
        def table(role: str) -> TableWriter:
            known = published.get(role)
            name, version = (known.name, known.version) if known else (role + suffix, None)
            return TableWriter(self.folder, name, version, self._check_lease)

        return Generation(self.folder, settings, {role: table(role) for role in roles}, self._new_key)

    def _new_key(self) -> int:
        self._next_key += 1
        return self._next_key - 1

    def stage(self, settings: Settings) -> Generation:
        """Tables beside the live ones. An unfinished build goes on if it has these settings, and is dropped if not."""
        assert self.root and self.live.settings
        with self._writing():
            staged = self.root.staged
            if staged is None or staged.settings != settings:
                self._publish(replace(self.root, staged=(staged := Staged(settings, f"-{self.root.number + 1}", {}))))
            roles = [role for role in ROLES if role != "frames" or not same_frames(settings, self.live.settings)]
            self.staged = self._generation(settings, staged.tables, roles, staged.suffix)
        return self.staged

    def switch(self, rows: Iterable[VideoRow], former: Iterable[VideoRow]) -> None:
        """Make the staged tables the live ones, in one commit. `rows` replace the live rows of their URIs."""
        self.commit()
        assert self.root and self.staged
        with self._writing():
            self.live.take_over(self.staged, rows, former)
            self.live.flush()
            self.staged = None
            self._publish(replace(self._current(), staged=None))

    def abandon(self) -> None:
        assert self.root
        with self._writing():
            self.staged = None
            self._publish(replace(self.root, staged=None))

    def commit(self, erase: bool = False) -> None:
        """Publish the changes, if there are any. With `erase`, the new versions' files hold no deleted row."""
        assert self.live.settings
        with self._writing():
            if self.root is None:
                self._publish(Root(self.live.settings, number=-1))
            for generation in filter(None, (self.live, self.staged)):
                generation.flush()
                for table in generation.tables.values() if erase else ():
                    upkeep.erase_deleted_rows(table)
            if (root := self._current()) != self.root or self._repairing:
                self._publish(root)

    def tidy(self, start_pool: Callable[[], vector_index.Map] | None = None, purge: bool = False) -> None:
        """Merge small fragments, and expire what is old enough, or with `purge` all old versions. Call after a commit.

        Given a pool, also keep up the vector index. That can take minutes, so each segment is published as it comes.
        """
        with self._writing():
            moments, horizon = self.live.tables["moments"], utc_now() - timedelta(seconds=upkeep.KEEP_FORMER_S)
            former = (row for row in self.live.former.values() if row.index_state != REMOVED)
            if expired := [row.uri for row in former if row.missing_since and row.missing_since <= horizon]:
                for uri in expired:
                    self.live.drop_former(uri)
                self.commit(erase=True)
            if start_pool:
                vector_index.release_shards(moments)
            for table in self.live.tables.values():
                upkeep.compact(table, vector_index.covered(table) if table is moments else ())
            self.commit()
            self._check_lease()
            upkeep.expire(self.folder, everything=purge)
            if start_pool:
                vector_index.extend(moments, self.folder, start_pool, self.commit)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """After a write has failed, nobody knows what the tables hold, so nothing more may be published."""
        if self._broken:
            raise ReelseekError(f"an earlier write to {self.folder} failed")
        try:
            with writing(self.folder):
                yield
        except BaseException:
            self._broken = True
            raise

    def _current(self) -> Root:
        assert self.root and self.live.settings
        staged = self.root.staged
        if staged and self.staged:
            staged = replace(staged, tables=self.staged.versions())
        settings, tables = self.live.settings, self.live.versions()
        return replace(self.root, settings=settings, tables=tables, sources=dict(self.sources), staged=staged)

    def _publish(self, root: Root) -> None:
        self._check_lease()
        files = bank_files(root)
        for role, table in root.all_tables():
            if table not in self._protected_versions:
                files += table_files(role, table.name, open_table(self.folder, table))
        protect(self.folder, [file for file in files if file.path not in self._protected])
        root = replace(root, number=root.number + 1, committed_at=time.time(), next_key=self._next_key)
        publish_root(self.folder, root := replace(root, format_version=FORMAT_VERSION))
        self.root, self._repairing = root, False
        self._protected.update(file.path for file in files)
        self._protected_versions = {table for _, table in root.all_tables()}
