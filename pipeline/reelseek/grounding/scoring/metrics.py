"""Compute one query's metrics, as OMTG-Bench does."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.optimize import linear_sum_assignment

from reelseek.errors import UsageError
from reelseek.grounding.intervals import Interval, iou, merged, overlap

PROTOCOLS = ("omtg", "set")
LEVELS = {"03": 0.3, "05": 0.5, "07": 0.7}


def check_protocol(protocol: str) -> None:
    if protocol not in PROTOCOLS:
        raise UsageError(f"the metric protocol must be {' or '.join(PROTOCOLS)}, not '{protocol}'")


def query_metrics(chosen: Sequence[Interval], truth: Sequence[Interval], protocol: str = "omtg") -> dict[str, float]:
    both_empty, omtg = not chosen and not truth, protocol == "omtg"
    ours, theirs = merged(chosen), merged(truth)
    metrics = {
        "predicted_count": float(len(chosen)),
        "absolute_count_error": float(abs(len(chosen) - len(truth))),
        "count_accuracy": float(len(chosen) == len(truth)),
        "tiou": 0.0 if both_empty else _set_iou(ours, theirs),
        "set_tiou": 1.0 if both_empty else _set_iou(ours, theirs),
        "miou": 1.0 if both_empty else _set_iou(ours, truth),
    }
    if not omtg:
        del metrics["tiou"]
    matches = _matches(_stretched(chosen), _stretched(truth)) if omtg else _matches(chosen, truth)
    for name, level in LEVELS.items():
        hits = sum(match >= level for match in matches)
        precision, recall = (hits / len(chosen), hits / len(truth)) if hits else (float(both_empty and omtg),) * 2
        metrics[f"occurrence_precision_{name}"], metrics[f"occurrence_recall_{name}"] = precision, recall
        metrics[f"occurrence_f1_{name}"] = precision and 2 * precision * recall / (precision + recall)
    metrics["etf1"] = metrics["count_accuracy"] * fmean(metrics[f"occurrence_f1_{name}"] for name in LEVELS)
    return metrics


def _set_iou(ours: Sequence[Interval], theirs: Sequence[Interval]) -> float:
    shared = sum(overlap(a, b) for a in ours for b in theirs)
    return min(shared / (sum(end - start for start, end in (*ours, *theirs)) - shared), 1.0)


def _stretched(intervals: Sequence[Interval]) -> list[Interval]:
    """Apply the benchmark's "merge before matching", which only extends the earliest interval to its group's end."""
    result = list(intervals)
    if result:
        result[min(range(len(result)), key=lambda index: result[index][0])] = merged(intervals)[0]
    return result


def _matches(chosen: Sequence[Interval], truth: Sequence[Interval]) -> list[float]:
    """Return the IoUs of the one-to-one matching with the greatest total."""
    if not chosen or not truth:
        return []
    table = np.array([[iou(a, b) for b in truth] for a in chosen])
    return table[linear_sum_assignment(-table)].tolist()
