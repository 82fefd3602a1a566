"""Define each track's table of states: a row per content, saying what the track made of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import lance
import pyarrow as pa

from reelseek.database.videos import column, schema_of
from reelseek.errors import FailureKind

STATES_SUFFIX = "_states"

RowCounts = dict[str, Counter[int]]  # by a table's role, and then by key


@dataclass(slots=True)
class State:
    video_key: int = column(pa.int64(), "Joins videos.video_key.")
    fingerprint: str | None = column(pa.string(), "Of the content that was read.")
    input_stamp: str | None = column(pa.string(), "Of whatever else the track read. A change builds it again.")
    failure_kind: FailureKind | None = column(pa.string(), "As in videos.")
    failure_reason: str | None = column(pa.string(), "A damaged video has both a failure and rows.")
    duration_s: float | None = column(pa.float64(), "As in videos.")
    width: int | None = column(pa.int32(), "As in videos.")
    height: int | None = column(pa.int32(), "As in videos.")
    recorded_at: datetime | None = column(pa.timestamp("us"), "As in videos.")
    frame_count: int = column(pa.int64(), "Frames that the track was given.", 0)
    row_counts: dict[str, int] | None = column(pa.map_(pa.string(), pa.int64()), "By table; null if none were made.")


STATE_SCHEMA = schema_of(State)


def states_table(states: Sequence[State]) -> pa.Table:
    return pa.table([[getattr(state, name) for state in states] for name in STATE_SCHEMA.names], schema=STATE_SCHEMA)


def read_states(table: pa.Table) -> dict[int, State]:
    return {row["video_key"]: State(**row) for row in table.to_pylist(maps_as_pydicts="strict")}


def count_rows(fragments: Iterable[lance.LanceFragment]) -> Counter[int]:
    """Count each key's rows in these fragments of a track's table."""
    counts = Counter[int]()
    for fragment in fragments:
        keys, numbers = fragment.to_table(columns=["video_key"])["video_key"].value_counts().flatten()
        counts.update(dict(zip(keys.to_pylist(), numbers.to_pylist(), strict=True)))
    return counts


def lacking_tables(key: int, states: dict[int, State], counts: RowCounts) -> list[str]:
    """Name the tables that do not have the rows which a content's state says that they have."""
    if key not in states:
        return [role for role, rows in counts.items() if role.endswith(STATES_SUFFIX) or not rows[key]]
    expected = states[key].row_counts or {}
    return [role for role, count in expected.items() if role in counts and counts[role][key] != count]
