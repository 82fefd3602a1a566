"""Define the `videos` table: one row per file, followed by the user's own columns."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, date, datetime
from typing import Any

import lance
import pyarrow as pa

from reelseek.errors import FailureKind
from reelseek.sources.entries import aside_uri, home_uri

INDEXED, PARTIAL, FAILED, REMOVED, PENDING = "indexed", "partial", "failed", "removed", "pending"


def utc_now() -> datetime:
    """Return the time as the tables keep it: in UTC, with no zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def column(kind: pa.DataType, about: str, default: Any = None) -> Any:
    """Declare a dataclass's field that is stored as a column."""
    return field(default=default, metadata={"type": kind, "about": about})


def schema_of(row_class: Any) -> pa.Schema:
    stored = (f for f in fields(row_class) if f.metadata)
    return pa.schema(pa.field(f.name, f.metadata["type"], metadata={"about": f.metadata["about"]}) for f in stored)


@dataclass(slots=True)
class VideoRow:
    uri: str = column(pa.string(), "The file's absolute path or address, with #name for an array inside it. Unique.")
    video_id: str = column(pa.string(), "The manifest's label, or the file name without suffix. May repeat.")
    duration_s: float | None = column(pa.float64(), "Measured length of the picture stream.")
    width: int | None = column(pa.int32(), "In pixels, as a player shows it.")
    height: int | None = column(pa.int32(), "In pixels, as a player shows it.")
    recorded_at: datetime | None = column(pa.timestamp("us"), "From the file's tags, in UTC.")
    frame_count: int = column(pa.int64(), "Stored frames.", 0)
    moment_count: int = column(pa.int64(), "Stored moment vectors.", 0)
    index_state: str = column(
        pa.string(), "indexed, partial (damaged), failed, pending (not yet stored) or removed.", FAILED
    )
    failure_reason: str | None = column(pa.string(), "Why the last attempt failed. Earlier frames may still be stored.")
    retry_next_run: bool = column(pa.bool_(), "The next run tries it, even if it has not changed.", False)
    video_key: int | None = column(pa.int64(), "Joins frames, graphs and moments. Copies of a file may share one.")
    fingerprint: str | None = column(pa.string(), "XXH3-128 of the content, or ETag, that the frames came from.")
    file_size: int | None = column(pa.int64(), "In bytes, at the last attempt.")
    file_mtime_ns: int | None = column(pa.int64(), "Modification time at the last attempt.")
    file_etag: str | None = column(pa.string(), "An object's ETag at the last attempt.")
    array_name: str | None = column(pa.string(), "The array's name, for a file of several videos' features.")
    indexed_from: str = column(pa.string(), "The source that listed it.")
    anchor_folder: str = column(pa.string(), "Its source or drive. If most videos there go missing, they are offline.")
    file_ctime_ns: int | None = column(pa.int64(), "Change time at the last attempt, on a disk.")
    folder_birth_ns: int | None = column(pa.int64(), "When its folder was made, if the file system says.")
    stamp_taken_at: datetime | None = column(pa.timestamp("us"), "When that size and those times were seen, in UTC.")
    missing_since: datetime | None = column(pa.timestamp("us"), "When it went offline or was deleted, in UTC.")
    failure_kind: FailureKind | None = column(pa.string(), "content, too_long, read, stall, resources or lost.")
    metadata: dict[str, Any] = field(default_factory=dict)  # only values that are not null

    @property
    def key(self) -> int:
        """Return the `video_key` of a row that is known to have one."""
        assert self.video_key is not None
        return self.video_key

    @property
    def stamp(self) -> tuple[int | None, int | None, str | None]:
        return self.file_size, self.file_mtime_ns, self.file_etag

    @property
    def home_uri(self) -> str:
        """Return the file's own URI, also for a row that has been set aside."""
        return home_uri(self.uri, self.fingerprint)

    @property
    def has_or_awaits_content(self) -> bool:
        return self.video_key is not None or (self.retry_next_run and self.fingerprint is not None)

    def set_aside(self) -> "VideoRow":
        """Return the row under a URI that leaves its path free for another content."""
        return replace(self, uri=aside_uri(self.uri, self.fingerprint))


