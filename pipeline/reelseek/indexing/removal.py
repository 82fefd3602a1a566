"""Take videos out of the index for good, or let them back in."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from reelseek.database.generation import Generation
from reelseek.database.runs import erase_names
from reelseek.database.videos import PENDING, REMOVED, VideoRow, utc_now
from reelseek.database.writer import Writer, open_writer
from reelseek.errors import ReelseekError
from reelseek.execution.local import LocalExecutor
from reelseek.indexing.masking import is_masked, mask, masked_row
from reelseek.indexing.rebuild import drop_progress
from reelseek.indexing.rows import path_of, without_content
from reelseek.sources.entries import locate, to_uri
from reelseek.sources.folders import is_within

Action = Literal["remove", "purge", "undo", "offline"]


def remove_videos(folder: str, targets: Sequence[str | os.PathLike[str]], action: Action) -> list[str]:
    """Apply the action and return the URIs that changed. A target that matches nothing or is ambiguous stops it."""
    with open_writer(folder) as writer:
        live, names = writer.live, [os.fspath(target) for target in targets]
        finder = _Finder(live, wants_removed=action == "undo")
        rows, former = dict[str, VideoRow](), dict[str, VideoRow]()
        for name in names:
            current, past = finder.find(name)
            rows |= {row.uri: row for row in current}
            former |= {row.uri: row for row in past}
        if action == "offline":
            changed = _forget_offline(live, rows.values())
        elif action == "undo":
            changed = _let_in(live, rows.values(), former.values())
        else:
            related = _related(live, [*rows.values(), *former.values()])
            changed = _take_out(writer, rows.values(), former, related, purge=action == "purge")
        _update_sources(writer, [to_uri(locate(name)) for name in names], action)
        writer.commit(erase=action in ("remove", "purge"))
        writer.tidy(lambda: LocalExecutor().map, purge=action == "purge")
    return sorted(changed)


def _take_out(
    writer: Writer, rows: Collection[VideoRow], named: dict[str, VideoRow], related: list[VideoRow], purge: bool
) -> list[str]:
    """Each row stays, with its fingerprint, so that later scans know the file even if it moves."""

    def cleared(row: VideoRow) -> VideoRow:
        row = replace(without_content(row), index_state=REMOVED, failure_reason=None, retry_next_run=False, metadata={})
        if not purge or is_masked(row.uri):
            return row
        masked = masked_row(replace(row, uri=row.home_uri))
        return masked if row.uri == row.home_uri else masked.set_aside()

    live = writer.live
    for row in rows:
        live.drop(row.uri)
        live.put(cleared(row))
    for row in related:
        live.drop_former(row.uri)
        if row.uri in named or row.index_state == REMOVED:
            live.put_former(cleared(row))
    drop_progress(writer, [*rows, *related])
    if purge:
        erase_names(writer.folder, {name for row in (*rows, *related) for name in (row.uri, row.home_uri)})
    deleted = [] if rows else named.values()
    return [row.uri for row in (*rows, *deleted) if row.index_state != REMOVED or (purge and not is_masked(row.uri))]


def _let_in(live: Generation, rows: Collection[VideoRow], former: Collection[VideoRow]) -> list[str]:
    removed = [row for row in rows if row.index_state == REMOVED]
    for row in _related(live, [*removed, *former]):
        if row.index_state == REMOVED:
            live.drop_former(row.uri)
    for row in removed:
        live.drop(row.uri)
        if not is_masked(row.uri):
            live.put(replace(row, index_state=PENDING, retry_next_run=True))
    return [row.uri for row in removed]


def _forget_offline(live: Generation, rows: Collection[VideoRow]) -> list[str]:
    """Treat offline videos as deleted."""
    offline = [row for row in rows if row.missing_since and row.index_state != REMOVED]
    for row in offline:
        live.drop(row.uri)
        live.put_former(replace(row.set_aside(), missing_since=utc_now()))
    return [row.uri for row in offline if row.video_key is not None]


def _related(live: Generation, rows: list[VideoRow]) -> list[VideoRow]:
    """Return the former rows of these contents, and of what removed videos were before they were edited or moved."""
    by_content, by_path = defaultdict(list), defaultdict(list)
    for row in live.former.values():
        by_content[row.fingerprint].append(row)
        if row.index_state == REMOVED:
            by_path[row.home_uri].append(row)
    found, waiting = dict[str, VideoRow](), list(rows)
    while waiting:
        row = waiting.pop()
        waiting += (more := by_content.pop(row.fingerprint, []) + by_path.pop(row.home_uri, []))
        found |= {other.uri: other for other in more}
    return list(found.values())


def _update_sources(writer: Writer, places: list[str], action: Action) -> None:
    """Keep `reprocess` from filling a removed folder again, until the removal is undone."""
    within = [name for name in writer.sources if any(is_within(name, place) for place in places)]
    for name in within if action != "offline" else ():
        if action == "purge":
            del writer.sources[name]
        else:
            writer.sources[name] = replace(writer.sources[name], removed=action == "remove")
    if action == "purge":
        erase_names(writer.folder, {*within, *places})


class _Finder:
    def __init__(self, live: Generation, wants_removed: bool) -> None:
        self._live, self._wants_removed = live, wants_removed
        self._by_label, self._former_by_name = defaultdict(list), defaultdict(list)
        for row in live.rows.values():
            self._by_label[row.video_id].append(row)
        for row in live.former.values():
            self._former_by_name[row.home_uri].append(row)
            self._former_by_name[row.video_id].append(row)

    def find(self, target: str) -> tuple[list[VideoRow], list[VideoRow]]:
        """Return the current and the former rows that a URI, path, folder or video_id names."""
        rows, path = self._live.rows, locate(target)
        spellings = (target, to_uri(path), mask(target), mask(to_uri(path)))
        if exact := next(filter(None, map(rows.get, spellings)), None):
            return [exact], self._former_by_name.get(exact.uri, [])
        labelled = self._by_label.get(target) or self._by_label.get(mask(target), [])
        inside = _inside(rows.values(), path) if not labelled or os.path.exists(path) else []
        if labelled and inside:
            raise ReelseekError(f"'{target}' is both a video_id and a folder; give {labelled[0].uri} or {path}")
        if len(labelled) > 1:
            labelled = [r for r in labelled if (r.index_state == REMOVED) == self._wants_removed] or labelled[:1]
        if len(labelled) > 1:
            some = ", ".join(sorted(row.uri for row in labelled)[:5])
            raise ReelseekError(f"{len(labelled)} videos have the id '{target}'; name one by its path: {some}")
        if labelled:
            return labelled, self._former_by_name.get(labelled[0].uri, [])
        former = _inside(self._live.former.values(), path)
        if not (inside or former):
            former = [row for name in spellings for row in self._former_by_name.get(name, [])]
        if not (inside or former):
            raise ReelseekError(f"no video in the index has the path or id '{target}'; nothing was changed")
        return inside, former


def _inside(rows: Collection[VideoRow], path: str) -> list[VideoRow]:
    masked = mask(to_uri(path))
    return [r for r in rows if (is_within(r.home_uri, masked) if is_masked(r.uri) else is_within(path_of(r), path))]
