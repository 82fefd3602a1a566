"""Check an index from its files up to its videos, and repair it."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import lance

from reelseek.database.lease import lease
from reelseek.database.root import COPIES, VIDEOS, Root
from reelseek.database.runs import Failure
from reelseek.database.salvage import Survey
from reelseek.database.states import STATES_SUFFIX, State, read_states
from reelseek.database.tables import open_dataset
from reelseek.database.track_tables import TrackWriter
from reelseek.database.videos import VideoRow, from_table, read_videos
from reelseek.database.writer import Writer, writing
from reelseek.errors import DamagedIndexError
from reelseek.execution.local import LocalExecutor
from reelseek.indexing.building import BuildWorker, read_stored, without_frames
from reelseek.indexing.migration import format_1_states, migrate
from reelseek.indexing.rows import as_lost, entry_of, with_moments, without_content
from reelseek.progress import Progress
from reelseek.tracks.registry import PRIMARY, load_track
from reelseek.tracks.track import Track

LOST = "its stored frames were damaged; the next run encodes it again"

RowCounts = dict[str, Counter[int]]  # by a table's role, and then by key


@dataclass
class Verification:
    """Says what `verify` found. After a repair, the lists say what was damaged before it."""

    sound: bool = True  # as the index is now
    files: list[Failure] = field(default_factory=list)
    videos: list[Failure] = field(default_factory=list)  # `searchable` says whether a repair keeps it so
    repaired: bool = False
    notes: list[str] = field(default_factory=list)


def verify(folder: str, repair: bool, progress: Progress) -> Verification:
    progress("Checking", 0, None)
    root = (survey := Survey(folder, restore=False)).run()
    for name, record in root.tracks.items():
        load_track(name, record.settings)  # which refuses one that only a later release could judge
    files = [Failure(f"{folder}/{path}", flaw) for path, flaw in sorted(survey.flaws.items())]
    found = Verification(files=files, videos=_damaged_videos(survey, root))
    found.sound = not (found.files or found.videos)
    if repair and not found.sound:
        progress("Repairing", 0, None)
        with writing(folder), lease(folder) as check_lease:
            rows, found.notes = _repair(folder, check_lease)
        found.videos = [
            replace(v, searchable=v.uri in rows and rows[v.uri].video_key is not None) for v in found.videos
        ]
        found.sound = found.repaired = True
    return found


def _count_rows(fragments: list[lance.LanceFragment]) -> Counter[int]:
    counts = Counter[int]()
    for fragment in fragments:
        found = fragment.to_table(columns=["video_key"])["video_key"].value_counts()
        counts.update(dict(zip(*(column.to_pylist() for column in found.flatten()), strict=True)))
    return counts


def _lacking(key: int, states: dict[int, State], counts: RowCounts) -> list[str]:
    """Name the tables that do not have the rows which a content's state says that they have."""
    if key not in states:
        return [role for role, rows in counts.items() if role.endswith(STATES_SUFFIX) or not rows[key]]
    return [
        role for role, count in (states[key].row_counts or {}).items() if role in counts and counts[role][key] != count
    ]


def _damaged_videos(survey: Survey, root: Root) -> list[Failure]:
    rows = [
        row for f in survey.sound_fragments(VIDEOS) for row in from_table(read_videos(f)) if row.video_key is not None
    ]
    damaged = _names_in_copy(survey, root, {row.uri for row in rows})
    for name, record in root.tracks.items():
        fragments = {role: survey.sound_fragments(table) for role, table in record.names.items()}
        counts = {role: _count_rows(some) for role, some in fragments.items()}
        if root.format_version == 1:
            states = format_1_states(rows, counts["graphs"])
        else:
            states = dict(chain(*(read_states(f.to_table()).items() for f in fragments[name + STATES_SUFFIX])))
        for row in rows:
            key, is_primary = row.video_key or 0, name == PRIMARY.name
            if (is_primary or key in states) and (roles := _lacking(key, states, counts)):
                is_lost = is_primary and PRIMARY.frames_table in roles
                damaged.append(Failure(row.uri, f"damaged in {', '.join(roles)}", searchable=not is_lost))
    return sorted(damaged, key=lambda failure: failure.uri)