VIDEO_SCHEMA = schema_of(VideoRow)
BUILT_IN = VIDEO_SCHEMA.names

_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), date: pa.date32(), datetime: pa.timestamp("us")}
_WIDER = {
    frozenset({pa.int64(), pa.float64()}): pa.float64(),
    frozenset({pa.date32(), _TYPES[datetime]}): _TYPES[datetime],
}


def user_column(name: str) -> str:
    return f"user_{name}" if name in BUILT_IN else name


def read_videos(dataset: lance.LanceDataset | lance.LanceFragment | None) -> pa.Table:
    """Read a table of video rows. One of format 1 gains the later columns, as nulls."""
    table = VIDEO_SCHEMA.empty_table() if dataset is None else dataset.to_table()
    table = table.rename_columns([f.name if f.metadata else user_column(f.name) for f in table.schema])
    for position, built_in in enumerate(VIDEO_SCHEMA):
        if built_in.name not in table.column_names:
            table = table.add_column(position, built_in, pa.nulls(len(table), built_in.type))
    return table


def schema_for(rows: Iterable[VideoRow], known: pa.Schema = VIDEO_SCHEMA) -> pa.Schema:
    """Widen `known` to hold the rows. A column whose values disagree in type becomes text."""
    kinds = {name: {known.field(name).type} for name in known.names[len(BUILT_IN) :]}
    for row in rows:
        for name, value in row.metadata.items():
            kinds.setdefault(name, set()).add(_TYPES.get(type(value), pa.string()))
    own = [
        pa.field(name, next(iter(found)) if len(found) == 1 else _WIDER.get(frozenset(found), pa.string()))
        for name, found in sorted(kinds.items())
    ]
    return pa.schema([*VIDEO_SCHEMA, *own])


def narrow_text_columns(rows: Collection[VideoRow], changed: Iterable[VideoRow], schema: pa.Schema) -> pa.Schema:
    """Give a text column the type of its changed values, if all its other values spell that type exactly."""
    for own in list(schema_for(changed))[len(BUILT_IN) :]:
        if own.type == pa.string() or schema.field(own.name).type != pa.string():
            continue
        spelled = [row for row in rows if isinstance(row.metadata.get(own.name), str)]
        texts = [row.metadata[own.name] for row in spelled]
        with suppress(pa.ArrowInvalid):
            values = pa.array(texts, pa.string()).cast(own.type).to_pylist()
            if all(str(value) in (text, f"{text}.0") for value, text in zip(values, texts, strict=True)):
                for row, value in zip(spelled, values, strict=True):
                    row.metadata = row.metadata | {own.name: value}
                others = schema_for(rows).field(own.name)
                schema = schema.set(schema.get_field_index(own.name), others)
    return schema


def as_stored(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if kind == pa.string():
        return str(value)
    if kind == pa.float64():
        return float(value)
    return datetime(value.year, value.month, value.day) if type(value) is date and kind != pa.date32() else value


def to_table(rows: Sequence[VideoRow], schema: pa.Schema) -> pa.Table:
    columns = [[getattr(row, name) for row in rows] for name in BUILT_IN]
    columns += [[as_stored(row.metadata.get(f.name), f.type) for row in rows] for f in list(schema)[len(BUILT_IN) :]]
    return pa.table(columns, schema=schema)


def from_table(table: pa.Table) -> list[VideoRow]:
    rows = [VideoRow(*values) for values in zip(*(table[name].to_pylist() for name in BUILT_IN), strict=True)]
    for name in table.column_names[len(BUILT_IN) :]:
        for row, value in zip(rows, table[name].to_pylist(), strict=True):
            if value is not None:
                row.metadata[name] = value
    return rows
