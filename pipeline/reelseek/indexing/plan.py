"""Compare what the sources hold with what the index holds, and decide the least that must be done.

The index knows contents, by their fingerprints, and the paths at which it has seen each. A row stands for one content
at one path. When the content leaves that path, its row follows it, is kept as offline, or goes to the former videos.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain

from reelseek.database.catalog import Catalog
from reelseek.database.videos import INDEXED, REMOVED, VideoRow, utc_now
from reelseek.indexing.absences import Drives, absent_rows
from reelseek.indexing.inspection import add_fingerprints, find_exports
from reelseek.indexing.masking import is_masked, mask
from reelseek.indexing.moves import FolderMoves, pair_by_content
from reelseek.indexing.rows import describe, has_own_label, has_stamp, path_of, with_content, without_content
from reelseek.progress import Progress
from reelseek.sources.entries import Entry, Listing, to_path
from reelseek.sources.folders import is_within


@dataclass
class Plan:
    """Lists the changes to the catalog, and the files that need encoding."""

    work: list[Entry] = field(default_factory=list)  # to decode and encode, or to record as unreadable
    put: dict[str, VideoRow] = field(default_factory=dict)  # rows that change with no encoding
    drop: list[str] = field(default_factory=list)
    put_former: list[VideoRow] = field(default_factory=list)
    drop_former: list[str] = field(default_factory=list)
    statuses: dict[str, str] = field(default_factory=dict)  # by URI, for all but the work: how the report counts it
    moved: int = 0
    removed: list[str] = field(default_factory=list)
    exports: int = 0  # Reelseek's own clips, which a folder scan passes over
    replaced: int = 0  # paths that the user removed, and that now hold other content

    def apply(self, catalog: Catalog) -> None:
        for uri in self.drop:
            catalog.drop(uri)
        for uri in self.drop_former:
            catalog.drop_former(uri)
        for row in self.put.values():
            catalog.put(row)
        for row in self.put_former:
            catalog.put_former(row)


def make_plan(listing: Listing, catalog: Catalog, *, features: bool, retry: bool, progress: Progress) -> Plan:
    planner = _Planner(listing, catalog, retry)
    changed = [entry for entry in listing.entries.values() if not planner.keep_if_unchanged(entry)]
    exports = find_exports([entry for entry in changed if not planner.row_at(entry.uri)])
    changed, planner.plan.exports = [entry for entry in changed if entry.uri not in exports], len(exports)
    sizes = {row.file_size for rows in (catalog.rows, catalog.former) for row in rows.values() if row.fingerprint}
    # Any feature file may hold a known array, whatever its size.
    familiar = [e for e in changed if e.size in sizes or planner.row_at(e.uri) or (features and sizes)]
    add_fingerprints([entry for entry in familiar if not (entry.problem or entry.fingerprint)], progress, features)
    planner.settle([entry for entry in changed if not planner.keep_if_touched(entry)])
    return planner.plan


class _Planner:
    def __init__(self, listing: Listing, catalog: Catalog, retry: bool) -> None:
        self.plan, self._now = Plan(), utc_now()
        self._listing, self._catalog, self._retry = listing, catalog, retry
        self._any_purged = any(map(is_masked, catalog.rows))
        self._found: set[str] = set()  # the rows whose files are there with the same content
        self._former_contents = {row.fingerprint for row in catalog.former.values()}
        stored = (row for rows in (catalog.former, catalog.rows) for row in rows.values() if row.video_key is not None)
        whole_last = sorted(stored, key=lambda row: row.index_state == INDEXED)
        self._by_content = {row.fingerprint: row for row in whole_last if row.fingerprint}

    def row_at(self, uri: str) -> VideoRow | None:
        return self._catalog.rows.get(uri) or (self._catalog.rows.get(mask(uri)) if self._any_purged else None)

    def keep_if_unchanged(self, entry: Entry) -> bool:
        """Settle a file whose stamp is as recorded and that is not due for another try."""
        row = self.row_at(entry.uri)
        if row is None or entry.problem or not has_stamp(row, entry) or self._is_due(row):
            return False
        self._found.add(row.uri)
        self._keep(describe(row, entry, self._catalog.schema), row)
        return True

    def keep_if_touched(self, entry: Entry) -> bool:
        """Settle a file whose content is as recorded."""
        row = self.row_at(entry.uri)
        if row is None or entry.fingerprint is None or entry.fingerprint != row.fingerprint:
            return False
        self._found.add(row.uri)
        self._take_in(entry, row)
        return True

    def settle(self, entries: list[Entry]) -> None:
        """Settle the files that are new or changed, and the rows whose files have gone."""
        arrivals, vanished = self._split_off_vanished(entries)
        owners = {entry.uri: row for entry in arrivals if (row := self.row_at(entry.uri))}
        changed = {owners[e.uri].uri: e for e in arrivals if e.uri in owners and e.fingerprint}
        listed, sought = {row.uri for row in owners.values()}, {e.fingerprint for e in arrivals if e.fingerprint}
        unseen = [row for uri, row in self._catalog.rows.items() if uri not in self._found and uri not in listed]
        covered = {row.uri for row in self._covered(unseen)} | vanished
        # A row from another source may have moved here, or be the dead original of a file that is here.
        here = {self._catalog.rows[uri].fingerprint for uri in self._found} - {None} if unseen else set()
        doubtful = [r for r in unseen if r.uri in covered or r.fingerprint in sought or r.fingerprint in here]
        absent = absent_rows(doubtful, self._listing)
        moves = pair_by_content(arrivals, absent + [self._catalog.rows[uri] for uri in changed])
        moves |= self._moved_with_folders([e for e in arrivals if e.uri not in moves and e.uri not in owners], moves)
        moved = {row.uri for row in moves.values()}
        missing = [row for row in absent if row.uri not in moved and (row.uri in covered or row.fingerprint in here)]
        spare = self._spare_copies([row for row in missing if row.uri in covered])
        drives = self._judge((covered | listed) - spare, moves, {row.uri for row in missing}, changed)
        recalled = self._recall([entry for entry in arrivals if entry.uri not in moves], moved)

        for uri, row in moves.items():
            self._retire(without_content(row))
            self.plan.moved += row.video_key is not None and uri != row.home_uri
        for entry in arrivals:
            self._arrive(entry, owners.get(entry.uri), moves.get(entry.uri), recalled.get(entry.uri), moved, drives)
        for row in (row for row in missing if row.index_state != REMOVED):
            if row.uri not in covered or (row.fingerprint and row.uri not in spare and drives.is_offline(row)):
                self._keep_offline(row, is_counted=row.fingerprint not in here)
            else:
                self._delete(row)
        self._pass_on_columns(missing + [row for row in self.plan.put.values() if row.missing_since])

    def _split_off_vanished(self, entries: list[Entry]) -> tuple[list[Entry], set[str]]:
        """Set apart the known videos that a manifest lists and that are not there: they are missing, not failing."""
        if not (unreadable := {entry.uri for entry in entries if entry.problem}):
            return entries, set()
        rows = chain(filter(None, map(self._catalog.rows.get, unreadable)), self._catalog.former.values())
        known = [replace(row, uri=row.home_uri) for row in rows if row.home_uri in unreadable and row.fingerprint]
        vanished = {row.uri for row in absent_rows(known, self._listing)}
        return [entry for entry in entries if entry.uri not in vanished], vanished & self._catalog.rows.keys()

    def _is_due(self, row: VideoRow) -> bool:
        return row.retry_next_run or (self._retry and row.failure_reason is not None)

    def _covered(self, rows: list[VideoRow]) -> list[VideoRow]:
        """Return the rows that this scan would have found, had their files been there."""
        sources = self._listing.scanned.keys() | self._listing.empty
        folders = [to_path(source) for source, kind in self._listing.scanned.items() if kind == "folder"]
        return [r for r in rows if r.indexed_from in sources or any(is_within(path_of(r), f) for f in folders)]

    def _moved_with_folders(self, entries: list[Entry], moves: dict[str, VideoRow]) -> dict[str, VideoRow]:
        """Pair the files that were both moved and changed. Stored frames follow only if most of their source did."""
        folders, taken, pairs = FolderMoves(moves), {row.uri for row in moves.values()}, dict[str, VideoRow]()
        sizes = Counter(row.anchor_folder for row in self._catalog.rows.values()) if moves else Counter()
        for entry in entries:
            for row in filter(None, map(self.row_at, folders.earlier_uris(entry.uri))):
                follows = row.video_key is None or 2 * folders.left_anchor[row.anchor_folder] > sizes[row.anchor_folder]
                free = row.uri not in taken and row.uri not in self._found
                if follows and free and not entry.problem and absent_rows([row], Listing()):
                    pairs[entry.uri] = row
                    taken.add(row.uri)
                    break
        return pairs

    def _spare_copies(self, missing: list[VideoRow]) -> set[str]:
        """Return the URIs of the missing videos whose content is still there, on the same source or drive."""
        found = (self._catalog.rows[uri] for uri in self._found) if missing else ()
        there = {(row.anchor_folder, row.fingerprint) for row in found if row.video_key is not None}
        return {row.uri for row in missing if not row.missing_since and (row.anchor_folder, row.fingerprint) in there}

    def _judge(
        self, covered: set[str], moves: dict[str, VideoRow], missing: set[str], changed: dict[str, Entry]
    ) -> Drives:
        """A video that moved within its source is present. One that moved elsewhere says nothing of the source."""
        if not (missing or changed):
            return Drives([], missing, changed)
        moved = {row.uri for row in moves.values()}
        left = {r.uri for uri, r in moves.items() if self._listing.entries[uri].anchor_folder != r.anchor_folder}
        rows = (self._catalog.rows[uri] for uri in (self._found | covered) - left)
        return Drives(rows, missing, {uri: entry for uri, entry in changed.items() if uri not in moved})

    def _recall(self, entries: list[Entry], moved: set[str]) -> dict[str, VideoRow]:
        """Find the former video that each file is, or the removed one that it is a copy of."""
        sought, uris = {entry.fingerprint for entry in entries if entry.fingerprint}, {entry.uri for entry in entries}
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

    def _arrive(
        self,
        entry: Entry,
        owner: VideoRow | None,
        mover: VideoRow | None,
        recalled: VideoRow | None,
        moved: set[str],
        drives: Drives,
    ) -> None:
        """Settle one new or changed file. `owner` is the row that had its path."""
        if owner and entry.fingerprint and owner.uri not in moved and drives.is_offline(owner, entry):
            self.plan.drop.append(owner.uri)
            self._keep_offline(owner.set_aside())
            owner = None
        earlier = mover or (recalled if recalled and (not owner or recalled.index_state == REMOVED) else None)
        if earlier:
            if owner and owner.uri not in moved:
                self._delete(owner)
            if earlier is not mover and self._catalog.former.get(earlier.uri) is earlier:
                self.plan.drop_former += [earlier.uri] * (earlier.index_state != REMOVED)
            return self._take_in(entry, earlier, returned=earlier is not mover)
        if owner and owner.uri in moved:
            owner = replace(without_content(owner), fingerprint=None)
        elif owner and entry.fingerprint:
            if owner.index_state == REMOVED or drives.may_return(owner, entry):
                self._remember(owner)
            elif owner.fingerprint in self._former_contents:  # so that a removal can still find its earlier paths
                self._remember(without_content(owner))
        return self._take_in(entry, owner)

    def _take_in(self, entry: Entry, earlier: VideoRow | None, returned: bool = False) -> None:
        """Give the file the label, columns and standing of an earlier row, and the stored frames of its content."""
        row, twin = describe(earlier, entry, self._catalog.schema), self._by_content.get(entry.fingerprint or "")
        same = entry.fingerprint is not None and entry.fingerprint == row.fingerprint
        if row.index_state == REMOVED:  # an edited video is still the one that the user took out
            self.plan.replaced += not same and not entry.problem
            self._keep(row if twin else replace(row, fingerprint=entry.fingerprint or row.fingerprint))
        elif twin and (twin.index_state == INDEXED or not self._is_due(twin)):
            self._keep(with_content(row, twin))
            if returned or not (same and earlier and earlier.video_key is not None):
                self.plan.statuses[entry.uri] = "indexed"
        elif same and row.failure_reason and not (self._is_due(row) or row.index_state == INDEXED or returned):
            self._keep(row)
        else:
            self.plan.work.append(entry)
            if earlier and earlier is not self._catalog.rows.get(row.uri):  # or a killed run would lose its columns
                self.plan.put[row.uri] = replace(row, retry_next_run=True)

    def _keep(self, row: VideoRow, before: VideoRow | None = None) -> None:
        if row != before:
            self.plan.put[row.uri] = row
        self.plan.statuses[row.uri] = (
            "unchanged" if row.index_state == INDEXED and not row.failure_reason else "skipped"
        )

    def _keep_offline(self, row: VideoRow, is_counted: bool = True) -> None:
        if row.missing_since is None or row.uri not in self._catalog.rows:
            self.plan.put[row.uri] = replace(row, missing_since=row.missing_since or self._now)
        if row.video_key is not None and is_counted:
            self.plan.statuses[row.uri] = "offline"

    def _delete(self, row: VideoRow) -> None:
        self._retire(row)
        self.plan.removed += [row.uri] * (row.video_key is not None)

    def _retire(self, row: VideoRow) -> None:
        self.plan.drop.append(row.uri)
        self._remember(row)

    def _remember(self, row: VideoRow) -> None:
        if row.fingerprint:
            self.plan.put_former.append(replace(row.set_aside(), missing_since=self._now))

    def _pass_on_columns(self, missing: list[VideoRow]) -> None:
        """Give a missing file's label and columns to the copies that have none, as if the file had moved there."""
        givers = {r.video_key: r for r in missing if r.video_key is not None and (r.metadata or has_own_label(r))}
        rows = {u: r for u, r in self._catalog.rows.items() if r.video_key in givers} if givers else {}
        for uri in self.plan.drop:
            rows.pop(uri, None)
        for row in list((rows | self.plan.put).values()) if givers else ():
            in_manifest = (entry := self._listing.entries.get(row.uri)) and entry.metadata
            bare = not (row.metadata or in_manifest or has_own_label(row))
            if bare and row.video_key is not None and (giver := givers.get(row.video_key)):
                label = giver.video_id if has_own_label(giver) else row.video_id
                self.plan.put[row.uri] = replace(row, video_id=label, metadata=giver.metadata)
