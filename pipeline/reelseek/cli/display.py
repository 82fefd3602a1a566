"""Lay out reports and results for people."""

import os
from collections.abc import Sequence

from reelseek.cli.terminal import inert
from reelseek.database.runs import Failure, RunRecord
from reelseek.export.clock import clock
from reelseek.export.result_files import Retrieved
from reelseek.export.results import Clip, Hit, Moment
from reelseek.indexing.report import Report, spell_passed_over
from reelseek.indexing.status import Status
from reelseek.indexing.verification import Verification

FAILURES_IN_A_REPORT = 20
RUNS_IN_A_STATUS = 5


def say(text: str) -> None:
    print(inert(text, keep="\n"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def length(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _short(uri: str) -> str:
    return uri.removeprefix(os.getcwd().rstrip(os.sep) + os.sep) if os.getcwd() != os.sep else uri


def table(rows: Sequence[Sequence[str]]) -> None:
    """Print a table. It never wraps or cuts, so that paths can be copied and searched for."""
    from rich.cells import cell_len, set_cell_size

    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())


def _failures(failures: Sequence[Failure]) -> None:
    for failure in failures:
        print(inert(f"  {_short(failure.uri)}: {failure.reason}{' (still searchable)' if failure.searchable else ''}"))


def show_names(uris: Sequence[str], prefix: str = "") -> None:
    for uri in uris[:FAILURES_IN_A_REPORT]:
        print(inert(f"  {prefix}{_short(uri)}"))
    if len(uris) > FAILURES_IN_A_REPORT:
        say(f"  ...and {len(uris) - FAILURES_IN_A_REPORT:,} more, which --json lists")


def show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        say(f"Note: {note}.")


def show_hits(hits: Sequence[Hit], filtered: bool) -> None:
    if not hits:
        return say("No video satisfies the filter." if filtered else "The index holds no videos.")
    if all(hit.weak for hit in hits) and not any(hit.grounding == "grounded" for hit in hits):
        say("Nothing matches well. These are the nearest:")
    rows = [["#", "score", *(["grounding"] if hits[0].grounding else []), "video", "moments, best first"]]
    for rank, hit in enumerate(hits, 1):
        name = _short(hit.uri) + ("" if hit.video_id in hit.uri else f" ({hit.video_id})")
        score = f"{hit.score:.3f}" + (" weak" if hit.weak else "")
        rows.append([str(rank), score, *filter(None, [hit.grounding]), name, "  ".join(map(_span, hit.moments))])
    table(rows)
    return _failures([Failure(hit.uri, hit.grounding_error) for hit in hits if hit.grounding_error])


def show_clips(clips: Sequence[Clip], folder: str) -> None:
    failed = [Failure(clip.uri, f"{_span(clip)}: {clip.error}") for clip in clips if clip.error]
    say(
        f"Wrote {counted(len(clips) - len(failed), 'clip')} to {folder}"
        + (f"; {len(failed):,} failed:" if failed else "")
    )
    _failures(failed)


def show_retrieved(written: Retrieved, output: str) -> None:
    say(f"Wrote {counted(written.queries, 'result record')} to {output}")
    if written.grounding_failed:
        say(f"Grounding failed for {counted(written.grounding_failed, 'hit')}: see grounding_error")


def _span(moment: Moment | Clip) -> str:
    confidence = moment.confidence if isinstance(moment, Moment) else None
    return f"{clock(moment.start_s)}-{clock(moment.end_s)}" + ("" if confidence is None else f" ({confidence:.2f})")


def show_report(report: Report) -> None:
    counts = f"{report.unchanged:,} unchanged" + (f" ({report.moved:,} moved)" if report.moved else "")
    counts += f", {report.removed:,} {'to remove' if report.estimate else 'removed'}, {report.failed:,} failed"
    if report.offline:
        counts += f", {report.offline:,} offline"
    if report.skipped:
        counts += f", {report.skipped:,} skipped (failed or removed before)"
    if estimate := report.estimate:
        size = estimate.disk_bytes / 1e6
        disk = f"{size:,.1f} MB" if size < 1000 else f"{size / 1000:,.1f} GB"
        say(f"Would index {counted(report.indexed, 'video')}; {counts}.")
        say(f"Estimate: {counted(estimate.frames, 'frame')}, {length(estimate.time_s)}, {disk} of disk.")
    else:
        frames = f" ({counted(report.frames_encoded, 'frame')})" if report.frames_encoded else ""
        say(f"Indexed {counted(report.indexed, 'video')}{frames} in {length(report.elapsed_s)}; {counts}.")
    if report.switched:
        say("Searches would then use the new settings." if report.estimate else "Searches now use the new settings.")
    _failures(report.failures[:FAILURES_IN_A_REPORT])
    if report.failed > FAILURES_IN_A_REPORT:
        say(f"  ...and {report.failed - FAILURES_IN_A_REPORT:,} more, which `reelseek status` lists")
    show_names(report.removed_uris, "to remove: " if report.estimate else "removed: ")
    if report.passed_over:
        say(f"Passed over other files: {spell_passed_over(report.passed_over)}.")
    if report.exports_passed_over:
        say(f"Passed over {counted(report.exports_passed_over, 'clip')} that Reelseek exported.")
    if report.source_errors:
        say("These sources gave nothing, and nothing was removed for them:")
        _failures(report.source_errors)
    show_notes(report.notes)


def show_verification(found: Verification) -> None:
    if not (found.files or found.videos):
        return say("The index is sound.")
    for noun, damaged in (("damaged file", found.files), ("damaged video", found.videos)):
        if damaged:
            say(f"{counted(len(damaged), noun)}:")
            _failures([Failure(failure.uri, failure.reason) for failure in damaged])
    lost = sum(not video.searchable for video in found.videos)
    if not found.repaired:
        say("`reelseek verify --repair` keeps all that is sound.")
    elif lost:
        say(f"Repaired. The next `reelseek reprocess` encodes {counted(lost, 'video')} again.")
    else:
        say("Repaired." if found.notes else "Repaired, with nothing lost.")
    return show_notes(found.notes)


def show_status(status: Status) -> None:
    rows = [
        ("videos", f"{status.videos:,}" + (f", of which {status.offline:,} offline" if status.offline else "")),
        ("duration", length(status.duration_s)),
        ("frames", f"{status.frames:,} at {status.fps:g} per second"),
        ("moments", f"{status.moments:,}"),
        ("model", status.model or "none: search with query vectors"),
        ("method", status.method),
        ("tracks", ", ".join(status.tracks)),
        *([("rebuilding", status.rebuilding)] if status.rebuilding else []),
        *(("" if position else "sources", _short(source)) for position, source in enumerate(status.sources)),
        ("removed", f"{status.removed:,}"),
        ("failed", f"{status.failed:,}"),
    ]
    table(rows)
    _failures(status.failures)
    if status.runs:
        print()
        _runs(status.runs[:RUNS_IN_A_STATUS])


def _runs(runs: Sequence[RunRecord]) -> None:
    rows: list[tuple[str, ...]] = [
        ("started (UTC)", "run", "on", "state", "indexed", "removed", "failed", "took", "in")
    ]
    for run in runs:
        started, counts = run.started_at[:19].replace("T", " "), (run.counts[name] for name in rows[0][4:7])
        stages = ", ".join(f"{stage} {length(seconds)}" for stage, seconds in run.stages_s.items() if seconds >= 0.05)
        rows.append(
            (started, run.command, run.runner, run.state, *map("{:,}".format, counts), length(run.elapsed_s), stages)
        )
    table(rows)
    if runs[0].error:
        say(f"The last run failed: {runs[0].error}")
