"""Make every video again with other settings, beside the old data, and switch over when none would be lost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from reelseek.encoders.catalog import Model
from reelseek.indexing.rows import entry_of, store_content, with_content
from reelseek.indexing.run import Run
from reelseek.media.entries import Entry
from reelseek.media.manifests import look_at_all
from reelseek.method.graph import TOO_LONG
from reelseek.runners.outcome import Outcome
from reelseek.runners.stages import fold_again
from reelseek.store.generation import Generation
from reelseek.store.runs import Failure
from reelseek.store.snapshot import Snapshot
from reelseek.store.videos import FAILED, INDEXED, VideoRow
from reelseek.store.writer import Writer


@dataclass
class Unit:
    """Content that is made once, for all the copies of a file.

    The staged `videos` table has a row for each finished one. Its name holds for as long as the content does, so
    moves, edits and other runs between two attempts at a rebuild cost nothing.
    """

    name: str
    entry: Entry  # a copy to read
    rows: list[VideoRow] = field(default_factory=list)
    failure: str | None = None


def find_units(rows: Iterable[VideoRow], listed: dict[str, Entry], encode: bool) -> list[Unit]:
    stored = [row for row in rows if row.video_key is not None]
    entries = {row.uri: listed.get(row.uri) or entry_of(row) for row in stored}
    if encode:
        list(look_at_all(entry for uri, entry in entries.items() if uri not in listed))
    groups = defaultdict(list)
    for row in stored:
        entry, outdated = entries[row.uri], row.index_state == INDEXED and row.failure_reason
        changed = encode and not entry.problem and (outdated or entry.stamp != row.stamp)
        groups[f"{row.uri} {entry.stamp}" if changed else str(row.video_key)].append(row)
    return [
        Unit(name, min((entries[row.uri] for row in group), key=lambda entry: bool(entry.problem)), group)
        for name, group in groups.items()
    ]


def count_units(run: Run, units: list[Unit], finished: Iterable[str]) -> list[Unit]:
    """Note which are finished and which cannot be read, and return the rest."""
    finished, waiting = set(finished), []
    for unit in units:
        if unit.name in finished:
            for row in unit.rows:
                run.fates.setdefault(row.uri, "unchanged")
        elif unit.entry.problem:
            _fail(run, unit, unit.entry.problem)
        else:
            waiting.append(unit)
    return waiting


def _fail(run: Run, unit: Unit, reason: str) -> None:
    unit.failure = reason
    run.failures |= {row.uri: Failure(row.uri, reason, searchable=True) for row in unit.rows}


def build(run: Run, writer: Writer, staged: Generation, units: list[Unit], model: Model | None) -> None:
    """With a model the videos are encoded again. Without, their stored frames are folded again."""
    waiting = {unit.entry.uri: unit for unit in count_units(run, units, staged.rows)}

    def accept(outcome: Outcome) -> None:
        unit, facts = waiting[outcome.entry.uri], outcome.facts
        old = unit.rows[0]
        worse = facts.retry or (old.index_state == INDEXED and facts.fingerprint != old.fingerprint)
        if outcome.content is None or (facts.failure and worse):
            return _fail(run, unit, facts.failure or "no frame of it could be decoded")
        made = VideoRow(unit.name, "", indexed_from="", anchor_folder="", failure_reason=facts.failure)
        staged.put(store_content(staged, made, outcome))
        run.fates |= {row.uri: "indexed" for row in unit.rows}
        return None

    if not waiting:
        return
    assert writer.root and staged.settings
    run.keep_bank(staged.settings)
    if model:
        entries = [unit.entry for unit in waiting.values()]
        stage, start = "encode", partial(run.placement.encoding, entries, model, staged, run.witness)
    else:
        fold = partial(fold_again, Snapshot(run.folder, writer.root), staged.recipe())
        videos = sorted(((u.entry, u.rows[0].video_key, u.rows[0].duration_s) for u in waiting.values()), key=_key)
        stage, start = "fold", partial(run.placement.stage, fold, videos, staged, run.witness)
    run.gather(stage, start, len(waiting), accept, writer, staged)


def _key(video: tuple[Entry, int | None, float | None]) -> int:
    """Neighbours by key are neighbours in the table."""
    return video[1] or 0


def switch(run: Run, writer: Writer, staged: Generation, units: list[Unit]) -> None:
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
                emptied = replace(row, video_key=None, frame_count=0, moment_count=0, index_state=FAILED)
                rows.append(replace(emptied, failure_reason=unit.failure, retry_next_run=True))
                run.failures[row.uri] = replace(run.failures[row.uri], searchable=False)
            elif not encoded:
                rows.append(replace(row, moment_count=made.moment_count))
            else:
                size, mtime_ns, etag = row.stamp if unit.name.isdigit() else unit.entry.stamp
                rows.append(replace(with_content(row, made), file_size=size, file_mtime_ns=mtime_ns, file_etag=etag))
    with run.timing("commit"):
        writer.switch(rows)
