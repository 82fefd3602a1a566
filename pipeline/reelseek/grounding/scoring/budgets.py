"""Share one budget across queries: pool all NMS survivors, and return the best share of them."""

from collections.abc import Sequence
from fractions import Fraction

from reelseek.errors import ReelseekError
from reelseek.grounding.batch.predictions import SavedPrediction, column
from reelseek.grounding.intervals import Interval

Ranking = Sequence[Sequence[float]]
"""For each row, a value for each of its survivors. Higher is better."""


def by_confidence(rows: Sequence[SavedPrediction]) -> Ranking:
    return [[row.scores[index] for index in row.survivors] for row in rows]


def by_generation_order(rows: Sequence[SavedPrediction]) -> Ranking:
    return [range(0, -len(row.survivors), -1) for row in rows]


def by_column(rows: Sequence[SavedPrediction], name: str) -> Ranking:
    ranking = []
    for row in rows:
        try:
            values = [] if row.failed else column(row.record, name, row.candidates)
        except (ValueError, OverflowError) as error:
            raise ReelseekError(f"request '{row.id}': {error}") from error
        ranking.append([values[index] for index in row.survivors])
    return ranking


def spend(rows: Sequence[SavedPrediction], ranking: Ranking, share: float) -> list[list[Interval]]:
    """Return each row's chosen intervals, as ordered in it. Ties go to the earlier row, then the earlier interval."""
    pool = sorted((-value, row, index) for row, values in enumerate(ranking) for index, value in enumerate(values))
    count = int(Fraction(str(share)) * len(pool))  # 0.29 of 100 is 29, where floats give 28
    returned: list[list[Interval]] = [[] for _ in rows]
    for row, index in sorted(entry[1:] for entry in pool[:count]):
        returned[row].append(rows[row].candidates[rows[row].survivors[index]])
    return returned
