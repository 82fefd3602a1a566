"""Compare and merge intervals, and choose among a request's candidates."""

from collections.abc import Iterable, Sequence

from reelseek.errors import UsageError

Interval = tuple[float, float]

MAX_CANDIDATES = 32
NMS_IOU = 0.3


def overlap(a: Interval, b: Interval) -> float:
    return max(min(a[1], b[1]) - max(a[0], b[0]), 0.0)


def iou(a: Interval, b: Interval) -> float:
    return overlap(a, b) / (max(a[1], b[1]) - min(a[0], b[0]))


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    """Return the intervals in order of time, with those that overlap or touch joined."""
    groups: list[Interval] = []
    for start, end in sorted(intervals):
        if groups and start <= groups[-1][1]:
            groups[-1] = groups[-1][0], max(groups[-1][1], end)
        else:
            groups.append((start, end))
    return groups


def distinct(intervals: Sequence[Interval]) -> list[int]:
    """Return the position of the first copy of each interval."""
    first: dict[Interval, int] = {}
    for index, (start, end) in enumerate(intervals):
        first.setdefault((round(start, 9), round(end, 9)), index)
    return list(first.values())


def suppress_overlaps(intervals: Sequence[Interval], order: Iterable[int]) -> list[int]:
    kept: list[int] = []
    for index in order:
        if all(iou(intervals[index], intervals[other]) <= NMS_IOU for other in kept):
            kept.append(index)
    return kept


def survivors(candidates: Sequence[Interval]) -> list[int]:
    """Return the positions that pass NMS. It follows the order of generation: scores play no part."""
    return suppress_overlaps(candidates, distinct(candidates)[:MAX_CANDIDATES])


def check_share(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise UsageError(f"{name} must be between 0 and 1, not {value}")
