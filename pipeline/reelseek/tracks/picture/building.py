"""Stages that make a video's content without decoding: from ready-made features, or from its stored frames."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reelseek.arrays import Floats, Pixels
from reelseek.database.root import Settings
from reelseek.database.snapshot import Snapshot
from reelseek.decoding.framing import Framing
from reelseek.decoding.messages import DecodeResult
from reelseek.errors import BadVideoError
from reelseek.execution.executor import EncodedVideo, Sampling
from reelseek.execution.visibility import check_index, unseen
from reelseek.method.graph import most_frames, too_long
from reelseek.method.video import EmbeddedVideo, Recipe, embed_video
from reelseek.sources.entries import Entry, read_error
from reelseek.sources.features import FeatureReader
from reelseek.sources.fingerprints import fingerprint_array
from reelseek.tracks.picture.index_model import bind_model


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    decoded: DecodeResult
    content: EmbeddedVideo | None = None
    key: int | None = None  # of the stored frames that the content was made from


Outcomes = tuple[list[Outcome], dict[str, str]]


@dataclass
class StageWorker:
    stage: Callable[[Sequence[Any]], Iterator[Outcome]]
    folder: str
    probe_path: str

    def load(self) -> None:
        import reelseek.method.moments  # noqa: F401

        check_index(self.folder, self.probe_path)

    def run(self, batch: Sequence[Any]) -> Outcomes:
        outcomes = list(self.stage(batch))
        return outcomes, unseen((outcome.entry, outcome.decoded) for outcome in outcomes)

    def give_up(self, item: Any, reason: str) -> Outcomes:
        entry = item[0] if isinstance(item, tuple) else getattr(item, "entry", item)
        return [Outcome(entry, DecodeResult(failure=reason, failure_kind="resources"))], {}


class PictureEncoder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def framing(self) -> Framing:
        return bind_model(self._settings)[1].framing

    def load(self) -> "PictureEncoder":
        from reelseek.encoders.towers import ImageEncoder

        self._encoder = ImageEncoder(bind_model(self._settings)[1])
        self.batch_size, self.device = self._encoder.batch_size, str(self._encoder.hardware.device)
        return self

    def encode(self, pixels: Pixels) -> Floats:
        return self._encoder.encode(pixels).astype(self._settings.precision)


def sampling(settings: Settings) -> Sampling:
    return Sampling(settings.fps, (PictureEncoder(settings),), most_frames(settings.method), too_long(settings.method))


def finish_video(entry: Entry, decoded: DecodeResult, times_s: Floats, vectors: Floats, recipe: Recipe) -> Outcome:
    try:
        decoded = replace(decoded, duration_s=max(decoded.duration_s, float(times_s[-1]) + 0.001))
        return Outcome(entry, decoded, embed_video(times_s, vectors, decoded.duration_s, recipe))
    except BadVideoError as error:
        return Outcome(entry, replace(decoded, failure=str(error)))
    except MemoryError:
        return Outcome(entry, replace(decoded, failure="not enough memory for its graph", failure_kind="resources"))


def fold_videos(recipe: Recipe, videos: Sequence[EncodedVideo]) -> Iterator[Outcome]:
    for video in videos:
        if len(video.times_s):
            yield finish_video(video.entry, video.decoded, video.times_s, video.vectors[0], recipe)
        else:
            yield Outcome(video.entry, video.decoded)


def read_features(settings: Settings, recipe: Recipe, entries: Sequence[Entry]) -> Iterator[Outcome]:
    with FeatureReader() as reader:
        for entry in entries:
            yield _from_features(reader, settings, recipe, entry)


def _from_features(reader: FeatureReader, settings: Settings, recipe: Recipe, entry: Entry) -> Outcome:
    try:
        vectors = reader.read(entry)
        if vectors.shape[1] != settings.width:
            raise BadVideoError(f"its features are {vectors.shape[1]} wide, and the index's are {settings.width}")
    except BadVideoError as error:
        return Outcome(entry, DecodeResult(failure=str(error)))
    except OSError as error:
        return Outcome(entry, DecodeResult(failure=read_error(error), failure_kind="read"))
    decoded = DecodeResult(fingerprint=fingerprint_array(vectors), duration_s=len(vectors) / settings.fps)
    times_s = np.arange(len(vectors)) / settings.fps
    return finish_video(entry, decoded, times_s, vectors.astype(settings.precision), recipe)


def fold_again(snapshot: Snapshot, recipe: Recipe, videos: Sequence[tuple[Entry, int, float]]) -> Iterator[Outcome]:
    """Each video is given with its key and its duration."""
    by_key: Mapping[int, tuple[Entry, float]] = {key: (entry, duration_s) for entry, key, duration_s in videos}
    for key, times_s, vectors in snapshot.frames(list(by_key)):
        entry, duration_s = by_key[key]
        yield replace(finish_video(entry, DecodeResult(duration_s=duration_s), times_s, vectors, recipe), key=key)
