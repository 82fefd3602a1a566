"""Find the videos that are no longer where they were, and tell an unplugged or swapped drive from deleted files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime

from reelseek.database.videos import REMOVED, VideoRow
from reelseek.errors import UnreachableError
from reelseek.indexing.masking import is_masked
from reelseek.indexing.rows import is_features, path_of
from reelseek.sources.entries import Entry, Listing
from reelseek.storage.addresses import is_remote
from reelseek.storage.files import stat_file

CHECKS_AT_ONCE = 32  # an object store takes a while over each


def absent_rows(rows: Sequence[VideoRow], listing: Listing) -> list[VideoRow]:
    """Return those of the rows whose files are surely not there. A purged row has no path, and counts as absent."""
    opened = {entry.path for entry in listing.entries.values() if entry.member is not None} if rows else set()

    def is_absent(row: VideoRow) -> bool:
        if is_masked(row.uri) or row.uri != row.home_uri:
            return True
        try:
            (stat_file if is_remote(path := path_of(row)) else os.lstat)(path)
        except (FileNotFoundError, NotADirectoryError):
            return True
        except UnreachableError:
            raise
        except OSError:
            return False
        return path in opened and row.uri not in listing.entries  # the file is there, without this array

    with ThreadPoolExecutor(CHECKS_AT_ONCE) as pool:
        answers = (pool.map if any(is_remote(row.uri) for row in rows) else map)(is_absent, rows)
        return [row for row, absent in zip(rows, answers, strict=True) if absent]


def is_in_another_folder(row: VideoRow, entry: Entry) -> bool:
    """Tell whether another folder has taken the path of the row's, as when one card is mounted after another."""
    if entry.folder_birth_ns and row.folder_birth_ns:
        return row.folder_birth_ns != entry.folder_birth_ns
    return (entry.folder_birth_ns or 0) > _last_seen_ns(row) > 0


def _last_seen_ns(row: VideoRow) -> float:
    return row.stamp_taken_at.replace(tzinfo=UTC).timestamp() * 1e9 if row.stamp_taken_at else 0


def may_be_another_file(row: VideoRow, entry: Entry) -> bool:
    """Tell whether the changed file at the row's path shows any sign of not being an edit of it."""
    if is_in_another_folder(row, entry) or row.missing_since:
        return True
    is_older = (entry.mtime_ns or 0) < _last_seen_ns(row)  # than an edit would be
    return is_older and entry.mtime_ns != row.file_mtime_ns and not is_remote(entry.path)


@dataclass
class _Tally:
    present: int = 0
    absent: int = 0
    edited: int = 0
    doubtful: list[str] = field(default_factory=list)  # the paths of files that may or may not be edits

    def is_offline(self) -> bool:
        """Take doubtful files for another drive's only if several are missing or doubtful, and none is unchanged."""
        swapped = len(self.doubtful) if self.absent + len(set(self.doubtful)) > 1 and not self.present else 0
        return self.absent + swapped > self.present + self.edited + len(self.doubtful) - swapped


class Drives:
    """Judges videos by group: those of one source or drive that were last seen together.

    A group is offline if most of its videos are missing. Otherwise the missing ones have been deleted.
    """

    def __init__(self, rows: Iterable[VideoRow], absent: set[str], changed: dict[str, Entry]) -> None:
        """Tally the rows that the scan covered, less any that moved to another source. The others are by URI."""
        self._groups: dict[tuple[str, datetime | None], _Tally] = defaultdict(_Tally)
        for row in rows:
            if not row.has_or_awaits_content:
                continue
            tally, entry = self._groups[row.anchor_folder, row.missing_since], changed.get(row.uri)
            if row.uri in absent or (entry and is_in_another_folder(row, entry)):
                tally.absent += 1
            elif entry and may_be_another_file(row, entry):
                tally.doubtful.append(entry.path)
            elif entry:
                tally.edited += 1
            else:
                tally.present += 1
        self._offline = {group for group, tally in self._groups.items() if tally.is_offline()}

    def is_offline(self, row: VideoRow, successor: Entry | None = None) -> bool:
        """Tell whether a missing video is offline. `successor` is the other content that now has its path."""
        group = row.anchor_folder, row.missing_since
        if successor is None:
            return group in self._offline
        if row.index_state == REMOVED and is_in_another_folder(row, successor):
            return True
        return group in self._offline and may_be_another_file(row, successor)

    def may_return(self, row: VideoRow, successor: Entry) -> bool:
        """Tell whether what looks like an edit may have been another file, whose frames are then worth keeping."""
        tally = self._groups[row.anchor_folder, row.missing_since]
        is_wholesale = tally.edited > 1 and not (tally.present or is_features(row))
        return is_wholesale or may_be_another_file(row, successor)
