"""The grounded result record, as a table and as objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from reelseek.search import results
from reelseek.search.results import Hit, Moment

Outcome = Literal["grounded", "failed", "rejected", "skipped"]  # in the order of ranking

MOMENT = pa.struct([*results.MOMENT, ("confidence", pa.float64())])
_VERDICT = [("confidence", pa.float64()), ("grounding", pa.string()), ("grounding_error", pa.string())]
HIT = pa.struct([*list(results.HIT)[:-1], ("moments", pa.list_(MOMENT)), *_VERDICT])
GROUNDED_SCHEMA = results.RESULT_SCHEMA.set(2, pa.field("results", pa.list_(HIT)))


@dataclass(frozen=True)
class GroundedMoment(Moment):
    """Its score is retrieval's: of the retrieved moment that it overlaps most, or else of the video."""

    confidence: float | None  # None for a span that is still retrieval's


@dataclass(frozen=True)
class GroundedHit(Hit):
    """Unless `grounding` is "grounded", the moments are retrieval's."""

    moments: Sequence[GroundedMoment]
    confidence: float | None  # of its best interval, even one below the threshold
    grounding: Outcome
    grounding_error: str | None


def to_grounded_hits(hits: pa.ListScalar) -> list[GroundedHit]:
    return [GroundedHit(**hit | {"moments": [GroundedMoment(**m) for m in hit["moments"]]}) for hit in hits.as_py()]


def count_failed(batch: pa.RecordBatch) -> int:
    hits = batch["results"].flatten()
    return len(hits) - hits.field("grounding_error").null_count
