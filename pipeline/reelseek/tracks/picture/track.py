"""Put the picture's settings, tables, work and search behind the track protocol."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, ClassVar, Literal, Self

import pyarrow as pa

from reelseek.arrays import Floats
from reelseek.database.states import STATES_SUFFIX
from reelseek.database.track_tables import StoredTrack
from reelseek.encoders.catalog import SHORT_NAMES
from reelseek.errors import BadVideoError
from reelseek.execution.executor import FrameEncoder, Sampling
from reelseek.method.graph import most_frames, too_long
from reelseek.method.video import Recipe, embed_video
from reelseek.sources.entries import Entry
from reelseek.tracks.picture.choosing import admit_settings, change_settings, fit_features
from reelseek.tracks.picture.encoder import PictureEncoder
from reelseek.tracks.picture.format_1 import Format1Reader
from reelseek.tracks.picture.index_model import bank_path, bind_model, encoded_bank, read_bank, with_bank
from reelseek.tracks.picture.reader import PictureReader
from reelseek.tracks.picture.searcher import PictureSearcher
from reelseek.tracks.picture.settings import Settings
from reelseek.tracks.picture.tables import picture_schemas, to_rows
from reelseek.tracks.track import PrimaryTrack, Rows, TrackInput, TrackOptions


@dataclass(frozen=True)
class PictureTrack(Settings, PrimaryTrack):
    name: ClassVar[str] = "picture"
    tables: ClassVar[tuple[str, ...]] = ("frames", "graphs", "moments")
    frames_table: ClassVar[str | None] = "frames"
    moments_table: ClassVar[str] = "moments"

    @classmethod
    def admit(cls, stored: Self | None, is_empty: bool, options: TrackOptions, features: list[Entry] | None) -> Self:
        return admit_settings(stored or cls(), is_empty, options, features)

    @classmethod
    def configure(cls, stored: Self | None, options: TrackOptions) -> Self:
        return change_settings(stored or cls(), options)

    def prepare(self, features: list[Entry] | None) -> Self:
        is_new, track = self.width is None, self  # the first frames stored fix the width, and the bank with it
        if features is not None and is_new:
            track = fit_features(track, features)
        if features is None or (is_new and track.model and track.model not in SHORT_NAMES):
            track, _ = bind_model(track)
        return with_bank(track) if is_new else track

    def reusable(self, old: Self) -> Literal["everything", "frames", "nothing"]:
        if not self.has_frames_of(old):
            return "nothing"
        return "everything" if (self.method, self.bank) == (old.method, old.bank) else "frames"

    def summary(self) -> dict[str, Any]:
        return {"model": self.model, "fps": self.fps, "method": self.method.name}

    def schemas(self) -> dict[str, pa.Schema]:
        assert self.width
        return picture_schemas(self.width, self.precision)

    def files(self) -> dict[str, Callable[[], bytes]]:
        return {bank_path(self.bank): partial(encoded_bank, self)} if self.bank else {}

    def sampling(self, encoders: tuple[FrameEncoder, ...]) -> Sampling:
        return Sampling(self.fps, encoders, most_frames(self.method), too_long(self.method))

    def encoder(self) -> FrameEncoder:
        return PictureEncoder(self)

    def builder(self, files: Mapping[str, bytes]) -> Callable[[TrackInput], Rows]:
        import_module("reelseek.method.moments")  # now, or an executor would time it as the first video's work
        recipe = Recipe(self.method, read_bank(files))

        def build(video: TrackInput) -> Rows:
            if video.vectors.shape[1] != self.width:
                raise BadVideoError(f"its features are {video.vectors.shape[1]} wide, and the index's are {self.width}")
            vectors = video.vectors.astype(self.precision, copy=False)
            return to_rows(embed_video(video.times_s, vectors, video.duration_s, recipe))

        return build

    def stored_frames(self, stored: StoredTrack, keys: Sequence[int]) -> Iterator[tuple[int, Floats, Floats]]:
        return PictureReader(self, stored).frames(keys)

    def searcher(self, stored: StoredTrack) -> PictureSearcher:
        is_format_1 = self.name + STATES_SUFFIX not in stored.record.names
        return PictureSearcher((Format1Reader if is_format_1 else PictureReader)(self, stored))
