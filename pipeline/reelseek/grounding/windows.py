"""Choose the parts of a long video to ground: windows that the model can see at its full rate."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from reelseek.grounding.intervals import Interval
from reelseek.grounding.model.sampling import LONGEST_S

STRIDE_S = LONGEST_S / 4  # windows lie on a grid, so that queries about the same time share one
MARGIN_S = 16.0  # of context, on each side of a moment
LONGEST_PIECE_S = LONGEST_S - STRIDE_S - 2 * MARGIN_S  # the nearest window on the grid always holds this much
MOST_PIECES = 32  # of one moment, which can last for days where the timestamps jump


def windows_for(moments: Iterable[Interval], duration_s: float) -> list[Interval | None]:
    """Return windows that hold each moment with a margin, in the moments' order. None is the whole video."""
    if duration_s <= LONGEST_S:
        return [None]
    windows: list[Interval] = []
    for start, end in (piece for moment in moments for piece in _pieces(*moment)):
        first, last = max(start - MARGIN_S, 0), min(end + MARGIN_S, duration_s)
        if not any(opening <= first and last <= closing for opening, closing in windows):
            opening = max(round(((start + end) / 2 - LONGEST_S / 2) / STRIDE_S), 0) * STRIDE_S
            closing = min(opening + LONGEST_S, duration_s)
            windows.append((round(closing - LONGEST_S, 6), closing))
    return list(dict.fromkeys(windows))


def _pieces(start: float, end: float) -> Iterator[Interval]:
    count = max(math.ceil((end - start) / LONGEST_PIECE_S), 1)
    step = (end - start) / count
    numbers = np.linspace(0, count - 1, min(count, MOST_PIECES)).round().tolist()
    return ((start + number * step, start + (number + 1) * step) for number in numbers)
