"""Measure the share of indexing time that goes to syncing, checksumming and copying each commit's files."""

import shutil
import sys
from contextlib import contextmanager
from unittest.mock import patch

import reelseek
from measure import DATA, WORK, clocked, heading, machine_and_torch, row, shown
from reelseek.database import writer

LIMIT = 0.03


@contextmanager
def timing(name):
    """Yield a list that gains the seconds of each call to the writer's function of that name."""
    function, spent = getattr(writer, name), []

    def timed_function(*arguments, **options):
        seconds, result = clocked(function, *arguments, **options)
        spent.append(seconds)
        return result

    with patch.object(writer, name, timed_function):
        yield spent
    if not spent:
        sys.exit(f"the run never called {name}")


def main(videos=DATA / "msrvtt" / "videos"):
    print(machine_and_torch())
    shutil.rmtree(work := WORK / "commits", ignore_errors=True)
    reelseek.Index(work / "warm-up").add(DATA / "open" / "flower.mp4")  # downloads and imports would shrink the share
    with timing("protect") as protecting, timing("publish_root") as publishing:
        seconds, report = clocked(reelseek.Index(work / "index").add, videos)
    shutil.rmtree(work)
    protect_s, publish_s = sum(protecting), sum(publishing)
    share = (protect_s + publish_s) / seconds
    heading("videos", "commits", "whole run", "`protect`", "`publish_root`", "their share")
    row(report.indexed, len(publishing), shown(seconds), shown(protect_s), shown(publish_s), f"{share:.2%}")
    if share > LIMIT:
        sys.exit(f"protecting the commits took more than {LIMIT:.0%} of the run")


if __name__ == "__main__":
    main()
