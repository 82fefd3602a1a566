"""Stages that make a video's content without decoding: from ready-made features, or from its stored frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from reelseek.database.root import Settings
from reelseek.database.snapshot import Snapshot
from reelseek.decoding.messages import DecodeResult
from reelseek.errors import BadVideoError
from reelseek.execution.outcome import Outcome, finish_video
from reelseek.method.video import Recipe
from reelseek.sources.entries import Entry, read_error
from reelseek.sources.features import FeatureReader
from reelseek.sources.fingerprints import fingerprint_array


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
        return Outcome(entry, DecodeResult(failure=read_error(error), retry=True))
    decoded = DecodeResult(fingerprint=fingerprint_array(vectors), duration_s=len(vectors) / settings.fps)
    times_s = np.arange(len(vectors)) / settings.fps
    return finish_video(entry, decoded, times_s, vectors.astype(settings.precision), recipe)


def fold_again(snapshot: Snapshot, recipe: Recipe, videos: Sequence[tuple[Entry, int, float]]) -> Iterator[Outcome]:
    """Each video is given with its key and its duration."""
    by_key: Mapping[int, tuple[Entry, float]] = {key: (entry, duration_s) for entry, key, duration_s in videos}
    for key, times_s, vectors in snapshot.frames(list(by_key)):
        entry, duration_s = by_key[key]
        yield replace(finish_video(entry, DecodeResult(duration_s=duration_s), times_s, vectors, recipe), key=key)
