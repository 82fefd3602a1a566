"""Compare what the sources hold with what the index holds, and decide the least that must be done.

The index knows contents, by their fingerprints, and the paths at which it has seen each. A row stands for one content
at one path. When the content leaves that path, its row follows it, is kept as offline, or goes to the former videos.
"""

from dataclasses import dataclass, field, replace

from reelseek.database.catalog import Catalog
from reelseek.database.videos import INDEXED, REMOVED, VideoRow, utc_now
from reelseek.indexing.inspection import add_fingerprints, find_exports
from reelseek.indexing.matching import Arrival, Changes, Matcher
from reelseek.indexing.rows import adds_nothing, describe, has_own_label, has_stamp, with_content, without_content
from reelseek.progress import Progress
from reelseek.sources.entries import Entry, Listing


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
    matcher = Matcher(listing, catalog)
    planner = _Planner(listing, catalog, matcher, retry)
    changed = [entry for entry in listing.entries.values() if not planner.keep_if_unchanged(entry)]
    exports = find_exports([entry for entry in changed if not matcher.row_at(entry.uri)])
    planner.plan.exports = len(exports)
    changed = [entry for entry in changed if entry.uri not in exports]
    sizes = {row.file_size for rows in (catalog.rows, catalog.former) for row in rows.values() if row.fingerprint}
    # Any feature file may hold a known array, whatever its size.
    familiar = [e for e in changed if e.size in sizes or matcher.row_at(e.uri) or (features and sizes)]
    add_fingerprints([entry for entry in familiar if not (entry.problem or entry.fingerprint)], progress, features)
    changed = [entry for entry in changed if not planner.keep_if_touched(entry)]
    planner.settle(matcher.match(changed))
    return planner.plan


