"""Choose a span from a query's similarity to each frame in simple ways, to measure search's spans against."""

from collections.abc import Callable
from functools import partial

import numpy as np

from reelseek.arrays import Floats
from reelseek.method.spans import best_runs

WINDOW_S = 8.0
SLACK_S = 0.001

Span = tuple[float, float, float]  # start, end and score
Rule = Callable[[Floats, Floats], Span]
"""Takes the frames' similarities, and their times followed by the duration. A frame lasts until the next."""


def best_window(similarities: Floats, edges_s: Floats) -> Span:
    """Choose the frames of `WINDOW_S` seconds with the highest mean."""
    starts = np.arange(max(int(np.sum(edges_s[:-1] + WINDOW_S <= edges_s[-1] + SLACK_S)), 1))
    stops = np.searchsorted(edges_s[:-1], edges_s[starts] + WINDOW_S - SLACK_S)
    sums = np.append(0, similarities.cumsum())
    means = (sums[stops] - sums[starts]) / (stops - starts)
    best = means.argmax()
    return edges_s[best], min(edges_s[best] + WINDOW_S, edges_s[-1]), means[best]


def largest_run(similarities: Floats, edges_s: Floats, deviations: float) -> Span:
    """Choose the run with the largest sum above the mean plus so many standard deviations, or else the whole video."""
    (start,), (stop,) = best_runs(similarities[None] - similarities.mean() - deviations * similarities.std())
    stop = stop or len(similarities)
    return edges_s[start], edges_s[stop], similarities[start:stop].mean()


RULES: dict[str, Rule] = {
    f"best {WINDOW_S:g}-second window": best_window,
    "largest-sum run above the mean": partial(largest_run, deviations=0.0),
    "largest-sum run above mean + 0.3 std": partial(largest_run, deviations=0.3),
}
