"""Define the result record, as objects and as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import pyarrow as pa

Outcome = Literal["grounded", "failed", "rejected", "skipped"]  # of grounding, in the order of ranking


@dataclass(frozen=True)
class Moment:
    """Locates a match. A grounded one has the score of the retrieved moment it overlaps most, or else the video's."""

    start_s: float
    end_s: float
    score: float
    confidence: float | None = None  # None for a span that is still retrieval's


@dataclass(frozen=True)
class Hit:
    """Holds a video that a query found. Unless `grounding` is "grounded", the moments are retrieval's."""

    video_id: str
    uri: str
    score: float
    weak: bool | None  # no frame of it matches well; None for an image, or in an index with no bank to judge by
    moments: Sequence[Moment]
    confidence: float | None = None  # of its best interval, even one below the threshold
    grounding: Outcome | None = None  # None in a search without grounding
    grounding_error: str | None = None


@dataclass(frozen=True)
class Clip:
    """Names a moment's MP4 file, or says why there is none."""

    uri: str
    start_s: float
    end_s: float
    path: str | None
    error: str | None


@cache
def result_schema(grounded: bool) -> pa.Schema:
    """Return the schema of a query's record. Only that of a grounded search has the fields of grounding."""
    number, text = pa.float64(), pa.string()
    moment = {"start_s": number, "end_s": number, "score": number} | ({"confidence": number} if grounded else {})
    hit = {"video_id": text, "uri": text, "score": number, "weak": pa.bool_(), "moments": pa.list_(pa.struct(moment))}
    if grounded:
        hit |= {"confidence": number, "grounding": text, "grounding_error": text}
    return pa.schema({"query_id": text, "query": text, "results": pa.list_(pa.struct(hit))})


def to_hits(results: pa.ListScalar) -> list[Hit]:
    return [Hit(**hit | {"moments": [Moment(**moment) for moment in hit["moments"]]}) for hit in results.as_py()]


def to_records(hits: Sequence[Hit]) -> list[dict[str, Any]]:
    """Return the hits as plain values, with the fields that their schema has."""
    kind = result_schema(any(hit.grounding for hit in hits)).field("results").type
    values = [vars(hit) | {"moments": list(map(vars, hit.moments))} for hit in hits]
    return list(pa.scalar(values, kind).as_py())
