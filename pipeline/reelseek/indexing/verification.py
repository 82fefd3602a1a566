"""Check an index from its files up to its videos, and repair it."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

import lance

from reelseek.database.content import FRAGMENT_FRAMES
from reelseek.database.generation import Generation
from reelseek.database.lease import lease
from reelseek.database.root import CONTENT_ROLES, COPIES, FORMER, Root, TableVersion
from reelseek.database.runs import Failure
from reelseek.database.salvage import Survey
from reelseek.database.snapshot import Snapshot
from reelseek.database.tables import open_dataset
from reelseek.database.videos import VideoRow
from reelseek.database.writer import Writer, writing
from reelseek.errors import DamagedIndexError
from reelseek.execution.local import LocalExecutor
from reelseek.indexing.rows import as_lost, entry_of, without_content
from reelseek.method.video import EmbeddedVideo
from reelseek.progress import Progress
from reelseek.storage.small_objects import has_object, write_object
from reelseek.tracks.picture.banks import bank_path
from reelseek.tracks.picture.building import fold_again
from reelseek.tracks.picture.index_model import encoded_bank
from reelseek.tracks.picture.tables import key_filter

LOST = "its stored frames were damaged; the next run encodes it again"


@dataclass
class Verification:
    """What `verify` found. After a repair, the lists say what was damaged before it."""

    sound: bool = True  # as the index is now
    files: list[Failure] = field(default_factory=list)
    videos: list[Failure] = field(default_factory=list)  # `searchable` says whether a repair keeps it so
    repaired: bool = False
    notes: list[str] = field(default_factory=list)


def verify(folder: str, repair: bool, progress: Progress) -> Verification:
    progress("Checking", 0, None)
    root = (survey := Survey(folder, restore=False)).run()
    files = [Failure(f"{folder}/{path}", flaw) for path, flaw in sorted(survey.flaws.items())]
    found = Verification(files=files, videos=_damaged_videos(survey, root))
    found.sound = not (found.files or found.videos)
    if repair and not found.sound:
        progress("Repairing", 0, None)
        with writing(folder), lease(folder) as check_lease:
            found.videos, found.notes = _repair(folder, found.videos, check_lease)
        found.sound = found.repaired = True
    return found


def _count_rows(dataset: lance.LanceDataset | None, bad_fragments: set[int]) -> Counter[int]:
    """Count each video's rows in the sound fragments."""
    counts = Counter[int]()
    for fragment in dataset.get_fragments() if dataset is not None else ():
        if fragment.fragment_id not in bad_fragments:
            found = fragment.to_table(columns=["video_key"])["video_key"].value_counts()
            counts.update(dict(zip(*(column.to_pylist() for column in found.flatten()), strict=True)))
    return counts


def _lacking(key: int, moment_count: int, counts: dict[str, Counter[int]]) -> list[str]:
    """Name the tables that lack some of a video's rows."""
    return [r for r, rows in counts.items() if (rows[key] != moment_count if r == "moments" else not rows[key])]


def _damaged_videos(survey: Survey, root: Root) -> list[Failure]:
    names = {role: table.name for role, table in root.tables.items()}
    counts = {
        role: _count_rows(
            survey.datasets.get(names.get(role, "")), survey.bad_fragments.get(names.get(role, ""), set())
        )
        for role in CONTENT_ROLES
    }
    damaged, videos = [], survey.datasets.get("videos")
    for fragment in videos.get_fragments() if videos is not None else ():
        if fragment.fragment_id in survey.bad_fragments["videos"]:
            continue
        for row in fragment.to_table(columns=["uri", "video_key", "moment_count"]).to_pylist():
            if row["video_key"] is not None and (roles := _lacking(row["video_key"], row["moment_count"], counts)):
                damaged.append(Failure(row["uri"], f"damaged in {', '.join(roles)}", "frames" not in roles))
    if "videos" in names and (videos is None or survey.bad_fragments["videos"]):
        damaged += _names_in_copy(survey, root.tables["videos"])
    return sorted(damaged, key=lambda failure: failure.uri)


