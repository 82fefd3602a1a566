"""The one writer: gathers changes, writes each table, and publishes them together with a new root."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import lance
import pyarrow as pa

from reelseek.errors import ReelseekError
from reelseek.method.video import EmbeddedVideo
from reelseek.store import upkeep
from reelseek.store.lease import lease
from reelseek.store.root import Root, Settings, Source, TableVersion, latest_root, publish_root
from reelseek.store.snapshot import open_table, table_path
from reelseek.store.vectors import ROLES, key_filter, to_tables, vector_schemas
from reelseek.store.videos import VIDEO_SCHEMA, VideoRow, from_table, schema_for, to_table

LANCE_FORMAT = "2.2"


@contextmanager
def open_writer(folder: Path) -> Iterator["Writer"]:
    with ExitStack() as stack:
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(lease(folder))
            writer = Writer(folder)
        yield writer


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ReelseekError(f"cannot write to the index at {folder}: {error}. Earlier commits are safe.") from error


class Writer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.root = latest_root(folder)
        self._tables = self._discard_unpublished()
        stored = self._tables["videos"].to_table() if "videos" in self._tables else VIDEO_SCHEMA.empty_table()
        self.schema: pa.Schema = stored.schema
        self.rows = {row.uri: row for row in from_table(stored)}
        self.settings: Settings | None = self.root.settings if self.root else None
        self.sources: dict[str, Source] = dict(self.root.sources) if self.root else {}
        self.pending_frames = 0
        self._next_key = self.root.next_key if self.root else 0
        self._users = Counter(row.video_key for row in self.rows.values())
        self._touched: dict[str, bool] = {}  # uri -> whether the table already has a row for it
        self._released: set[int] = set()
        self._added: dict[int, EmbeddedVideo] = {}

    def _discard_unpublished(self) -> dict[str, lance.LanceDataset]:
        tables = {}
        for role in ("videos", *ROLES):
            path = Path(table_path(self._folder, role))
            if self.root and role in self.root.tables:
                tables[role] = open_table(self._folder, self.root.tables[role])
                if tables[role].latest_version != tables[role].version:
                    tables[role].restore()
            elif self.root and path.exists():
                shutil.rmtree(path)
            elif path.exists():  # a root is always published before the first table
                raise ReelseekError(f"{self._folder} holds {path.name} but is not a Reelseek index; use another folder")
        return tables

    def add_content(self, video: EmbeddedVideo) -> int:
        """Returns the key for its row. Content stays for as long as some row has its key."""
        key, self._next_key = self._next_key, self._next_key + 1
        self._added[key] = video
        self.pending_frames += len(video.times_s)
        return key

    def put(self, row: VideoRow) -> None:
        self.drop(row.uri)
        self.rows[row.uri] = row
        self._users[row.video_key] += 1

    def drop(self, uri: str) -> None:
        self._touched.setdefault(uri, uri in self.rows)
        if (row := self.rows.pop(uri, None)) and row.video_key is not None:
            self._users[row.video_key] -= 1
            self._released.add(row.video_key)

    def commit(self) -> None:
        """Does nothing if nothing has changed."""
        assert self.settings
        with _writing(self._folder):
            if self.root is None:
                self.root = Root(self.settings, committed_at=time.time())
                publish_root(self._folder, self.root)
            self._write_content()
            self._write_rows()
            self._publish()

    def tidy(self) -> None:
        """Merge small fragments and expire what was superseded over a day ago. Call after a commit."""
        with _writing(self._folder):
            for table in self._tables.values():
                upkeep.compact(table)
            self._publish()
            upkeep.expire(self._folder)

    def _publish(self) -> None:
        assert self.root and self.settings
        tables = {role: TableVersion(role, table.version) for role, table in self._tables.items()}
        root = replace(self.root, settings=self.settings, tables=tables, sources=dict(self.sources))
        if root != self.root:
            root = replace(root, number=root.number + 1, committed_at=time.time(), next_key=self._next_key)
            publish_root(self._folder, root)
            self.root = root

    def _write_content(self) -> None:
        if self._added:
            assert self.settings and self.settings.width
            schemas = vector_schemas(self.settings.width, self.settings.precision)
            for role, table in to_tables(self._added, schemas).items():
                self._write(role, table, "append")
        if unused := [key for key in self._released if not self._users[key]]:
            for role in ROLES:
                self._tables[role].delete(key_filter(unused))
        self._added, self._released, self.pending_frames = {}, set(), 0

    def _write_rows(self) -> None:
        rows = [self.rows[uri] for uri in self._touched if uri in self.rows]
        replaced = [uri for uri, stored in self._touched.items() if stored]
        schema = schema_for(rows, self.schema)
        if "videos" not in self._tables or not schema.equals(self.schema):
            self._write("videos", to_table(list(self.rows.values()), schema), "overwrite")
        else:
            if replaced:
                self._tables["videos"].merge_insert("uri").when_matched_delete().execute(pa.table({"uri": replaced}))
            if rows:
                self._write("videos", to_table(rows, schema), "append")
        self.schema, self._touched = schema, {}

    def _write(self, role: str, table: pa.Table, mode: str) -> None:
        self._tables[role] = lance.write_dataset(
            table,
            self._tables.get(role, table_path(self._folder, role)),
            mode=mode if role in self._tables else "create",
            max_rows_per_file=max(len(table), 1),  # one fragment, so that no video is split
            data_storage_version=LANCE_FORMAT,
        )