def _names_in_copy(survey: Survey, root: Root, readable: set[str]) -> list[Failure]:
    """Name the videos whose own rows are damaged, from the copy of their table."""
    with suppress(DamagedIndexError, OSError, ValueError, KeyError):
        if VIDEOS not in survey.datasets or survey.bad_fragments[VIDEOS]:
            copy = open_dataset(survey.folder, f"{COPIES}/{VIDEOS}", root.catalog[VIDEOS])
            uris = copy.to_table(columns=["uri"], filter="video_key IS NOT NULL")["uri"].to_pylist()
            return [Failure(uri, f"damaged in {VIDEOS}", searchable=True) for uri in uris if uri not in readable]
    return []


def _repair(folder: str, check_lease: Callable[[], None]) -> tuple[dict[str, VideoRow], list[str]]:
    """Publish one commit that holds all that is sound. Return its rows, and notes on what could not be kept."""
    found = (survey := Survey(folder, restore=True)).run()
    writer = Writer(folder, check_lease, repaired=survey.without_damage(found, check_lease))
    for name, tables in (*writer.tracks.items(), *writer.staged.items()):
        tables.keep_files(load_track(name, tables.settings).files() if tables.files else {})
    if found.format_version == 1:
        migrate(writer)
    for name, tables in writer.tracks.items():
        _complete(writer, load_track(name, tables.settings), tables)
    for tables in writer.staged.values():
        counts = _row_counts(tables)
        tables.discard({key for rows in counts.values() for key in rows if _lacking(key, tables.states, counts)})
    writer.commit(erase=True)
    writer.tidy(LocalExecutor().map)
    notes = []
    if survey.went_back:
        notes.append("the newest commits could not be read, so their work, and any removal among it, is undone")
    if any(survey.bad_fragments.get(name, name not in survey.datasets) for name in found.catalog):
        notes.append(
            "some videos' rows were lost, with their columns and removals. `reelseek reprocess` indexes those files "
            "again, so remove again any that you had removed"
        )
    return writer.catalog.rows, notes


def _row_counts(tables: TrackWriter) -> RowCounts:
    tables.flush()
    return {
        role: _count_rows(t.dataset.get_fragments() if t.dataset is not None else [])
        for role, t in tables.tables.items()
    }


def _complete(writer: Writer, track: Track, tables: TrackWriter) -> None:
    """Make each video whole from its stored frames, or else take it out of the track, for the next run to build."""
    catalog, counts, is_primary = writer.catalog, _row_counts(tables), track.name == PRIMARY.name
    rows = {r.video_key: r for r in chain(catalog.former.values(), catalog.rows.values()) if r.video_key is not None}
    catalog.doubt(stored := {key for some in counts.values() for key in some})
    lacking = {
        key: roles for key in rows if (is_primary or key in stored) and (roles := _lacking(key, tables.states, counts))
    }
    derivable = [key for key, roles in lacking.items() if track.frames_table and track.frames_table not in roles]
    derived = {role: table.name for role, table in tables.tables.items() if role != track.frames_table}
    tables.discard(derivable, derived)
    target = replace(tables.stored, record=replace(tables.stored.record, names=derived))
    (worker := BuildWorker([(track, target)], partial(read_stored, track, tables.stored))).load()
    built = worker.run([without_frames(entry_of(rows[key]), rows[key]) for key in derivable])
    for _, *made in built.rows:
        tables.add(*made)
    states = {state.video_key: state for _, (state,) in built.states if state.row_counts}
    tables.discard(lacking.keys() - states.keys())
    for put, some, lose in (
        (catalog.put, catalog.rows, partial(as_lost, reason=LOST)),
        (catalog.put_former, catalog.former, without_content),
    ):
        for row in [row for row in some.values() if is_primary and row.video_key in lacking]:
            state = states.get(row.video_key or 0)
            put(with_moments(row, state) if state else lose(row))