def _names_in_copy(survey: Survey, table: TableVersion) -> list[Failure]:
    """Name the videos whose own rows are damaged, from the copy of their table."""
    with suppress(DamagedIndexError, OSError, ValueError):
        copy, bad = open_dataset(survey.folder, f"{COPIES}/{table.name}", table.version), survey.bad_fragments
        fragments = [f for f in copy.get_fragments() if table.name not in bad or f.fragment_id in bad[table.name]]
        rows = (row for fragment in fragments for row in fragment.to_table(columns=["uri", "video_key"]).to_pylist())
        return [Failure(row["uri"], "damaged in videos", True) for row in rows if row["video_key"] is not None]
    return []


def _repair(folder: str, damaged: list[Failure], check_lease: Callable[[], None]) -> tuple[list[Failure], list[str]]:
    """Publish one commit that holds all that is sound. Returns what became of the damaged videos, and notes."""
    found = (survey := Survey(folder, restore=True)).run()
    root = survey.without_damage(found, check_lease)
    writer, notes = Writer(folder, check_lease, repaired=root), []
    for settings in (part.settings for part in (root, root.staged) if part and "moments" in part.tables):
        if settings.bank and not has_object(path := bank_path(folder, settings.bank)):
            write_object(path, encoded_bank(settings))
    _complete(writer.live, Snapshot(folder, root))
    if root.staged:
        _complete(writer.stage(root.staged.settings), None)
    writer.commit(erase=True)
    writer.tidy(lambda: LocalExecutor().map)
    if survey.went_back:
        notes.append("the newest commits could not be read, so their work, and any removal among it, is undone")
    catalog = [table.name for role, table in found.tables.items() if role in ("videos", FORMER)]
    if any(survey.bad_fragments.get(name, name not in survey.datasets) for name in catalog):
        notes.append(
            "some videos' rows were lost, with their columns and removals. `reelseek reprocess` indexes those files "
            "again, so remove again any that you had removed"
        )
    rows = writer.live.rows
    return [replace(f, searchable=f.uri in rows and rows[f.uri].video_key is not None) for f in damaged], notes


def _complete(generation: Generation, snapshot: Snapshot | None) -> None:
    """Make each video whole from its frames in `snapshot`, or else take it out, along with vectors that have no row."""
    counts = {role: _count_rows(table.dataset, set()) for role, table in generation.content_tables.items()}
    every_row = chain(generation.former.values(), generation.rows.values())
    rows = {row.video_key: row for row in every_row if row.video_key is not None}
    lacking = {key: roles for key, row in rows.items() if (roles := _lacking(key, row.moment_count, counts))}
    foldable = [key for key, roles in lacking.items() if snapshot and "frames" not in roles]
    made = _fold(generation, snapshot, {key: rows[key] for key in foldable}) if snapshot and foldable else {}
    generation.adopt([], {key for some in counts.values() for key in some})
    for row in [row for row in generation.rows.values() if row.video_key in lacking]:
        if row.video_key in made:
            generation.put(replace(row, moment_count=made[row.video_key]))
        elif snapshot:
            generation.put(as_lost(row, LOST))
        else:
            generation.drop(row.uri)
    for row in [row for row in generation.former.values() if row.video_key in lacking]:
        generation.put_former(
            replace(row, moment_count=made[row.video_key]) if row.video_key in made else without_content(row)
        )


def _fold(generation: Generation, snapshot: Snapshot, rows: dict[int, VideoRow]) -> dict[int, int]:
    """Write these videos' graphs and moments again, and return how many moments each has."""
    target = generation.target
    target = replace(target, names={role: name for role, name in target.names.items() if role != "frames"})
    for table in (generation.tables[role] for role in target.names):
        if table.dataset is not None:
            table.change(lambda dataset: dataset.delete(key_filter(list(rows))))
    videos, counts = [(entry_of(row), key, row.duration_s or 0.0) for key, row in rows.items()], {}
    held, frames = dict[int, EmbeddedVideo](), 0
    for outcome in chain(fold_again(snapshot, generation.recipe(), videos), [None]):
        if outcome and isinstance(video := outcome.content, EmbeddedVideo) and outcome.key is not None:
            held[outcome.key], counts[outcome.key] = video, len(video.moments)
            frames += video.frame_count
        if held and (outcome is None or frames >= FRAGMENT_FRAMES):
            for role, fragment in target.write(held).items():
                generation.tables[role].append([fragment], target.schemas()[role])
            held, frames = {}, 0
    return counts
