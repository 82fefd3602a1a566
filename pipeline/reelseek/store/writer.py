"""The one writer: holds the lease, and publishes its tables' versions together with a new root."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from reelseek.errors import ReelseekError
from reelseek.places.addresses import is_remote
from reelseek.places.clients import check_reachable, redact
from reelseek.places.notes import has_files
from reelseek.store import upkeep, vector_index
from reelseek.store.generation import Generation
from reelseek.store.lease import lease
from reelseek.store.root import (
    CONTENT_ROLES,
    Root,
    Settings,
    Source,
    Staged,
    TableVersion,
    latest_root,
    publish_root,
)
from reelseek.store.tables import Table
from reelseek.store.videos import VideoRow

ROLES = ("videos", *CONTENT_ROLES)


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
    def __init__(self, folder: str, check_lease: Callable[[], None]) -> None:
        self.folder, self._check_lease = folder, check_lease
        self.root = root = latest_root(folder)
        for role in () if root else ROLES:  # a root is always published before the first table
            if has_files(f"{folder}/{role}.lance"):
                raise ReelseekError(f"{folder} holds {role}.lance but is not a Reelseek index; use another folder")
        self.sources: dict[str, Source] = dict(root.sources) if root else {}
        self._next_key = root.next_key if root else 0
        self._broken = False
        if root and is_remote(folder):  # takes the number that a writer whose lease has expired would use next
            self._publish(root)
        self.live = self._generation(root.settings if root else None, root.tables if root else {}, ROLES, "")
        self.staged: Generation | None = None

    def _generation(
        self, settings: Settings | None, published: dict[str, TableVersion], roles: Iterable[str], suffix: str
    ) -> Generation:
        def table(role: str) -> Table:
            known = published.get(role)
            name, version = (known.name, known.version) if known else (role + suffix, None)
            return Table(self.folder, name, version, self._check_lease)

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

    def switch(self, rows: Iterable[VideoRow]) -> None:
        """Make the staged tables the live ones, in one commit. `rows` replace the live rows of their URIs."""
        self.commit()
        assert self.root and self.staged
        with self._writing():
            self.live.take_over(self.staged, rows)
            self.live.flush()
            self.staged = None
            self._publish(replace(self._current(), staged=None))

    def abandon(self) -> None:
        assert self.root
        with self._writing():
            self.staged = None
            self._publish(replace(self.root, staged=None))

    def commit(self) -> None:
        """Does nothing if nothing has changed."""
        assert self.live.settings
        with self._writing():
            if self.root is None:
                self._publish(Root(self.live.settings, number=-1))
            for generation in filter(None, (self.live, self.staged)):
                generation.flush()
            if (root := self._current()) != self.root:
                self._publish(root)

    def tidy(self, start_pool: Callable[[], vector_index.Map] | None = None) -> None:
        """Merge small fragments, and expire what was superseded over a day ago. Call after a commit.

        Given a pool, also keep up the vector index. That can take minutes, so each segment is published as it comes.
        """
        with self._writing():
            moments = self.live.tables["moments"]
            if start_pool:
                vector_index.release_shards(moments)
            for table in self.live.tables.values():
                upkeep.compact(table, vector_index.covered(table) if table is moments else ())
            self.commit()
            self._check_lease()
            upkeep.expire(self.folder)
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
        root = replace(root, number=root.number + 1, committed_at=time.time(), next_key=self._next_key)
        publish_root(self.folder, root)
        self.root = root
