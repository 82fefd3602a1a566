"""Describe what an index or reprocess run did, or would do."""

from dataclasses import dataclass, field

from reelseek.database.runs import Failure

SUFFIXES_SPELLED = 30


@dataclass(frozen=True)
class Estimate:
    frames: int
    time_s: float
    disk_bytes: int

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.frames + other.frames, self.time_s + other.time_s, self.disk_bytes + other.disk_bytes)


@dataclass
class Report:
    """Counts each video that the run met once, as indexed, unchanged, removed, offline, failed or skipped."""

    indexed: int = 0
    unchanged: int = 0
    removed: int = 0
    offline: int = 0  # missing along with most of their source, and still searchable
    failed: int = 0
    skipped: int = 0  # removed by the user, or failed in an earlier run and not changed since
    moved: int = 0  # of those already stored
    frames_encoded: int = 0
    elapsed_s: float = 0.0
    removed_uris: list[str] = field(default_factory=list)
    offline_uris: list[str] = field(default_factory=list)
    passed_over: dict[str, int] = field(default_factory=dict)  # other files in the folders, by suffix
    exports_passed_over: int = 0  # Reelseek's own clips
    failures: list[Failure] = field(default_factory=list)
    source_errors: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    switched: bool | None = None  # from `reprocess` with new settings: whether searches now use them
    estimate: Estimate | None = None  # only from a dry run, whose counts are what would happen


def spell_passed_over(counts: dict[str, int]) -> str:
    """Spell counts by suffix, as in "12 .jpg, 2 .r3d"."""
    parts = [f"{count:,} {suffix or 'with no suffix'}" for suffix, count in counts.items()]
    more = sum(list(counts.values())[SUFFIXES_SPELLED:])
    return ", ".join(parts[:SUFFIXES_SPELLED]) + (f" and {more:,} more" if more else "")


class IndexInterrupted(KeyboardInterrupt):
    """Reports that Ctrl-C ended the run. The videos in `report` are committed."""

    def __init__(self, report: Report) -> None:
        super().__init__(f"interrupted; {report.indexed + report.failed} finished videos are saved")
        self.report = report
