"""Pair files that have appeared with rows of the same content."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from reelseek.database.videos import REMOVED, VideoRow
from reelseek.indexing.masking import is_masked, mask
from reelseek.sources.entries import Entry

# Each round of pairing needs so many last parts of the two paths to agree, and with True their modification times.
ROUNDS = ((1000, False), (4, False), (3, False), (2, False), (1, False), (0, True), (0, False))


def pair_by_content(entries: Iterable[Entry], rows: Sequence[VideoRow], reuse: bool = False) -> dict[str, VideoRow]:
    """Give each entry's URI the row of its content whose path ends most like its own.

    Among equals, a row that is not removed comes first, and then the one that went missing last. A row is given only
    once, unless `reuse` is set.
    """
    spell = mask if any(is_masked(row.uri) for row in rows) else str
    free = sorted(rows, key=lambda row: (row.index_state != REMOVED, row.missing_since is None, row.missing_since))
    known = {row.fingerprint for row in rows if row.fingerprint}
    waiting = [entry for entry in entries if entry.fingerprint in known]
    pairs: dict[str, VideoRow] = {}

    def ending(uri: str, parts: int) -> str:
        return "/".join(spell(uri).split("/")[-parts:]) if parts else ""

    for parts, by_time in ROUNDS:
        if not waiting:
            break
        alike = defaultdict(list)
        for row in free:
            alike[row.fingerprint, ending(row.home_uri, parts), by_time and row.file_mtime_ns].append(row)
        for entry in waiting:
            if candidates := alike.get((entry.fingerprint, ending(entry.uri, parts), by_time and entry.mtime_ns)):
                pairs[entry.uri] = candidates[-1] if reuse else candidates.pop()
        waiting = [entry for entry in waiting if entry.uri not in pairs]
        free = [row for some in alike.values() for row in some]
    return pairs


class FolderMoves:
    """Infers from files' moves which folders moved. Those lead to the row of a file that also changed."""

    def __init__(self, moves: dict[str, VideoRow]) -> None:
        self._sources: dict[str, set[str]] = defaultdict(set)  # by the folder's new path
        self.left_anchor = Counter(row.anchor_folder for row in moves.values())
        for uri, row in moves.items():
            new, old = uri, row.home_uri
            while new != old and os.path.basename(new) == os.path.basename(old) != "":
                new, old = os.path.dirname(new), os.path.dirname(old)
            if new != uri:
                self._sources[new].add(old)

    def earlier_uris(self, uri: str) -> Iterator[str]:
        """Yield where the file would have been, had it moved with one of its folders."""
        folder = uri
        while self._sources and folder != (folder := os.path.dirname(folder)):
            yield from (old + uri[len(folder) :] for old in sorted(self._sources.get(folder, ())))
