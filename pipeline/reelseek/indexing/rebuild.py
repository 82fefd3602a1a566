"""Make every video again with other settings, beside the old data, and switch over when none would be lost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from reelseek.database.generation import Generation
from reelseek.database.runs import Failure
from reelseek.database.snapshot import Snapshot
from reelseek.database.videos import INDEXED, VideoRow
from reelseek.database.writer import Writer
from reelseek.encoders.catalog import Model
from reelseek.indexing.plan import Known
from reelseek.indexing.rows import (
    as_lost,
    entry_of,
    has_stamp,
    store_content,
    with_content,
    with_stamp,
    without_content,
)
from reelseek.indexing.run import IndexRun
from reelseek.method.graph import TOO_LONG
from reelseek.sources.entries import Entry
from reelseek.sources.manifests import stat_all
from reelseek.tracks.picture.building import Outcome, fold_again


@dataclass
class Unit:
    """Content that is made once, for all the copies of a file.

    The staged `videos` table has a row for each finished one. Its name holds for as long as the content does, so
    moves, edits and other runs between two attempts at a rebuild cost nothing.
    """

    name: str
    entry: Entry  # a copy to read
    stored: VideoRow  # that copy's row
    rows: list[VideoRow]  # none for the content of a former video
    failure: str | None = None


def find_units(known: Known, listed: dict[str, Entry], encode: bool) -> list[Unit]:
    stored = [row for row in known.rows.values() if row.video_key is not None]
    entries = {row.uri: listed.get(row.uri) or entry_of(row) for row in stored}
    if encode:
        list(stat_all(entry for uri, entry in entries.items() if uri not in listed))
    groups = defaultdict(list)
    for row in stored:
        entry, outdated = entries[row.uri], row.index_state == INDEXED and row.failure_reason
        changed = encode and not entry.problem and (outdated or not has_stamp(row, entry))
        groups[f"{row.uri} {(*entry.stamp, entry.ctime_ns)}" if changed else str(row.video_key)].append(row)
    units = {}
    for row in () if encode else known.former.values():  # their files are gone, but their frames can be folded
        if row.video_key is not None:
            units[str(row.video_key)] = Unit(str(row.video_key), entry_of(row), row, [])
    for name, group in groups.items():
        row = min(group, key=lambda row: bool(entries[row.uri].problem))
        units[name] = Unit(name, entries[row.uri], row, group)
    return list(units.values())


def drop_progress(writer: Writer, rows: list[VideoRow]) -> None:
    """Drop what an unfinished rebuild has made of these rows, which have left the index."""
    if not (writer.root and writer.root.staged):
        return
    staged, uris = writer.stage(writer.root.staged.settings), {row.home_uri for row in rows}
    in_use = {str(row.video_key) for rows in (writer.live.rows, writer.live.former) for row in rows.values()}
    for name in list(staged.rows):
        if name not in in_use and (name.isdigit() or name.rpartition(" (")[0] in uris):
            staged.drop(name)


def count_units(run: IndexRun, units: list[Unit], finished: Iterable[str]) -> list[Unit]:
    """Note which are finished and which cannot be read, and return the rest."""
    finished, waiting = set(finished), []
    for unit in units:
        if unit.name in finished:
            for row in unit.rows:
                run.statuses.setdefault(row.uri, "unchanged")
        elif unit.entry.problem:
            _fail(run, unit, unit.entry.problem)
        else:
            waiting.append(unit)
    return waiting


def _fail(run: IndexRun, unit: Unit, reason: str) -> None:
    unit.failure = reason
    run.failures |= {row.uri: Failure(row.uri, reason, searchable=True) for row in unit.rows}


def build(run: IndexRun, writer: Writer, staged: Generation, units: list[Unit], model: Model | None) -> None:
    """With a model the videos are encoded again. Without, their stored frames are folded again."""
    waiting = {unit.entry.uri: unit for unit in count_units(run, units, staged.rows)}

    def accept(outcome: Outcome) -> None:
        unit, decoded = waiting[outcome.entry.uri], outcome.decoded
        old = unit.stored
        worse = decoded.retry or (old.index_state == INDEXED and decoded.fingerprint != old.fingerprint)
        if outcome.content is None or (decoded.failure and worse):
            return _fail(run, unit, decoded.failure or "no frame of it could be decoded")
        made = VideoRow(unit.name, "", indexed_from="", anchor_folder="", failure_reason=decoded.failure)
        staged.put(store_content(staged, made, outcome))
        run.statuses |= {row.uri: "indexed" for row in unit.rows}
        return None

    if not waiting:
        return
    assert writer.root and staged.settings
    run.keep_bank(staged.settings)
    if model:
        entries = [unit.entry for unit in waiting.values()]
        stage, start = "encode", partial(run.start_decoding, entries, staged)
    else:
        fold = partial(fold_again, Snapshot(run.folder, writer.root), staged.recipe())
        videos = sorted(((u.entry, u.stored.video_key, u.stored.duration_s) for u in waiting.values()), key=_key)
        stage, start = "fold", partial(run.start, fold, videos)
    run.gather(stage, start, len(waiting), accept, writer, staged)


def _key(video: tuple[Entry, int | None, float | None]) -> int:
    """Neighbours by key are neighbours in the table."""
    return video[1] or 0


def switch(run: IndexRun, writer: Writer, staged: Generation, units: list[Unit]) -> None:
    """A unit that was not made becomes a failure with nothing stored, which later runs try again."""
    assert staged.settings and writer.live.settings
    rows, encoded = [], "frames" in staged.tables
    if staged.settings.method != writer.live.settings.method:
        refused = (row for row in writer.live.rows.values() if (row.failure_reason or "").startswith(TOO_LONG))
        rows += [replace(row, retry_next_run=True) for row in refused]
    for unit in units:
        made = staged.rows.get(unit.name)
        for row in unit.rows:
            if made is None:
                rows.append(as_lost(row, unit.failure))
                run.failures[row.uri] = replace(run.failures[row.uri], searchable=False)
            elif not encoded:
                rows.append(replace(row, moment_count=made.moment_count))
            else:
                rows.append(with_content(row if unit.name.isdigit() else with_stamp(row, unit.entry), made))
    former = []
    for row in writer.live.former.values():
        if made := staged.rows.get(str(row.video_key)):
            former.append(with_content(row, made) if encoded else replace(row, moment_count=made.moment_count))
        elif row.video_key is not None:
            former.append(without_content(row))
    with run.timing("commit"):
        writer.switch(rows, former)
