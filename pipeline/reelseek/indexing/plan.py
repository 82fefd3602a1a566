"""Compare what the sources hold with what the index holds, and decide the least that must be done."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa

from reelseek.errors import BadVideoError
from reelseek.indexing.moves import Departures
from reelseek.indexing.rows import describe, path_of, with_content
from reelseek.media.entries import Entry, Listing, to_path
from reelseek.media.features import FeatureReader
from reelseek.media.fingerprints import fingerprint_array, fingerprint_file, fingerprint_object
from reelseek.media.folders import is_within
from reelseek.places.addresses import is_remote
from reelseek.places.files import File
from reelseek.progress import Progress
from reelseek.store.videos import INDEXED, REMOVED, VideoRow


@dataclass
class Plan:
    work: list[Entry] = field(default_factory=list)  # to decode and encode, or to record as unreadable
    put: list[VideoRow] = field(default_factory=list)  # rows that change with no encoding
    drop: list[str] = field(default_factory=list)
    fates: dict[str, str] = field(default_factory=dict)  # by URI, for all but the work: how the report counts it
    moved: int = 0
    removed: int = 0
    offline: int = 0
    replaced: int = 0  # paths that the user removed, and that now hold other content


def make_plan(
    listing: Listing, rows: dict[str, VideoRow], schema: pa.Schema, *, features: bool, retry: bool, progress: Progress
) -> Plan:
    planner = _Planner(listing, rows, schema, retry)
    changed = [entry for entry in listing.entries.values() if not planner.settle_by_name(entry)]
    sizes = {row.file_size for row in rows.values() if row.fingerprint}
    # Any feature file may hold a known array, whatever its size.
    familiar = [e for e in changed if not e.problem and (e.size in sizes or e.uri in rows or (features and sizes))]
    _fingerprint([entry for entry in familiar if not entry.fingerprint], features, progress)
    departures = Departures(listing, rows)
    for entry in changed:
        planner.settle_by_content(entry, departures)
    planner.drop_deleted(departures)
    return planner.plan


def _fingerprint(entries: list[Entry], features: bool, progress: Progress) -> None:
    """One that cannot be read is left to fail in the run itself."""

    def read(entry: Entry) -> None:
        with suppress(OSError, BadVideoError):
            if features:
                entry.fingerprint = fingerprint_array(reader.read(entry))
            elif is_remote(entry.path):
                entry.fingerprint = fingerprint_object(
                    File(entry.path, entry.size or 0, entry.mtime_ns or 0, entry.etag)
                )
            else:
                entry.fingerprint = fingerprint_file(entry.path)

    total, done = sum(entry.size or 0 for entry in entries), 0
    with FeatureReader() as reader, ThreadPoolExecutor(4) as pool:
        for entry, _ in zip(entries, (map if features else pool.map)(read, entries), strict=True):
            done += entry.size or 0
            progress("Comparing", done, total)


class _Planner:
    def __init__(self, listing: Listing, rows: dict[str, VideoRow], schema: pa.Schema, retry: bool) -> None:
        self.plan = Plan()
        self._listing, self._rows, self._schema, self._retry = listing, rows, schema, retry
        stored = sorted(
            (row for row in rows.values() if row.video_key is not None), key=lambda r: r.index_state == INDEXED
        )
        self._by_content = {row.fingerprint: row for row in stored if row.fingerprint}  # a whole video, if any

    def settle_by_name(self, entry: Entry) -> bool:
        """Deal with a file whose stamp is as recorded. Returns False for any other."""
        row = self._rows.get(entry.uri)
        if row is None or entry.problem or entry.stamp != row.stamp:
            return False
        if row.failure_reason and (row.retry_next_run or self._retry):
            return False
        self._keep(row, row if row.index_state == REMOVED else describe(row, entry, self._schema))
        return True

    def settle_by_content(self, entry: Entry, departures: Departures) -> None:
        own, twin = self._rows.get(entry.uri), self._by_content.get(entry.fingerprint or "")
        same = own is not None and own.fingerprint == entry.fingerprint
        removed = own is not None and own.index_state == REMOVED
        if (own is None or (removed and not same)) and (former := departures.claim(entry)):
            may_return = former.index_state == REMOVED and departures.is_offline(former.anchor_folder)
            if former.uri not in self._listing.entries and not may_return:
                self.plan.drop.append(former.uri)
            self.plan.moved += former.video_key is not None
            self._keep(former, with_content(describe(former, entry, self._schema), former))
        elif own and removed:  # an edited video is still the one that the user took out
            self.plan.replaced += not same and not entry.problem
            self._keep(own, replace(own, file_mtime_ns=entry.mtime_ns, file_etag=entry.etag) if same else own)
        elif own and same and own.index_state == INDEXED:
            self._keep(own, with_content(describe(own, entry, self._schema), own))
        elif twin is None or (twin.index_state != INDEXED and (same or self._retry or twin.retry_next_run)):
            self.plan.work.append(entry)
        else:
            self.plan.put.append(with_content(describe(own, entry, self._schema), twin))
            self.plan.fates[entry.uri] = "indexed"

    def _keep(self, before: VideoRow, row: VideoRow) -> None:
        if row != before:
            self.plan.put.append(row)
        whole = row.index_state == INDEXED and not row.failure_reason
        self.plan.fates[row.uri] = "unchanged" if whole else "skipped"

    def drop_deleted(self, departures: Departures) -> None:
        """A video goes only if this run covered its place, its file is surely gone, and its drive is surely there."""
        listing, moved = self._listing, set(self.plan.drop)
        folders = [to_path(source) for source, kind in listing.scanned.items() if kind == "folder"]
        inhabited: set[str] = set()
        for folder in {os.path.dirname(entry.path) for entry in listing.entries.values() if entry.size is not None}:
            while folder not in inhabited:
                inhabited.add(folder)
                folder = os.path.dirname(folder)
        for uri, row in self._rows.items():
            if uri in listing.entries or uri in moved or row.index_state == REMOVED:
                continue
            covered = row.indexed_from in listing.scanned or any(is_within(path_of(row), f) for f in folders)
            if not (covered and departures.is_gone(row)):
                continue
            if row.fingerprint is None or to_path(row.anchor_folder) in inhabited:
                self.plan.drop.append(uri)
                self.plan.removed += row.video_key is not None
            else:
                self.plan.offline += 1
