"""Take videos out of the index for good, or let them back in."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from reelseek.database.catalog import Catalog
from reelseek.database.runs import erase_names, with_parents
from reelseek.database.videos import PENDING, REMOVED, VideoRow, utc_now
from reelseek.database.writer import Writer
from reelseek.errors import ReelseekError
from reelseek.execution.local import LocalExecutor
from reelseek.indexing.masking import is_masked, mask, masked_row
from reelseek.indexing.migration import open_for_writing
from reelseek.indexing.rows import path_of, with_failure, without_content
from reelseek.sources.entries import locate, to_path, to_uri
from reelseek.sources.folders import is_within

Action = Literal["remove", "purge", "undo", "offline"]


def remove_videos(folder: str, targets: Sequence[str | os.PathLike[str]], action: Action) -> list[str]:
    """Apply the action and return the URIs that changed. A target that matches nothing or is ambiguous stops it."""
    with open_for_writing(folder) as writer:
        catalog, names = writer.catalog, [os.fspath(target) for target in targets]
        finder = _Finder(writer, wants_removed=action == "undo")
        rows, former = dict[str, VideoRow](), dict[str, VideoRow]()
        for name in names:
            current, past = finder.find(name)
            rows |= {row.uri: row for row in current}
            former |= {row.uri: row for row in past}
        if action == "offline":
            changed = _forget_offline(catalog, rows.values())
        elif action == "undo":
            changed = _let_in(catalog, rows.values(), former.values())
        else:
            rows |= _dead_copies(catalog, rows)
            related = _related(catalog, [*rows.values(), *former.values()])
            changed = _take_out(writer, rows.values(), former, related, purge=action == "purge")
        files = [to_uri(path_of(row)) for row in rows.values() if row.array_name is None]  # which may be sources
        _update_sources(writer, {*files, *(to_uri(locate(name)) for name in names)}, action)
        writer.commit(erase=action in ("remove", "purge"))
        writer.tidy(LocalExecutor().map, purge=action == "purge")
    return sorted(changed)


def _take_out(
    writer: Writer, rows: Collection[VideoRow], named: dict[str, VideoRow], related: list[VideoRow], purge: bool
) -> list[str]:
    """Mark rows as removed. Each keeps its fingerprint, so that later scans know the file even if it moves."""

    def cleared(row: VideoRow) -> VideoRow:
        row = replace(with_failure(without_content(row), None, None), index_state=REMOVED, metadata={})
        if not purge or is_masked(row.uri):
            return row
        masked = masked_row(replace(row, uri=row.home_uri))
        return masked if row.uri == row.home_uri else masked.set_aside()

    catalog = writer.catalog
    for row in rows:
        catalog.drop(row.uri)
        catalog.put(cleared(row))
    for row in related:
        catalog.drop_former(row.uri)
        if row.uri in named or row.index_state == REMOVED:
            catalog.put_former(cleared(row))
    _doubt_staged(writer)
    if purge:
        erase_names(writer.folder, {name for row in (*rows, *related) for name in (row.uri, row.home_uri)})
    deleted = [] if rows else named.values()
    return [row.uri for row in (*rows, *deleted) if row.index_state != REMOVED or (purge and not is_masked(row.uri))]


def _doubt_staged(writer: Writer) -> None:
    """Drop what unfinished rebuilds made of contents that no row has. They may hold those under keys of their own."""
    for staged in writer.staged.values():
        kept = {row.fingerprint for row in writer.catalog.rows.values() if row.video_key is not None}
        writer.catalog.doubt(key for key, state in staged.states.items() if state.fingerprint not in kept)


def _dead_copies(catalog: Catalog, leaving: dict[str, VideoRow]) -> dict[str, VideoRow]:
    """Return the offline copies that searches hide behind these videos, and would otherwise show in their place."""
    hiding = {row.video_key for row in leaving.values() if not row.missing_since} - {None}
    copies = [row for row in catalog.rows.values() if row.video_key in hiding and row.uri not in leaving]
    staying = {row.video_key for row in copies if not row.missing_since}
    return {row.uri: row for row in copies if row.video_key not in staying}


def _let_in(catalog: Catalog, rows: Collection[VideoRow], former: Collection[VideoRow]) -> list[str]:
    removed = [row for row in rows if row.index_state == REMOVED]
    for row in _related(catalog, [*removed, *former]):
        if row.index_state == REMOVED:
            catalog.drop_former(row.uri)
    for row in removed:
        catalog.drop(row.uri)
        if not is_masked(row.uri):
            catalog.put(replace(row, index_state=PENDING, retry_next_run=True))
    return [row.uri for row in removed]


def _forget_offline(catalog: Catalog, rows: Collection[VideoRow]) -> list[str]:
    """Treat offline videos as deleted."""
    offline = [row for row in rows if row.missing_since and row.index_state != REMOVED]
    for row in offline:
        catalog.drop(row.uri)
        catalog.put_former(replace(row.set_aside(), missing_since=utc_now()))
    return [row.uri for row in offline if row.video_key is not None]


def _related(catalog: Catalog, rows: list[VideoRow]) -> list[VideoRow]:
    """Return the former rows of these contents and paths, and so on back through their edits and moves."""
    by_content, by_path = defaultdict(list), defaultdict(list)
    for row in catalog.former.values():
        by_content[row.fingerprint].append(row)
        by_path[row.home_uri].append(row)
    found, waiting = dict[str, VideoRow](), list(rows)
    while waiting:
        row = waiting.pop()
        more = by_content.pop(row.fingerprint, []) + by_path.pop(row.home_uri, [])
        waiting += more
        found |= {other.uri: other for other in more}
    return list(found.values())


def _update_sources(writer: Writer, names: set[str], action: Action) -> None:
    """Keep `reprocess` from filling a removed folder again, until the removal is undone."""
    within = [name for name in writer.sources if not names.isdisjoint(with_parents(name))]
    if action == "purge":
        for name in within:
            del writer.sources[name]
        erase_names(writer.folder, {*within, *names})
    elif action != "offline":
        for name in within:
            writer.sources[name] = replace(writer.sources[name], removed=action == "remove")


class _Finder:
    """Finds the rows that the user's targets name."""

    def __init__(self, writer: Writer, wants_removed: bool) -> None:
        catalog = writer.catalog
        self._scanned = {name for name, source in writer.sources.items() if source.kind == "folder"}
        self._catalog, self._wants_removed = catalog, wants_removed
        self._by_label, self._former_by_name = defaultdict(list), defaultdict(list)
        for row in catalog.rows.values():
            self._by_label[row.video_id].append(row)
        for row in catalog.former.values():
            self._former_by_name[row.home_uri].append(row)
            self._former_by_name[row.video_id].append(row)

    def find(self, target: str) -> tuple[list[VideoRow], list[VideoRow]]:
        """Return the current and the former rows that a URI, path, folder or video_id names."""
        rows, path = self._catalog.rows, locate(target)
        spellings = (target, to_uri(path), mask(target), mask(to_uri(path)))
        if exact := next(filter(None, map(rows.get, spellings)), None):
            return [exact], []
        labelled = self._by_label.get(target) or self._by_label.get(mask(target), [])
        inside = self._inside(rows.values(), path) if not labelled or os.path.exists(path) else []
        if labelled and inside:
            raise ReelseekError(f"'{target}' is both a video_id and a folder; give {labelled[0].uri} or {path}")
        if len(labelled) > 1:
            labelled = [r for r in labelled if (r.index_state == REMOVED) == self._wants_removed] or labelled[:1]
        if len(labelled) > 1:
            some = ", ".join(sorted(row.uri for row in labelled)[:5])
            raise ReelseekError(f"{len(labelled)} videos have the id '{target}'; name one by its path: {some}")
        if labelled:
            return labelled, []
        former = self._inside(self._catalog.former.values(), path)
        if not (inside or former):
            former = [row for name in spellings for row in self._former_by_name.get(name, [])]
        if not (inside or former):
            raise ReelseekError(f"no video in the index has the path or id '{target}'; nothing was changed")
        return inside, former

    def _inside(self, rows: Collection[VideoRow], path: str) -> list[VideoRow]:
        """Return the rows in a folder, also those that a scan in it reached through a link."""
        masked, sources = mask(to_uri(path)), {name for name in self._scanned if is_within(to_path(name), path)}
        return [
            row
            for row in rows
            if row.indexed_from in sources
            or (is_within(row.home_uri, masked) if is_masked(row.uri) else is_within(path_of(row), path))
        ]
