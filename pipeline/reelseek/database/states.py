"""Define each track's table of states: a row per content, saying what the track made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from reelseek.database.videos import column, schema_of
from reelseek.errors import FailureKind

STATES_SUFFIX = "_states"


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
