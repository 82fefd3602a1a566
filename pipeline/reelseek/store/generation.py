"""The tables made with one set of settings, and the changes that wait for the next commit."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import lance
import pyarrow as pa

from reelseek.method.video import EmbeddedVideo, Recipe
from reelseek.store.banks import read_bank
from reelseek.store.content import Target, Written
from reelseek.store.root import Settings, TableVersion
from reelseek.store.tables import Fragment, Table, write_fragment
from reelseek.store.vectors import key_filter
from reelseek.store.videos import VIDEO_SCHEMA, VideoRow, from_table, schema_for, to_table


class Generation:
    """Content stays for as long as some row has its key."""

    def __init__(
        self, folder: str, settings: Settings | None, tables: dict[str, Table], new_key: Callable[[], int]
    ) -> None:
        self._folder, self.settings, self.tables, self.new_key = folder, settings, tables, new_key
        videos = tables["videos"].dataset
        stored = VIDEO_SCHEMA.empty_table() if videos is None else videos.to_table()
        self.schema: pa.Schema = stored.schema
        self.rows = {row.uri: row for row in from_table(stored)}
        self.pending_frames = 0
        self._users = Counter(row.video_key for row in self.rows.values())
        self._touched: dict[str, bool] = {}  # uri -> whether the table already has a row for it
        self._doubtful: set[int] = set()  # keys that may have no row by the next commit
        self._added: dict[int, EmbeddedVideo] = {}
        self._fragments: list[dict[str, Fragment]] = []

    def versions(self) -> dict[str, TableVersion]:
        return {r: TableVersion(t.name, t.dataset.version) for r, t in self.tables.items() if t.dataset is not None}

    @property
    def target(self) -> Target:
        assert self.settings and self.settings.width
        names = {role: table.name for role, table in self.tables.items() if role != "videos"}
        return Target(self._folder, names, self.settings.width, self.settings.precision)

    def recipe(self) -> Recipe:
        assert self.settings
        return Recipe(self.settings.method, read_bank(self._folder, self.settings.bank))

    def add_content(self, video: EmbeddedVideo, key: int | None = None) -> Written:
        key = self.new_key() if key is None else key
        self._added[key] = video
        self.pending_frames += len(video.times_s)
        return Written.of(key, video)

    def adopt(self, fragments: list[dict[str, Fragment]], keys: Iterable[int]) -> None:
        """Take in what a worker has written to `target`."""
        self._fragments += fragments
        self._doubtful.update(keys)

    def put(self, row: VideoRow) -> None:
        self.drop(row.uri)
        self.rows[row.uri] = row
        self._users[row.video_key] += 1

    def drop(self, uri: str) -> None:
        self._touched.setdefault(uri, uri in self.rows)
        if (row := self.rows.pop(uri, None)) and row.video_key is not None:
            self._users[row.video_key] -= 1
            self._doubtful.add(row.video_key)

    def take_over(self, staged: "Generation", rows: Iterable[VideoRow]) -> None:
        """Adopt its settings and content, with the rows that change by that. Both must be flushed."""
        for row in rows:
            self.put(row)
        if "frames" in staged.tables:  # the old keys are in none of the new tables
            self._doubtful.clear()
        self._doubtful.update(row.video_key for row in staged.rows.values() if row.video_key is not None)
        self.settings, self.tables = staged.settings, self.tables | staged.tables | {"videos": self.tables["videos"]}

    def flush(self) -> None:
        """Commit to each table. Readers see none of it until a root names the new versions."""
        self._write_content()
        self._write_rows()

    def _write_content(self) -> None:
        if self._added:
            self._fragments.append(self.target.write(self._added))
        for role, schema in self.target.schemas().items() if self._fragments else ():
            self.tables[role].append([fragments[role] for fragments in self._fragments], schema)
        if unused := [key for key in self._doubtful if not self._users[key]]:
            for role, table in self.tables.items():
                if role != "videos" and table.dataset is not None:
                    table.change(lambda dataset: dataset.delete(key_filter(unused)))
        self._added, self._fragments, self._doubtful, self.pending_frames = {}, [], set(), 0

    def _write_rows(self) -> None:
        table = self.tables["videos"]
        rows = [self.rows[uri] for uri in self._touched if uri in self.rows]
        replaced = [uri for uri, stored in self._touched.items() if stored]
        schema = schema_for(rows, self.schema)

        def fragments(some: list[VideoRow]) -> list[Fragment]:
            return [write_fragment(self._folder, table.name, to_table(some, schema))] if some else []

        if table.dataset is None or not schema.equals(self.schema) or len(replaced) > len(self.rows) / 2:
            table.overwrite(fragments(list(self.rows.values())), schema)
        else:
            if replaced:
                table.change(partial(_delete_rows, replaced))
            if rows:
                table.append(fragments(rows), schema)
        self.schema, self._touched = schema, {}


def _delete_rows(uris: list[str], dataset: lance.LanceDataset) -> None:
    dataset.merge_insert("uri").when_matched_delete().execute(pa.table({"uri": uris}))
