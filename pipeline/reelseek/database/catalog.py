"""Hold the tables of current and former videos in memory, for the writer, until the next commit."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from functools import partial

import lance
import pyarrow as pa

from reelseek.database.tables import Fragment, TableWriter
from reelseek.database.videos import (
    REMOVED,
    VideoRow,
    from_table,
    narrow_text_columns,
    read_videos,
    schema_for,
    to_table,
    utc_now,
)


class Catalog:
    """Holds the rows by URI, and counts those that use each content."""

    def __init__(self, videos: TableWriter, former: TableWriter) -> None:
        self.tables = (videos, former)
        self._videos, self._former = _RowTable(videos), _RowTable(former)
        self.rows, self.former = self._videos.rows, self._former.rows
        self._users = Counter(row.video_key for rows in (self.rows, self.former) for row in rows.values())
        self._doubtful: set[int] = set()  # keys that may have no row by the next commit

    @property
    def schema(self) -> pa.Schema:
        return self._videos.schema

    def put(self, row: VideoRow) -> None:
        self._replace(self._videos, row.uri, row)

    def drop(self, uri: str) -> None:
        self._replace(self._videos, uri, None)

    def put_former(self, row: VideoRow) -> None:
        self._replace(self._former, row.uri, row)

    def drop_former(self, uri: str) -> None:
        self._replace(self._former, uri, None)

    def _replace(self, table: "_RowTable", uri: str, row: VideoRow | None) -> None:
        table.touched.setdefault(uri, uri in table.rows)
        if (old := table.rows.pop(uri, None)) and old.video_key is not None:
            self._users[old.video_key] -= 1
            self._doubtful.add(old.video_key)
        if row:
            table.rows[uri] = row
            self._users[row.video_key] += 1

    def expire_former(self, age_s: float) -> bool:
        """Drop the former videos of this age, but not those that the user removed. Tell whether there were any."""
        horizon = utc_now() - timedelta(seconds=age_s)
        former = (row for row in self.former.values() if row.index_state != REMOVED)
        expired = [row.uri for row in former if row.missing_since and row.missing_since <= horizon]
        for uri in expired:
            self.drop_former(uri)
        return bool(expired)

    def doubt(self, keys: Iterable[int]) -> None:
        """Have the next commit delete these contents, unless a row uses them."""
        self._doubtful.update(keys)

    def take_unused_keys(self) -> list[int]:
        unused, self._doubtful = [key for key in self._doubtful if not self._users[key]], set()
        return unused

    def flush(self) -> None:
        self._videos.flush()
        self._former.flush()


class _RowTable:
    def __init__(self, table: TableWriter) -> None:
        stored = read_videos(table.dataset)
        self.table, self.schema = table, stored.schema
        self.rows = {row.uri: row for row in from_table(stored)}
        self.touched: dict[str, bool] = {}  # uri -> whether the table already has a row for it

    def flush(self) -> None:
        if not self.touched:
            return
        table, rows = self.table, [self.rows[uri] for uri in self.touched if uri in self.rows]
        replaced = [uri for uri, stored in self.touched.items() if stored]
        schema = narrow_text_columns(self.rows.values(), rows, schema_for(rows, self.schema))

        def fragments(some: list[VideoRow]) -> list[Fragment]:
            return [table.write_fragment(to_table(some, schema))] if some else []

        if table.dataset is None or not schema.equals(table.dataset.schema) or len(replaced) > len(self.rows) / 2:
            table.overwrite(fragments(list(self.rows.values())), schema)
        else:
            if replaced:
                table.change(partial(_delete_rows, replaced))
            if rows:
                table.append(fragments(rows), schema)
        self.schema, self.touched = schema, {}


def _delete_rows(uris: list[str], dataset: lance.LanceDataset) -> None:
    dataset.merge_insert("uri").when_matched_delete().execute(pa.table({"uri": uris}))
