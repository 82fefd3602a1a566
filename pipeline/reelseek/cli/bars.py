"""Show progress on standard error: a live bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from reelseek.cli.display import length
from reelseek.cli.terminal import complain
from reelseek.progress import Progress

LOG_EVERY_S = 15.0


@contextmanager
def progress_bars() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Log()
        return

    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.TaskProgressColumn()
    clocks = rich.TimeElapsedColumn(), rich.TextColumn("left"), rich.TimeRemainingColumn()
    console = Console(stderr=True)
    with rich.Progress(*columns, *clocks, console=console, transient=True, speed_estimate_period=300) as bars:

        def show(stage: str, done: float, total: float | None) -> None:
            if not bars.tasks or bars.tasks[0].description != stage:
                for task in bars.task_ids:
                    bars.remove_task(task)
                bars.add_task(stage, total=total)
            bars.update(bars.task_ids[0], completed=done)

        yield show


class _Log:
    def __init__(self) -> None:
        self._stage = ""
        self._began = self._logged = 0.0

    def __call__(self, stage: str, done: float, total: float | None) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._began, self._logged = stage, now, now
        elif done and now - self._logged >= LOG_EVERY_S:
            self._logged = now
            if total:
                complain(f"{stage}: {done / total:.0%}, about {length((now - self._began) * (total / done - 1))} left")
            else:
                complain(f"{stage}: {done:,.0f} so far")
