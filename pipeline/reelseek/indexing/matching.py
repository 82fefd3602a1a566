"""Work out what has happened to the files that are not as the index has them: which moved, returned or went missing."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain

from reelseek.database.catalog import Catalog
from reelseek.database.videos import REMOVED, VideoRow
from reelseek.indexing.absences import Drives, absent_rows
from reelseek.indexing.masking import is_masked, mask
from reelseek.indexing.moves import FolderMoves, pair_by_content
from reelseek.indexing.rows import path_of
from reelseek.sources.entries import Entry, Listing, to_path
from reelseek.sources.folders import is_within


@dataclass(slots=True)
class Arrival:
    """Pairs a new or changed file with the rows that it may continue."""

    entry: Entry
    owner: VideoRow | None  # the row that had its path
    mover: VideoRow | None  # the row of the file that has moved here
    recalled: VideoRow | None  # the former video that it is, or the removed one that it is a copy of


@dataclass
class Changes:
    """Holds all that a scan shows to have changed. The sets are of rows' URIs."""

    arrivals: list[Arrival]
    moved: set[str]
    missing: list[VideoRow]  # whose files have gone, and have not moved
    offline: set[str]  # of those; the rest were deleted
    found_contents: set[str | None]  # the fingerprints of the files that are as they were, if any row is missing
    drives: Drives


