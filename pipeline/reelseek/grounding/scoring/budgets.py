"""A return budget shared across queries: pool all NMS survivors, and return the best share of them."""

from collections.abc import Sequence
from fractions import Fraction

from reelseek.errors import ReelseekError
from reelseek.grounding.batch.predictions import Saved, column
from reelseek.grounding.intervals import Interval

Ranking = Sequence[Sequence[float]]
"""For each row, a value for each of its survivors. Higher is better."""


def by_confidence(rows: Sequence[Saved]) -> Ranking:
    return [[row.scores[place] for place in row.survivors] for row in rows]


def by_generation_order(rows: Sequence[Saved]) -> Ranking:
    return [range(0, -len(row.survivors), -1) for row in rows]


def by_column(rows: Sequence[Saved], name: str) -> Ranking:
    ranking = []
    for row in rows:
        try:
            values = column(row.record, name, row.candidates, row.failed)
        except (ValueError, OverflowError) as error:
            raise ReelseekError(f"request '{row.id}': {error}") from error
        ranking.append([values[place] for place in row.survivors])
    return ranking


def spend(rows: Sequence[Saved], ranking: Ranking, share: float) -> list[list[Interval]]:
    """Each row's returned intervals, in the order written. Ties go to the earlier row, then the earlier interval."""
    pool = sorted((-value, row, place) for row, values in enumerate(ranking) for place, value in enumerate(values))
    count = int(Fraction(str(share)) * len(pool))  # 0.29 of 100 is 29, where floats give 28
    returned: list[list[Interval]] = [[] for _ in rows]
    for row, place in sorted(entry[1:] for entry in pool[:count]):
        returned[row].append(rows[row].candidates[rows[row].survivors[place]])
    return returned
