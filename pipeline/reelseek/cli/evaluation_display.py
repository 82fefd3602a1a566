"""Lay out the reports of `evaluate retrieval`, `ablate`, `explain` and `compare` for people."""

from collections.abc import Sequence

from reelseek.cli.display import FAILURES_IN_A_REPORT, counted, length, say, show_notes, table
from reelseek.evaluation.ablation import Ablation, MethodRow, Row
from reelseek.evaluation.comparison import Comparison
from reelseek.evaluation.metrics import IOUS, RANKS, Subset, corpus_name
from reelseek.evaluation.retrieval import RetrievalEvaluation
from reelseek.export.clock import clock
from reelseek.tracks.picture.explanation import Explanation


def _queries(count: int) -> str:
    return f"{count:,} {'query' if count == 1 else 'queries'}"


def _cell(part: Subset | RetrievalEvaluation, name: str) -> str:
    if name not in part.metrics:
        return "-"
    bounds = " ({:.1f} to {:.1f})".format(*part.intervals_95[name]) if part.intervals_95 else ""
    return f"{part.metrics[name]:.1f}{bounds}"


def _name_some(what: str, names: Sequence[str]) -> None:
    if names:
        more = len(names) - FAILURES_IN_A_REPORT
        rest = f", and {more:,} more, which --json lists" if more > 0 else ""
        say(f"\n{what} ({len(names):,}): {', '.join(names[:FAILURES_IN_A_REPORT])}{rest}")


def _label_problems(report: RetrievalEvaluation | Ablation) -> None:
    _name_some("Labelled videos that are not in the index, and count as misses", report.missing_videos)
    _name_some("Names that several videos have, any of which counts as correct", report.ambiguous_videos)


def show_evaluation(report: RetrievalEvaluation) -> None:
    grounded = ", grounded" if report.grounded else ""
    say(f"{_queries(report.queries)} against {counted(report.videos, 'video')}; method {report.method}{grounded}.\n")
    parts: dict[str, Subset | RetrievalEvaluation] = {"all": report}
    if (split := report.by_length) and split.short.queries and split.long.queries:
        parts |= {f"videos up to {length(split.split_s)}": split.short, "longer videos": split.long}
    names = [name for name in report.metrics if not name.startswith("corpus")]
    rows = [[name, *(_cell(part, name) for part in parts.values())] for name in names]
    heading = ["% (95% interval)" if report.intervals_95 else "%", *parts]
    table([heading, ["queries", *(f"{part.queries:,}" for part in parts.values())], *rows])
    if report.queries_with_intervals:
        say(f"\nIoU is of the best moment in the correct video, for {_queries(report.queries_with_intervals)}.")
        say("Over the whole index, where video and moment must both be right:\n")
        rows = [[f"IoU={level}", *(_cell(report, corpus_name(k, level)) for k in RANKS)] for level in IOUS]
        table([["", *(f"R@{k}" for k in RANKS)], *rows])
    else:
        say("\nSpans are not scored: the labels have no gt_intervals, or start_s and end_s.")
    if report.grounding_failed:
        say(f"\nGrounding failed for {counted(report.grounding_failed, 'hit')}, which kept retrieval's spans.")
    _label_problems(report)


def _differences(heading: str, rows: Sequence[Row], metric: str) -> list[list[str]]:
    lines = [[heading, *rows[0].metrics, f"{metric} difference (95% interval)"]]
    for row in rows:
        bounds = " ({:+.1f} to {:+.1f})".format(*row.difference_95[metric]) if row.difference_95 else ""
        difference = "base" if row is rows[0] else f"{row.difference[metric]:+.1f}{bounds}"
        lines.append([row.name, *(f"{value:.1f}" for value in row.metrics.values()), difference])
    return lines


def _sums_by_length(row: MethodRow) -> list[str]:
    parts = (row.by_length.short.metrics, row.by_length.long.metrics) if row.by_length else ({}, {})
    return [f"{part['SumR']:.1f}" if part else "-" for part in parts]


def show_ablation(report: Ablation) -> None:
    split = report.rows[0].by_length
    short = f"; short ones last up to {length(split.split_s)}" if split else ""
    say(f"{_queries(report.queries)} against {counted(report.videos, 'video')}{short}.\n")
    more = [["SumR short", "SumR long", "moments"], *([*_sums_by_length(r), f"{r.moments:,}"] for r in report.rows)]
    table([line + cells for line, cells in zip(_differences("method", report.rows, "SumR"), more, strict=True)])
    if report.span_rows:
        print()
        table(_differences("span in the correct video", report.span_rows, "mIoU"))
    for row in report.rows:
        _name_some(f"Videos too long for '{row.name}', which never rank there", row.failed_videos)
    _label_problems(report)


def show_explanation(report: Explanation, figure: str | None) -> None:
    say(f"{report.uri} scores {report.score:.3f} with method {report.method}.")
    spans = [(f"{clock(span.start_s)}-{clock(span.end_s)}", f"{span.score:.3f}") for span in report.moments]
    table([("span", "score"), *spans])
    show_notes(report.notes)
    if figure:
        say(f"Wrote {figure}")


def show_comparison(report: Comparison, figure: str | None) -> None:
    kinds = {"frames": report.frames, "segments": report.segments, "queries": report.queries}
    rows = [
        (kind, f"{each.mmd:.3f}", f"{each.bandwidth:.3f}", "{:,} and {:,}".format(*each.samples))
        if each
        else (kind, "-", "-", "needs annotations for both, with two or more" if kind == "queries" else "too few")
        for kind, each in kinds.items()
    ]
    table([("vectors", "MMD", "s", "sampled"), *rows])
    say(f"Kernel: {report.kernel}.")
    rows = [
        (side.index, f"{found.matching.mean:.3f}", f"{found.non_matching.mean:.3f}", f"{found.auc:.3f}")
        for side in report.sides
        if (found := side.similarities)
    ]
    if rows:
        say("\nMean cosine of a query and a video's best frame:")
        table([("index", "matching", "non-matching", "AUC"), *rows])
    for side in report.sides:
        _name_some(f"Labelled videos that are not in {side.index}", side.missing_videos)
    show_notes(report.notes)
    if figure:
        say(f"Wrote {figure}")