class _Planner:
    """Turns what has happened to each file into changes to the catalog's rows."""

    def __init__(self, listing: Listing, catalog: Catalog, matcher: Matcher, retry: bool) -> None:
        self.plan, self._now = Plan(), utc_now()
        self._listing, self._catalog = listing, catalog
        self._matcher, self._retry = matcher, retry
        self._former_contents = {row.fingerprint for row in catalog.former.values()}
        stored = (row for rows in (catalog.former, catalog.rows) for row in rows.values() if row.video_key is not None)
        whole_last = sorted(stored, key=lambda row: row.index_state == INDEXED)
        self._by_content = {row.fingerprint: row for row in whole_last if row.fingerprint}

    def keep_if_unchanged(self, entry: Entry) -> bool:
        """Settle a file whose stamp is as recorded and that is not due for another try."""
        row = self._matcher.row_at(entry.uri)
        if row is None or entry.problem or not has_stamp(row, entry) or self._is_due(row):
            return False
        self._matcher.found.add(row.uri)
        self._keep(row if adds_nothing(row, entry) else describe(row, entry, self._catalog.schema), row)
        return True

    def keep_if_touched(self, entry: Entry) -> bool:
        """Settle a file whose content is as recorded."""
        row = self._matcher.row_at(entry.uri)
        if row is None or entry.fingerprint is None or entry.fingerprint != row.fingerprint:
            return False
        self._matcher.found.add(row.uri)
        self._take_in(entry, row)
        return True

    def settle(self, changes: Changes) -> None:
        """Settle the files that are new or changed, and the rows whose files have gone."""
        for arrival in changes.arrivals:
            if mover := arrival.mover:
                self._retire(without_content(mover))
                if mover.video_key is not None and arrival.entry.uri != mover.home_uri:
                    self.plan.moved += 1
        for arrival in changes.arrivals:
            self._arrive(arrival, changes)
        for row in (row for row in changes.missing if row.index_state != REMOVED):
            if row.uri in changes.offline:
                self._keep_offline(row, is_counted=row.fingerprint not in changes.found_contents)
            else:
                self._delete(row)
        self._pass_on_columns(changes.missing + [row for row in self.plan.put.values() if row.missing_since])

    def _is_due(self, row: VideoRow) -> bool:
        return row.retry_next_run or (self._retry and row.failure_reason is not None)

    def _arrive(self, arrival: Arrival, changes: Changes) -> None:
        """Settle one new or changed file, and the row that had its path."""
        entry, owner, recalled = arrival.entry, arrival.owner, arrival.recalled
        owner_moved = owner is not None and owner.uri in changes.moved
        if owner and entry.fingerprint and not owner_moved and changes.drives.is_offline(owner, entry):
            self.plan.drop.append(owner.uri)
            self._keep_offline(owner.set_aside())
            owner = None
        if owner and recalled and recalled.index_state != REMOVED:
            recalled = None  # the file is an edit of the owner's, unless the user has removed its content

        if earlier := arrival.mover or recalled:
            if owner and not owner_moved:
                self._delete(owner)
            if self._catalog.former.get(earlier.uri) is earlier and earlier.index_state != REMOVED:
                self.plan.drop_former.append(earlier.uri)
            self._take_in(entry, earlier, returned=earlier is recalled)
        elif owner and owner_moved:
            self._take_in(entry, replace(without_content(owner), fingerprint=None))
        else:
            if owner and entry.fingerprint:
                self._remember_replaced(owner, may_return=changes.drives.may_return(owner, entry))
            self._take_in(entry, owner)

    def _remember_replaced(self, row: VideoRow, may_return: bool) -> None:
        if row.index_state == REMOVED or may_return:
            self._remember(row)
        elif row.fingerprint in self._former_contents:  # so that a removal can still find its earlier paths
            self._remember(without_content(row))

    def _take_in(self, entry: Entry, earlier: VideoRow | None, returned: bool = False) -> None:
        """Give the file the label, columns and standing of an earlier row, and the stored frames of its content."""
        row = describe(earlier, entry, self._catalog.schema)
        twin = self._by_content.get(entry.fingerprint) if entry.fingerprint else None
        same = entry.fingerprint is not None and entry.fingerprint == row.fingerprint
        if row.index_state == REMOVED:  # an edited video is still the one that the user took out
            if not (same or entry.problem):
                self.plan.replaced += 1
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
        if row is not before and row != before:
            self.plan.put[row.uri] = row
        is_whole = row.index_state == INDEXED and not row.failure_reason
        self.plan.statuses[row.uri] = "unchanged" if is_whole else "skipped"

    def _keep_offline(self, row: VideoRow, is_counted: bool = True) -> None:
        if row.missing_since is None or row.uri not in self._catalog.rows:
            self.plan.put[row.uri] = replace(row, missing_since=row.missing_since or self._now)
        if row.video_key is not None and is_counted:
            self.plan.statuses[row.uri] = "offline"

    def _delete(self, row: VideoRow) -> None:
        self._retire(row)
        if row.video_key is not None:
            self.plan.removed.append(row.uri)

    def _retire(self, row: VideoRow) -> None:
        self.plan.drop.append(row.uri)
        self._remember(row)

    def _remember(self, row: VideoRow) -> None:
        if row.fingerprint:
            self.plan.put_former.append(replace(row.set_aside(), missing_since=self._now))

    def _pass_on_columns(self, missing: list[VideoRow]) -> None:
        """Give a missing file's label and columns to the copies that have none, as if the file had moved there."""
        givers = {r.video_key: r for r in missing if r.video_key is not None and (r.metadata or has_own_label(r))}
        if not givers:
            return
        rows = {uri: row for uri, row in self._catalog.rows.items() if row.video_key in givers}
        for uri in self.plan.drop:
            rows.pop(uri, None)
        for row in (rows | self.plan.put).values():
            in_manifest = (entry := self._listing.entries.get(row.uri)) and entry.metadata
            bare = not (row.metadata or in_manifest or has_own_label(row))
            if bare and row.video_key is not None and (giver := givers.get(row.key)):
                label = giver.video_id if has_own_label(giver) else row.video_id
                self.plan.put[row.uri] = replace(row, video_id=label, metadata=giver.metadata)
