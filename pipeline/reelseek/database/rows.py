"""A table of video rows that the writer holds in memory, and whose changes wait for the next commit."""

from functools import partial

import lance
import pyarrow as pa

from reelseek.database.tables import Fragment, TableWriter
from reelseek.database.videos import VideoRow, from_table, narrow_text_columns, read_videos, schema_for, to_table


class RowTable:
    def __init__(self, table: TableWriter) -> None:
        stored = read_videos(table.dataset)
        self.table, self.schema = table, stored.schema
        self.rows = {row.uri: row for row in from_table(stored)}
        self._touched: dict[str, bool] = {}  # uri -> whether the table already has a row for it

    def put(self, row: VideoRow) -> None:
        self.drop(row.uri)
        self.rows[row.uri] = row

    def drop(self, uri: str) -> None:
        self._touched.setdefault(uri, uri in self.rows)
        self.rows.pop(uri, None)

    def flush(self) -> None:
        """Write the changes to the Lance table."""
        if not self._touched:
            return
        table, rows = self.table, [self.rows[uri] for uri in self._touched if uri in self.rows]
        replaced = [uri for uri, stored in self._touched.items() if stored]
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
        self.schema, self._touched = schema, {}


def _delete_rows(uris: list[str], dataset: lance.LanceDataset) -> None:
    dataset.merge_insert("uri").when_matched_delete().execute(pa.table({"uri": uris}))
