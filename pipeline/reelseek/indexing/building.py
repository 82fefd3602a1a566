"""Build tracks' rows for a batch of videos, in any process. Only the writer's commit makes them count."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from reelseek.database.states import STATES_SUFFIX, State, states_table
from reelseek.database.tables import Fragment, write_fragment
from reelseek.database.track_tables import StoredTrack
from reelseek.database.videos import VideoRow
from reelseek.database.writer import writing
from reelseek.decoding.messages import DecodeResult
from reelseek.errors import BadVideoError, FailureKind
from reelseek.execution.executor import EncodedVideo
from reelseek.execution.visibility import check_index, unseen
from reelseek.sources.entries import Entry, read_error
from reelseek.sources.features import FeatureReader
from reelseek.sources.fingerprints import fingerprint_array
from reelseek.tracks.columns import to_table
from reelseek.tracks.registry import PRIMARY
from reelseek.tracks.track import Rows, Track, TrackInput

FRAGMENT_FRAMES = 40_000  # at 512 values each, a shard that upkeep has no need to merge
RETURNED_FRAMES = 8_000  # fewer than this go back to the writer, which joins them with others
NO_FRAMES = np.zeros(0)

Reader = Callable[[Sequence[Any]], Iterator[EncodedVideo]]  # gives the videos for a batch of a job's items


def failed_video(entry: Entry, kind: FailureKind, reason: str) -> EncodedVideo:
    return EncodedVideo(entry, DecodeResult(failure=reason, failure_kind=kind), NO_FRAMES, ())


def read_features(fps: float, entries: Sequence[Entry]) -> Iterator[EncodedVideo]:
    """Read ready-made features, which stand in for the primary track's encoder."""
    with FeatureReader() as reader:
        for entry in entries:
            try:
                vectors = reader.read(entry)
            except BadVideoError as error:
                yield failed_video(entry, error.kind, str(error))
            except OSError as error:
                yield failed_video(entry, "read", read_error(error))
            else:
                decoded = DecodeResult(fingerprint=fingerprint_array(vectors), duration_s=len(vectors) / fps)
                yield EncodedVideo(entry, decoded, np.arange(len(vectors)) / fps, (vectors,))


def read_stored(track: Track, stored: StoredTrack, videos: Sequence[EncodedVideo]) -> Iterator[EncodedVideo]:
    """Give videos the frames that the track has stored for them."""
    by_key = {video.entry.key: video for video in videos}
    for key, times_s, vectors in track.stored_frames(stored, list(by_key)):
        yield replace(by_key[key], times_s=times_s, vectors=(vectors,))


def without_frames(entry: Entry, row: VideoRow) -> EncodedVideo:
    """Describe a video that needs no decoding, from what the index knows of it."""
    decoded = DecodeResult(
        fingerprint=row.fingerprint,
        duration_s=row.duration_s or 0.0,
        width=row.width,
        height=row.height,
        recorded_at=row.recorded_at,
    )
    return EncodedVideo(entry, decoded, NO_FRAMES, ())


class BuiltVideo(NamedTuple):
    entry: Entry
    states: list[State]  # one for each of the worker's tracks


class TablePart(NamedTuple):
    """Holds some whole videos' rows for one table, or the fragment that the worker has written them to."""

    track: int  # its position among the worker's
    role: str
    schema: pa.Schema
    rows: pa.Table | Fragment


class _Result(NamedTuple):
    """Holds what one track made of one video."""

    state: State
    rows: Rows | None


@dataclass
class Built:
    """Holds a batch's results."""

    videos: list[BuiltVideo] = field(default_factory=list)
    parts: list[TablePart] = field(default_factory=list)
    complaints: dict[str, str] = field(default_factory=dict)  # about files that this worker could not open


