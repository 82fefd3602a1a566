"""The result record, as a table and as objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

MOMENT = pa.struct([("start_s", pa.float64()), ("end_s", pa.float64()), ("score", pa.float64())])
_VIDEO = [("video_id", pa.string()), ("uri", pa.string())]
HIT = pa.struct([*_VIDEO, ("score", pa.float64()), ("weak", pa.bool_()), ("moments", pa.list_(MOMENT))])
RESULT_SCHEMA = pa.schema([("query_id", pa.string()), ("query", pa.string()), ("results", pa.list_(HIT))])


@dataclass(frozen=True)
class Moment:
    start_s: float
    end_s: float
    score: float


@dataclass(frozen=True)
class Hit:
    video_id: str
    uri: str
    score: float
    weak: bool | None  # no frame of it matches well; None for an image, or in an index with no bank to judge by
    moments: Sequence[Moment]


@dataclass(frozen=True)
class Clip:
    """A moment's MP4 file, or why there is none."""

    uri: str
    start_s: float
    end_s: float
    path: str | None
    error: str | None


def to_hits(results: pa.ListScalar) -> list[Hit]:
    return [Hit(**hit | {"moments": [Moment(**moment) for moment in hit["moments"]]}) for hit in results.as_py()]
