"""Select again from saved predictions, without the model."""

from dataclasses import dataclass

from reelseek.errors import UsageError
from reelseek.grounding.batch.files import on_disk, write_whole
from reelseek.grounding.batch.predictions import read_predictions
from reelseek.grounding.intervals import check_share
from reelseek.grounding.scoring import budgets
from reelseek.grounding.scoring.metrics import check_protocol
from reelseek.grounding.scoring.thresholds import Split, choose_threshold, measure, split
from reelseek.storage.addresses import Location


@dataclass(frozen=True)
class Selection:
    output: str
    requests: int
    pool_size: int  # all NMS survivors
    selected: int
    threshold: float | None  # under a budget: the lowest confidence returned, if any
    chosen_on: Split | None  # these two when the threshold was chosen from labels
    held_out: Split | None


def select(
    predictions: Location,
    output: Location,
    *,
    threshold: float | None = None,
    budget: float | None = None,
    precision: float | None = None,
    best_f1: bool = False,
    requests: Location | None = None,
    holdout: float = 0.5,
    seed: int = 0,
    metric_protocol: str = "omtg",
) -> Selection:
    """Copy the predictions to `output` with new `selected_intervals`, by exactly one of four rules.

    `budget` is the share of all queries' intervals to return. `precision` and `best_f1` need ground truth: they choose
    the threshold on some videos, and report on the `holdout` share of the videos, which had no say in it.
    """
    rules = {"threshold": threshold, "budget": budget, "precision": precision}
    given = {name: value for name, value in rules.items() if value is not None}
    if len(given) + best_f1 != 1:
        raise UsageError("give exactly one of threshold, budget, precision and best_f1")
    for name, value in given.items():
        check_share(f"the {name}", value)
    if not 0 < holdout < 1:
        raise UsageError(f"the holdout must be above 0 and below 1, not {holdout}")
    check_protocol(metric_protocol)
    target = on_disk(output)
    if target.suffix.lower() not in {".jsonl", ".ndjson"}:
        raise UsageError(f"the output must be a .jsonl file, not {target}")
    if target.resolve() in [on_disk(source).resolve() for source in (predictions, requests) if source is not None]:
        raise UsageError(f"the output would overwrite the input {target}")

    rows = read_predictions(on_disk(predictions), None if requests is None else on_disk(requests))
    chosen_on = held_out = None
    if budget is not None:
        chosen = budgets.spend(rows, budgets.by_confidence(rows), budget)
        pairs = zip(rows, chosen, strict=True)
        threshold = min((row.scores[row.candidates.index(each)] for row, kept in pairs for each in kept), default=None)
    else:
        if threshold is None:
            parts = split(rows, holdout, seed)
            threshold = choose_threshold(parts[0], precision, metric_protocol)
            chosen_on, held_out = (measure(part, threshold, metric_protocol) for part in parts)
        chosen = [row.passing(threshold) for row in rows]
    write_whole(target, (row.line(kept, threshold) for row, kept in zip(rows, chosen, strict=True)))
    pool_size = sum(len(row.survivors) for row in rows)
    return Selection(str(target), len(rows), pool_size, sum(map(len, chosen)), threshold, chosen_on, held_out)
