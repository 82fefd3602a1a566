"""Build tracks' rows for a batch of videos, in any process. Only the writer's commit makes them count."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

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
    by_key = {video.entry.video_key or 0: video for video in videos}
    for key, times_s, vectors in track.stored_frames(stored, list(by_key)):
        yield replace(by_key[key], times_s=times_s, vectors=(vectors,))


def without_frames(entry: Entry, row: VideoRow) -> EncodedVideo:
    """Describe a video that needs no decoding, from what the index knows of it."""
    measured = {"width": row.width, "height": row.height, "recorded_at": row.recorded_at}
    decoded = DecodeResult(fingerprint=row.fingerprint, duration_s=row.duration_s or 0.0, **measured)  # type: ignore[arg-type]
    return EncodedVideo(entry, decoded, NO_FRAMES, ())


@dataclass
class Built:
    """Holds a batch's results. Tracks are known by their position among the worker's."""

    states: list[tuple[Entry, list[State]]] = field(default_factory=list)
    rows: list[tuple[int, str, pa.Schema, pa.Table | Fragment]] = field(default_factory=list)  # with their role
    complaints: dict[str, str] = field(default_factory=dict)  # about files that this worker could not open


@dataclass
class BuildWorker:
    tracks: list[tuple[Track, StoredTrack]]  # each writes the tables that its record names
    read: Reader
    probe_path: str | None = None  # a file of this run's, by which a worker elsewhere tells that it sees the index
    is_trial: bool = False  # for an estimate, so it neither reads the tracks' files nor writes

    def load(self) -> None:
        if self.probe_path:
            check_index(self.tracks[0][1].folder, self.probe_path)
        self._builders = [track.builder({} if self.is_trial else stored.read_files()) for track, stored in self.tracks]
        encoding = [track.encoder() is not None for track, _ in self.tracks]
        self._encoders = [sum(encoding[:position]) if has else None for position, has in enumerate(encoding)]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `load` made, which each process makes for itself."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def run(self, batch: Sequence[Any]) -> Built:
        built, held, frames, failed = Built(), list[list[tuple[State, Rows | None]]](), 0, []
        for video in self.read(batch):
            held.append([self._build(position, video) for position in range(len(self.tracks))])
            built.states.append((video.entry, [state for state, _ in held[-1]]))
            failed += [(video.entry, video.decoded)] if video.decoded.failure else []
            if (frames := frames + len(video.times_s)) >= FRAGMENT_FRAMES:
                built.rows += self._tables(held, write=True)
                held, frames = [], 0
        built.rows += self._tables(held, write=frames >= RETURNED_FRAMES)
        built.complaints = unseen(failed)
        return built

    def give_up(self, item: Entry | EncodedVideo, reason: str) -> Built:
        entry = item if isinstance(item, Entry) else item.entry
        state = State(entry.video_key or 0, failure_kind="resources", failure_reason=reason)
        return Built([(entry, [state] * len(self.tracks))])

    def _build(self, position: int, video: EncodedVideo) -> tuple[State, Rows | None]:
        (track, _), decoded, encoder = self.tracks[position], video.decoded, self._encoders[position]
        duration_s = max(decoded.duration_s, float(video.times_s[-1]) + 0.001 if len(video.times_s) else 0.0)
        state = State(video.entry.video_key or 0, decoded.fingerprint, track.input_stamp(video.entry.path))
        state.failure_kind, state.failure_reason, state.duration_s = decoded.failure_kind, decoded.failure, duration_s
        state.width, state.height, state.recorded_at = decoded.width, decoded.height, decoded.recorded_at
        if not len(video.times_s) and (decoded.failure or encoder is not None):
            state.failure_kind = decoded.failure_kind or "content"
            state.failure_reason = decoded.failure or "no frame of it could be decoded"
            return state, None
        times_s, vectors = (NO_FRAMES, NO_FRAMES) if encoder is None else (video.times_s, video.vectors[encoder])
        try:
            rows = self._builders[position](TrackInput(video.entry.path, duration_s, times_s, vectors))
        except BadVideoError as error:
            state.failure_kind, state.failure_reason = error.kind, str(error)
        except MemoryError:
            state.failure_kind, state.failure_reason = "resources", "not enough memory to index it"
        else:
            state.frame_count, state.row_counts = len(times_s), {role: len(cols[0]) for role, cols in rows.items()}
            return state, rows
        return state, None

    def _tables(
        self, videos: list[list[tuple[State, Rows | None]]], write: bool
    ) -> Iterator[tuple[int, str, pa.Schema, pa.Table | Fragment]]:
        """Make one table or fragment for each role, so that no video is split."""
        for position, results in enumerate(zip(*videos, strict=True)):
            (track, stored), made = self.tracks[position], {state.video_key: rows for state, rows in results if rows}
            # The primary track's failures are kept with the file's row, since they leave no content to hang them on.
            states = [state for state, rows in results if rows or track.name != PRIMARY.name]
            tables = {track.name + STATES_SUFFIX: states_table(states)} if states else {}
            for role, schema in track.schemas().items() if made else ():
                if role in stored.record.names:
                    tables[role] = to_table({key: rows[role] for key, rows in made.items()}, schema)
            for role, table in tables.items():
                if len(table) and write and not self.is_trial:
                    with writing(stored.folder):
                        fragment = write_fragment(stored.folder, stored.record.names[role], table)
                    yield position, role, table.schema, fragment
                elif len(table):
                    yield position, role, table.schema, table
