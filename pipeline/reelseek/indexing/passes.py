"""Plan which videos each track must be built for. The same passes are either run or estimated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from reelseek.database.catalog import Catalog
from reelseek.database.states import State
from reelseek.database.track_tables import StoredTrack, TrackWriter
from reelseek.database.videos import INDEXED, VideoRow
from reelseek.database.writer import Writer
from reelseek.errors import RETRIED_KINDS
from reelseek.execution.executor import Sampling
from reelseek.indexing.building import BuildWorker, Reader, read_stored, without_frames
from reelseek.indexing.inspection import add_fingerprints
from reelseek.indexing.rows import entry_of, has_stamp, is_features
from reelseek.progress import silent
from reelseek.sources.entries import Entry
from reelseek.sources.manifests import stat_all
from reelseek.tracks.track import PrimaryTrack, Track


@dataclass(eq=False)
class Target:
    """Pairs a track's settings with the tables that are to be filled."""

    track: Track
    tables: TrackWriter
    is_staged: bool = False
    frames_from: StoredTrack | None = None  # where its encoder's output is stored already

    @cached_property
    def _by_fingerprint(self) -> dict[str | None, State]:
        return {state.fingerprint: state for state in self.tables.states.values() if state.fingerprint}

    def state_of(self, content: "Content") -> State | None:
        """Find what was made of a content. A rebuild knows an edited file, which has no key yet, by its bytes."""
        state = self.tables.states.get(content.entry.key)
        if state is None and self.is_staged and not self.frames_from:
            return self._by_fingerprint.get(content.entry.fingerprint)
        return state

    def made(self, content: "Content") -> State | None:
        """Return the content's state, if its rows may stand. A damaged edit does not replace a whole video."""
        state = self.state_of(content)
        if state is None or state.row_counts is None or state.failure_kind in RETRIED_KINDS:
            return None
        is_damaged_edit = state.failure_kind and content.is_edited
        return None if is_damaged_edit and content.row.index_state == INDEXED else state


@dataclass(eq=False)
class Content:
    """Groups a stored video with its copies, so that it is built once."""

    entry: Entry  # a copy to read, with the key and fingerprint of what it holds now
    row: VideoRow  # that copy's
    rows: list[VideoRow]  # none for a former video
    is_edited: bool = False


@dataclass
class Pass:
    """Describes one job: videos that are read once, for all the targets."""

    targets: Sequence[Target]
    items: list[Any]  # entries; or with `read_stored` or no reader, videos that have no frames yet
    read: Reader = iter
    sampling: Sampling | None = None  # if the entries are to be decoded
    contents: dict[int, Content] = field(default_factory=dict)  # by the entry's key; none for new videos

    def worker(self, probe_path: str | None = None, is_trial: bool = False) -> BuildWorker:
        tracks = [(target.track, target.tables.stored) for target in self.targets]
        return BuildWorker(tracks, self.read, probe_path, is_trial)


def contents_from_frames(catalog: Catalog) -> list[Content]:
    """List every stored content, also those of former videos, in the order of the tables. No file is looked at."""
    contents: dict[int, Content] = {}
    for row in (row for row in catalog.rows.values() if row.video_key is not None):
        contents.setdefault(row.key, Content(entry_of(row), row, [])).rows.append(row)
    for row in (row for row in catalog.former.values() if row.video_key is not None):
        contents.setdefault(row.key, Content(entry_of(row), row, []))
    return [contents[key] for key in sorted(contents)]


def contents_from_files(writer: Writer, rows: list[VideoRow], listed: Mapping[str, Entry]) -> list[Content]:
    """Group stored rows by what their files hold now. An edited file is a content of its own, with a new key."""
    entries = {row.uri: listed.get(row.uri) or entry_of(row) for row in rows}
    list(stat_all(entry for uri, entry in entries.items() if uri not in listed))
    doubtful = {row.uri for row in rows if not entries[row.uri].problem and _may_differ(row, entries[row.uri])}
    add_fingerprints([entries[uri] for uri in doubtful if not entries[uri].fingerprint], silent)
    contents: dict[int, Content] = {}
    for row in sorted(rows, key=lambda row: bool(entries[row.uri].problem)):  # a readable copy comes first
        entry = entries[row.uri]
        if row.uri in doubtful and entry.fingerprint != row.fingerprint:
            entry = replace(entry, video_key=writer.new_key())
            contents[entry.key] = Content(entry, row, [row], is_edited=True)
        else:
            entry = replace(entry, video_key=row.key, fingerprint=row.fingerprint)
            contents.setdefault(row.key, Content(entry, row, [])).rows.append(row)
    return list(contents.values())


def _may_differ(row: VideoRow, entry: Entry) -> bool:
    """Tell whether the file may hold other content. After an edit that failed, the stamp is already the edit's."""
    return not has_stamp(row, entry) or (row.index_state == INDEXED and row.failure_reason is not None)


def decoding_pass(targets: Sequence[Target], entries: list[Entry], primary: PrimaryTrack) -> Pass:
    encoders = tuple(filter(None, (target.track.encoder() for target in targets)))
    return Pass(targets, entries, sampling=primary.sampling(encoders))


def passes_for(needs: Iterable[tuple[Content, Target]], primary: PrimaryTrack) -> Iterator[Pass]:
    """Group the contents by the targets that need them, so that each file is decoded once."""
    targets_of: dict[Content, list[Target]] = defaultdict(list)
    groups: dict[tuple[Target, ...], list[Content]] = defaultdict(list)
    for content, target in needs:
        if target.frames_from:
            groups[(target,)].append(content)
        elif not (content.entry.problem or is_features(content.row)):
            targets_of[content].append(target)
    for content, own in targets_of.items():
        groups[tuple(own)].append(content)
    for targets, contents in groups.items():
        track, stored = targets[0].track, targets[0].frames_from
        if stored is None and any(target.track.encoder() for target in targets):
            work = decoding_pass(targets, [content.entry for content in contents], primary)
        else:
            videos = [without_frames(content.entry, content.row) for content in contents]
            work = Pass(targets, videos, partial(read_stored, track, stored) if stored else iter)
        yield replace(work, contents={content.entry.key: content for content in contents})
