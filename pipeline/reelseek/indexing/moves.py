"""Tell which of the files that a scan did not find are gone, and which new files they have become."""

import os
from collections import defaultdict
from functools import cache

from reelseek.errors import UnreachableError
from reelseek.indexing.rows import path_of
from reelseek.media.entries import Entry, Listing, to_path
from reelseek.places.addresses import is_remote
from reelseek.places.files import look
from reelseek.places.listing import has_objects
from reelseek.store.videos import REMOVED, VideoRow


class Departures:
    """Make it once the listing's entries have their fingerprints."""

    def __init__(self, listing: Listing, rows: dict[str, VideoRow]) -> None:
        self._listing = listing
        self._opened = {entry.path for entry in listing.entries.values() if entry.member is not None}
        self.is_offline = cache(_is_offline)
        self._claimed: set[str] = set()
        self._waiting: dict[tuple[object, ...], list[VideoRow]] = defaultdict(list)
        sought = {entry.fingerprint for entry in listing.entries.values() if entry.fingerprint}
        # Rows are taken from the end, so that a searchable video is matched before a removed twin of it.
        for row in sorted(
            (r for r in rows.values() if r.fingerprint in sought), key=lambda r: r.index_state != REMOVED
        ):
            if self._has_left(row):
                # A file on an unplugged drive is not gone. Only its very self, by its time, may take its place.
                mtime_ns = row.file_mtime_ns if self.is_offline(row.anchor_folder) else None
                for name in (row.array_name or os.path.basename(path_of(row)), None):
                    self._waiting[row.fingerprint, name, mtime_ns].append(row)

    def claim(self, entry: Entry) -> VideoRow | None:
        """The row of the file that this one used to be. One of the same name comes first."""
        for name in (entry.member or os.path.basename(entry.path), None):
            for mtime_ns in (None, entry.mtime_ns):
                candidates = self._waiting.get((entry.fingerprint, name, mtime_ns))
                while candidates:
                    if (row := candidates.pop()).uri not in self._claimed:
                        self._claimed.add(row.uri)
                        return row
        return None

    def is_gone(self, row: VideoRow) -> bool:
        if row.uri in self._listing.entries:
            return False
        try:
            (look if is_remote(path := path_of(row)) else os.lstat)(path)
        except (FileNotFoundError, NotADirectoryError):
            return True
        except UnreachableError:
            raise
        except OSError:
            return False
        return path in self._opened  # the file is there, and this array is not among its own

    def _has_left(self, row: VideoRow) -> bool:
        if successor := self._listing.entries.get(row.uri):
            return row.index_state == REMOVED and successor.fingerprint not in (None, row.fingerprint)
        return self.is_gone(row)


def _is_offline(anchor: str) -> bool:
    try:
        if is_remote(anchor):
            return not has_objects(anchor)
        with os.scandir(to_path(anchor)) as children:
            return next(children, None) is None
    except OSError:
        return True