@dataclass
class BuildWorker:
    """Runs every track's builder on each video of a batch, for an executor."""

    tracks: list[tuple[Track, StoredTrack]]  # each writes the tables that its record names
    read: Reader
    probe_path: str | None = None  # a file of this run's, by which a worker elsewhere tells that it sees the index
    is_trial: bool = False  # for an estimate, so it neither reads the tracks' files nor writes

    def load(self) -> None:
        if self.probe_path:
            check_index(self.tracks[0][1].folder, self.probe_path)
        self._builders = [track.builder({} if self.is_trial else stored.read_files()) for track, stored in self.tracks]
        encoding = [position for position, (track, _) in enumerate(self.tracks) if track.encoder()]
        self._encoders = {position: number for number, position in enumerate(encoding)}  # into a video's `vectors`

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `load` made, which each process makes for itself."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def run(self, batch: Sequence[Any]) -> Built:
        built, failed = Built(), []
        held: list[list[_Result]] = []  # by video, and then by track
        held_frames = 0
        for video in self.read(batch):
            results = [self._build(position, video) for position in range(len(self.tracks))]
            built.videos.append(BuiltVideo(video.entry, [result.state for result in results]))
            if video.decoded.failure:
                failed.append((video.entry, video.decoded))
            held.append(results)
            held_frames += len(video.times_s)
            if held_frames >= FRAGMENT_FRAMES:
                built.parts += self._parts(held, write=True)
                held, held_frames = [], 0
        built.parts += self._parts(held, write=held_frames >= RETURNED_FRAMES)
        built.complaints = unseen(failed)
        return built

    def give_up(self, item: Entry | EncodedVideo, reason: str) -> Built:
        entry = item if isinstance(item, Entry) else item.entry
        state = State(entry.key, failure_kind="resources", failure_reason=reason)
        return Built([BuiltVideo(entry, [state] * len(self.tracks))])

    def _build(self, position: int, video: EncodedVideo) -> _Result:
        track, _ = self.tracks[position]
        decoded, encoder = video.decoded, self._encoders.get(position)
        duration_s = decoded.duration_s
        if len(video.times_s):
            duration_s = max(duration_s, float(video.times_s[-1]) + 0.001)
        state = State(
            video_key=video.entry.key,
            fingerprint=decoded.fingerprint,
            input_stamp=track.input_stamp(video.entry.path),
            failure_kind=decoded.failure_kind,
            failure_reason=decoded.failure,
            duration_s=duration_s,
            width=decoded.width,
            height=decoded.height,
            recorded_at=decoded.recorded_at,
        )

        def failed(kind: FailureKind, reason: str) -> _Result:
            return _Result(replace(state, failure_kind=kind, failure_reason=reason), None)

        if not len(video.times_s) and (decoded.failure or encoder is not None):
            return failed(decoded.failure_kind or "content", decoded.failure or "no frame of it could be decoded")
        times_s, vectors = (NO_FRAMES, NO_FRAMES) if encoder is None else (video.times_s, video.vectors[encoder])
        try:
            rows = self._builders[position](TrackInput(video.entry.path, duration_s, times_s, vectors))
        except BadVideoError as error:
            return failed(error.kind, str(error))
        except MemoryError:
            return failed("resources", "not enough memory to index it")
        state.frame_count = len(times_s)
        state.row_counts = {role: len(columns[0]) for role, columns in rows.items()}
        return _Result(state, rows)

    def _parts(self, videos: list[list[_Result]], write: bool) -> Iterator[TablePart]:
        """Make one table or fragment for each role, so that no video is split."""
        for position, results in enumerate(zip(*videos, strict=True)):
            track, stored = self.tracks[position]
            for role, table in _to_tables(track, stored, results).items():
                rows = table
                if write and not self.is_trial:
                    with writing(stored.folder):
                        rows = write_fragment(stored.folder, stored.record.names[role], table)
                yield TablePart(position, role, table.schema, rows)


def _to_tables(track: Track, stored: StoredTrack, results: Sequence[_Result]) -> dict[str, pa.Table]:
    """Join one track's results into a table for each role that it is to write, and that has rows."""
    # The primary track's failures are kept with the file's row, since they leave no content that could have a state.
    states = [state for state, rows in results if rows or track.name != PRIMARY.name]
    tables = {track.name + STATES_SUFFIX: states_table(states)}
    if made := {state.video_key: rows for state, rows in results if rows}:
        for role, schema in track.schemas().items():
            if role in stored.record.names:
                tables[role] = to_table({key: rows[role] for key, rows in made.items()}, schema)
    return {role: table for role, table in tables.items() if len(table)}
