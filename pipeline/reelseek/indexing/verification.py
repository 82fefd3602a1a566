"""Check an index from its files up to its videos."""

from contextlib import suppress
from dataclasses import dataclass, field

from reelseek.database.lease import lease
from reelseek.database.root import COPIES, VIDEOS, Root
from reelseek.database.runs import Failure
from reelseek.database.salvage import Survey
from reelseek.database.states import STATES_SUFFIX, count_rows, lacking_tables, read_states
from reelseek.database.tables import open_dataset
from reelseek.database.videos import VideoRow, from_table, read_videos
from reelseek.database.writer import writing
from reelseek.errors import DamagedIndexError
from reelseek.indexing.migration import format_1_states
from reelseek.indexing.repair import repair_index
from reelseek.progress import Progress
from reelseek.tracks.registry import PRIMARY, load_track


@dataclass
class Verification:
    """Lists what `verify` found. After a repair, the lists say what was damaged before it."""

    sound: bool = True  # as the index is now
    files: list[Failure] = field(default_factory=list)
    videos: list[Failure] = field(default_factory=list)  # `searchable` says whether a repair keeps it so
    repaired: bool = False
    notes: list[str] = field(default_factory=list)


def verify(folder: str, repair: bool, progress: Progress) -> Verification:
    progress("Checking", 0, None)
    survey = Survey(folder, restore=False)
    root = survey.run()
    for name, record in root.tracks.items():
        load_track(name, record.settings)  # which refuses one that only a later release could judge
    files = [Failure(f"{folder}/{path}", flaw) for path, flaw in sorted(survey.flaws.items())]
    videos = _damaged_videos(survey, root)
    sound = not (files or videos)
    if sound or not repair:
        return Verification(sound, files, videos)
    progress("Repairing", 0, None)
    with writing(folder), lease(folder) as check_lease:
        searchable, notes = repair_index(folder, check_lease)
    videos = [Failure(video.uri, video.reason, video.uri in searchable) for video in videos]
    return Verification(True, files, videos, repaired=True, notes=notes)


def _damaged_videos(survey: Survey, root: Root) -> list[Failure]:
    readable = (row for fragment in survey.sound_fragments(VIDEOS) for row in from_table(read_videos(fragment)))
    rows = [row for row in readable if row.video_key is not None]
    damaged = _names_in_copy(survey, root, {row.uri for row in rows})
    for name in root.tracks:
        damaged += _damaged_in_track(survey, root, name, rows)
    return sorted(damaged, key=lambda failure: failure.uri)


def _damaged_in_track(survey: Survey, root: Root, name: str, rows: list[VideoRow]) -> list[Failure]:
    """Name the videos that lack some of a track's rows. Only the primary track must have every video."""
    fragments = {role: survey.sound_fragments(table) for role, table in root.tracks[name].names.items()}
    counts = {role: count_rows(some) for role, some in fragments.items()}
    states = format_1_states(rows, counts["graphs"]) if root.format_version == 1 else {}
    for fragment in fragments.get(name + STATES_SUFFIX, []):
        states |= read_states(fragment.to_table())
    is_primary, damaged = name == PRIMARY.name, []
    for row in rows:
        if (is_primary or row.key in states) and (roles := lacking_tables(row.key, states, counts)):
            is_lost = is_primary and PRIMARY.frames_table in roles
            damaged.append(Failure(row.uri, f"damaged in {', '.join(roles)}", searchable=not is_lost))
    return damaged


def _names_in_copy(survey: Survey, root: Root, readable: set[str]) -> list[Failure]:
    """Name the videos whose own rows are damaged, from the copy of their table."""
    with suppress(DamagedIndexError, OSError, ValueError):
        if VIDEOS in root.catalog and survey.has_lost_rows(VIDEOS):
            copy = open_dataset(survey.folder, f"{COPIES}/{VIDEOS}", root.catalog[VIDEOS])
            uris = copy.to_table(columns=["uri"], filter="video_key IS NOT NULL")["uri"].to_pylist()
            return [Failure(uri, f"damaged in {VIDEOS}", searchable=True) for uri in uris if uri not in readable]
    return []
