"""Print the grounding commands' reports for people."""

from reelseek.cli.display import FAILURES_IN_A_REPORT, counted, say, table
from reelseek.grounding.batch.job import GroundReport
from reelseek.grounding.model.selfcheck import SelfCheck
from reelseek.grounding.scoring.evaluation import BUDGETS, Evaluation
from reelseek.grounding.scoring.selection import Selection

HEADLINES = {
    "occurrence_f1_03": "tF1@0.3",
    "occurrence_f1_05": "tF1@0.5",
    "occurrence_f1_07": "tF1@0.7",
    "occurrence_precision_05": "precision@0.5",
    "occurrence_recall_05": "recall@0.5",
    "tiou": "tIoU",
    "set_tiou": "set tIoU",
    "miou": "mIoU",
    "etf1": "EtF1",
    "count_accuracy": "count accuracy",
}


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.2f}"


def _with_bounds(name: str, metrics: dict[str, float], bounds: dict[str, list[float]] | None) -> str:
    return _percent(metrics[name]) + (f" ({' to '.join(map(_percent, bounds[name]))})" if bounds else "")


def _metrics(metrics: dict[str, float], bounds: dict[str, list[float]] | None) -> None:
    rows = [(label, _with_bounds(name, metrics, bounds)) for name, label in HEADLINES.items() if name in metrics]
    table([("metric", "% (95% interval)" if bounds else "%"), *rows])


def show_ground_report(report: GroundReport) -> None:
    if report.predictions is None:
        return say(
            f"The model, {counted(report.requests, 'request')} and {counted(report.videos, 'video')} are in order."
        )
    say(f"Grounded {counted(report.grounded, 'request')}; {report.resumed:,} done before, {report.failed:,} failed.")
    for failure in report.failures[:FAILURES_IN_A_REPORT]:
        say(f"  {failure.request_id}: {failure.reason}")
    if report.failed > FAILURES_IN_A_REPORT:
        say(f"  ...and {report.failed - FAILURES_IN_A_REPORT:,} more, each with its reason in the predictions")
    if report.metrics:
        _metrics(report.metrics, None)
    return say(f"Wrote {' and '.join(filter(None, (report.predictions, report.evaluation)))}")


def show_selection(report: Selection) -> None:
    cut = "" if report.threshold is None else f" at threshold {report.threshold}"
    say(f"Selected {report.selected:,} of {counted(report.pool_size, 'interval')}{cut}. Wrote {report.output}")
    if report.chosen_on and report.held_out:
        rows = [("part", "videos", "queries", "returned", "precision %", "tF1@0.5 % (95% interval)")]
        for name, part in (("chosen on", report.chosen_on), ("held out", report.held_out)):
            f1 = _with_bounds("occurrence_f1_05", part.metrics, part.intervals_95)
            rows.append(
                (name, f"{part.videos:,}", f"{part.queries:,}", f"{part.returned:,}", _percent(part.precision), f1)
            )
        table(rows)


def show_evaluation(report: Evaluation) -> None:
    say(
        f"{counted(report.queries, 'request')} on {counted(report.videos, 'video')}, {report.failed_queries:,} failed; "
        f"threshold {report.threshold:g}, protocol {report.metric_protocol}.\n"
    )
    _metrics(report.metrics, report.intervals_95)
    say(f"\nRecall@0.5, in %, when a share of all {counted(report.pool_size, 'interval')} is returned:")
    rows = [(name, *(_percent(point.recall_05) for point in points)) for name, points in report.budget_recall.items()]
    table([("ranked by", *(f"{share:.0%}" for share in BUDGETS)), *rows])
    if (negatives := report.negatives).requests:
        say(
            f"\nOf {counted(negatives.requests, 'request')} with nothing to find, "
            f"{negatives.rejected:,} rejected and {negatives.failed:,} failed."
        )


def show_self_check(report: SelfCheck) -> None:
    rows = [("result", "inputs", "tokens", "state error", "confidence error", "query", "answer")]
    for each in report.queries:
        inputs = "equal" if each.inputs_equal else "differ"
        tokens = "equal" if each.tokens_equal else f"part at a logit gap of {each.logit_gap:.2g}"
        errors = f"{each.state_error:.2g}", f"{each.confidence_error:.2g}"
        rows.append(("ok" if each.passed else "FAILED", inputs, tokens, *errors, each.query, each.response[:60]))
    table(rows)
    say(f"The check {'passed' if report.passed else 'failed'} on {report.device} in {report.precision}.")