class Matcher:
    """Matches a scan's files with the catalog's rows. It changes neither."""

    def __init__(self, listing: Listing, catalog: Catalog) -> None:
        self.found: set[str] = set()  # the rows whose files are there with the same content; the caller fills it
        self._listing, self._catalog = listing, catalog
        self._any_purged = any(map(is_masked, catalog.rows))

    def row_at(self, uri: str) -> VideoRow | None:
        return self._catalog.rows.get(uri) or (self._catalog.rows.get(mask(uri)) if self._any_purged else None)

    def match(self, entries: list[Entry]) -> Changes:
        """Account for these new or changed files, and for the rows that are not in `found`."""
        rows = self._catalog.rows
        entries, vanished = self._split_off_vanished(entries)
        owners = {entry.uri: row for entry in entries if (row := self.row_at(entry.uri))}
        listed = {row.uri for row in owners.values()}
        overwritten = {owners[e.uri].uri: e for e in entries if e.uri in owners and e.fingerprint}

        unseen = [row for uri, row in rows.items() if uri not in self.found and uri not in listed]
        covered = self._covered(unseen) | vanished
        here = {rows[uri].fingerprint for uri in self.found} - {None} if unseen else set()
        # A row from another source may have moved here, or be the dead original of a file that is here.
        sought = here | {entry.fingerprint for entry in entries if entry.fingerprint}
        absent = absent_rows([row for row in unseen if row.uri in covered or row.fingerprint in sought], self._listing)

        moves = pair_by_content(entries, absent + [rows[uri] for uri in overwritten])
        moves |= self._moved_with_folders([e for e in entries if e.uri not in moves and e.uri not in owners], moves)
        moved = {row.uri for row in moves.values()}
        recalled = self._recall([entry for entry in entries if entry.uri not in moves])
        arrivals = [Arrival(e, owners.get(e.uri), moves.get(e.uri), recalled.get(e.uri)) for e in entries]

        missing = [row for row in absent if row.uri not in moved and (row.uri in covered or row.fingerprint in here)]
        spare = self._spare_copies([row for row in missing if row.uri in covered])
        drives = self._judge_drives((covered | listed) - spare, moves, {row.uri for row in missing}, overwritten)
        offline = {row.uri for row in missing if row.fingerprint and drives.is_offline(row)} - spare
        offline |= {row.uri for row in missing} - covered  # only a scan of its own source shows that one was deleted
        return Changes(arrivals, moved, missing, offline, here, drives)

    def _split_off_vanished(self, entries: list[Entry]) -> tuple[list[Entry], set[str]]:
        """Set apart the known videos that a manifest lists and that are not there: they are missing, not failing."""
        if not (unreadable := {entry.uri for entry in entries if entry.problem}):
            return entries, set()
        rows = chain(filter(None, map(self._catalog.rows.get, unreadable)), self._catalog.former.values())
        known = [replace(row, uri=row.home_uri) for row in rows if row.home_uri in unreadable and row.fingerprint]
        vanished = {row.uri for row in absent_rows(known, self._listing)}
        return [entry for entry in entries if entry.uri not in vanished], vanished & self._catalog.rows.keys()

    def _covered(self, rows: list[VideoRow]) -> set[str]:
        """Return the URIs of the rows that this scan would have found, had their files been there."""
        sources = self._listing.scanned.keys() | self._listing.empty
        folders = [to_path(source) for source, kind in self._listing.scanned.items() if kind == "folder"]
        return {r.uri for r in rows if r.indexed_from in sources or any(is_within(path_of(r), f) for f in folders)}

    def _moved_with_folders(self, entries: list[Entry], moves: dict[str, VideoRow]) -> dict[str, VideoRow]:
        """Pair the files that were both moved and changed. Stored frames follow only if most of their source did."""
        if not moves:
            return {}
        folders, pairs = FolderMoves(moves), {}
        taken = {row.uri for row in moves.values()}
        sizes = Counter(row.anchor_folder for row in self._catalog.rows.values())
        for entry in entries:
            for row in filter(None, map(self.row_at, folders.earlier_uris(entry.uri))):
                follows = row.video_key is None or 2 * folders.left_anchor[row.anchor_folder] > sizes[row.anchor_folder]
                free = row.uri not in taken and row.uri not in self.found
                if follows and free and not entry.problem and absent_rows([row], Listing()):
                    pairs[entry.uri] = row
                    taken.add(row.uri)
                    break
        return pairs

    def _recall(self, entries: list[Entry]) -> dict[str, VideoRow]:
        """Find the former video that each file is, or the removed one that it is a copy of."""
        sought = {entry.fingerprint for entry in entries if entry.fingerprint}
        uris = {entry.uri for entry in entries}
        twins = [row for row in self._catalog.rows.values() if row.fingerprint in sought]
        searchable = {row.fingerprint for row in twins if row.index_state != REMOVED}
        former = [
            row
            for row in self._catalog.former.values()
            if row.fingerprint in sought and (row.home_uri in uris or row.fingerprint not in searchable)
        ]
        pairs = pair_by_content(entries, former)
        removed = {row.fingerprint for row in twins + former if row.index_state == REMOVED}
        twins = [row for row in twins + former if row.fingerprint in removed]
        nearest = pair_by_content([entry for entry in entries if entry.uri not in pairs], twins, reuse=True)
        return pairs | {uri: row for uri, row in nearest.items() if row.index_state == REMOVED}

    def _spare_copies(self, missing: list[VideoRow]) -> set[str]:
        """Return the URIs of the missing videos whose content is still there, on the same source or drive."""
        if not missing:
            return set()
        found = (self._catalog.rows[uri] for uri in self.found)
        there = {(row.anchor_folder, row.fingerprint) for row in found if row.video_key is not None}
        return {row.uri for row in missing if not row.missing_since and (row.anchor_folder, row.fingerprint) in there}

    def _judge_drives(
        self, covered: set[str], moves: dict[str, VideoRow], missing: set[str], overwritten: dict[str, Entry]
    ) -> Drives:
        """Count a video that moved within its source as present. One that moved elsewhere says nothing of it."""
        if not (missing or overwritten):
            return Drives([], missing, overwritten)
        moved = {row.uri for row in moves.values()}
        left = {r.uri for uri, r in moves.items() if self._listing.entries[uri].anchor_folder != r.anchor_folder}
        rows = (self._catalog.rows[uri] for uri in (self.found | covered) - left)
        return Drives(rows, missing, {uri: entry for uri, entry in overwritten.items() if uri not in moved})
