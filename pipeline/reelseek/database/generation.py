"""The tables made with one set of settings, and the changes that wait for the next commit."""

from collections import Counter
from collections.abc import Callable, Iterable

import pyarrow as pa

from reelseek.database.content import Target, Written
from reelseek.database.root import CONTENT_ROLES, FORMER, Settings, TableVersion
from reelseek.database.rows import RowTable
from reelseek.database.tables import Fragment, TableWriter
from reelseek.database.videos import VideoRow
from reelseek.method.video import EmbeddedVideo, Recipe
from reelseek.tracks.picture.banks import read_bank
from reelseek.tracks.picture.tables import key_filter


class Generation:
    """Content stays for as long as some row, current or former, has its key."""

    def __init__(
        self, folder: str, settings: Settings | None, tables: dict[str, TableWriter], new_key: Callable[[], int]
    ) -> None:
        self._folder, self.settings, self.tables, self.new_key = folder, settings, tables, new_key
        self._videos, self._former = RowTable(tables["videos"]), RowTable(tables[FORMER])
        self.rows, self.former = self._videos.rows, self._former.rows
        self.pending_frames = 0
        self._users = Counter(row.video_key for rows in (self.rows, self.former) for row in rows.values())
        self._doubtful: set[int] = set()  # keys that may have no row by the next commit
        self._added: dict[int, EmbeddedVideo] = {}
        self._fragments: list[dict[str, Fragment]] = []

    @property
    def schema(self) -> pa.Schema:
        return self._videos.schema

    @property
    def content_tables(self) -> dict[str, TableWriter]:
        return {role: table for role, table in self.tables.items() if role in CONTENT_ROLES}

    def versions(self) -> dict[str, TableVersion]:
        return {r: TableVersion(t.name, t.dataset.version) for r, t in self.tables.items() if t.dataset is not None}

    @property
    def target(self) -> Target:
        assert self.settings and self.settings.width
        names = {role: table.name for role, table in self.content_tables.items()}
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
        self._put(self._videos, row)

    def drop(self, uri: str) -> None:
        self._drop(self._videos, uri)

    def put_former(self, row: VideoRow) -> None:
        self._put(self._former, row)

    def drop_former(self, uri: str) -> None:
        self._drop(self._former, uri)

    def _put(self, table: RowTable, row: VideoRow) -> None:
        self._drop(table, row.uri)
        table.put(row)
        self._users[row.video_key] += 1

    def _drop(self, table: RowTable, uri: str) -> None:
        if (row := table.rows.get(uri)) and row.video_key is not None:
            self._users[row.video_key] -= 1
            self._doubtful.add(row.video_key)
        table.drop(uri)

    def take_over(self, staged: "Generation", rows: Iterable[VideoRow], former: Iterable[VideoRow]) -> None:
        """Adopt its settings and content, with the rows that change by that. Both must be flushed."""
        for row in rows:
            self.put(row)
        for row in former:
            self.put_former(row)
        if "frames" in staged.tables:  # the old keys are in none of the new tables
            self._doubtful.clear()
        self._doubtful.update(row.video_key for row in staged.rows.values() if row.video_key is not None)
        self.settings, self.tables = staged.settings, self.tables | staged.content_tables

    def flush(self) -> None:
        """Commit to each table. Readers see none of it until a root names the new versions."""
        if self._added:
            self._fragments.append(self.target.write(self._added))
        for role, schema in self.target.schemas().items() if self._fragments else ():
            self.tables[role].append([fragments[role] for fragments in self._fragments], schema)
        if unused := [key for key in self._doubtful if not self._users[key]]:
            for table in self.content_tables.values():
                if table.dataset is not None:
                    table.change(lambda dataset: dataset.delete(key_filter(unused)))
        self._added, self._fragments, self._doubtful, self.pending_frames = {}, [], set(), 0
        self._videos.flush()
        self._former.flush()
