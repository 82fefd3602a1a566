"""The grounded result record, as a table and as objects."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

Outcome = Literal["grounded", "failed", "rejected", "skipped"]  # in the order of ranking

MOMENT = pa.struct([(name, pa.float64()) for name in ("start_s", "end_s", "score", "confidence")])
HIT = pa.struct(
    [
        ("video_id", pa.string()),
        ("uri", pa.string()),
        ("score", pa.float64()),
        ("moments", pa.list_(MOMENT)),
        ("confidence", pa.float64()),
        ("grounding", pa.string()),
        ("grounding_error", pa.string()),
    ]
)
GROUNDED_SCHEMA = pa.schema([("query_id", pa.string()), ("query", pa.string()), ("results", pa.list_(HIT))])


@dataclass(frozen=True)
class GroundedMoment:
    start_s: float
    end_s: float
    score: float  # retrieval's: of the retrieved moment that this overlaps most, or else of the video
    confidence: float | None  # None for a span that is still retrieval's


@dataclass(frozen=True)
class GroundedHit:
    """Unless `grounding` is "grounded", the moments are retrieval's."""

    video_id: str
    uri: str
    score: float
    moments: list[GroundedMoment]
    confidence: float | None  # of its best interval, even one below the threshold
    grounding: Outcome
    grounding_error: str | None


def to_grounded_hits(results: pa.ListScalar) -> list[GroundedHit]:
    return [GroundedHit(**hit | {"moments": [GroundedMoment(**m) for m in hit["moments"]]}) for hit in results.as_py()]
