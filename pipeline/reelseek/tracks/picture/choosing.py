"""Reconcile what a run asks for with the settings that the picture track has."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from reelseek.encoders.catalog import DEFAULT_MODEL, SHORT_NAMES, WIDTHS, canonical_name, find_model
from reelseek.errors import BadVideoError, ReelseekError
from reelseek.sources.entries import Entry
from reelseek.sources.features import FeatureReader, is_hdf5
from reelseek.tracks.picture.index_model import bind_model, with_bank
from reelseek.tracks.picture.settings import AnySettings
from reelseek.tracks.track import MAX_FPS, MIN_FPS, TrackOptions

WIDTH_SAMPLE = 25


def change_settings(stored: AnySettings, options: TrackOptions) -> AnySettings:
    """Return the settings that `reprocess` is to end with."""
    wanted = replace(stored, method=options.method or stored.method, fps=float(options.fps or stored.fps))
    is_same = (options.model or stored.model, wanted.fps) == (stored.model, stored.fps)
    if options.features_uri and not is_same:
        raise ReelseekError(
            f"the index holds ready-made features, such as {options.features_uri}, which cannot be encoded again; "
            "only --method can change, so index new features into another index"
        )
    if not options.features_uri and (options.model or not is_same):
        if options.model:  # even under its old name, it may have new weights
            wanted = replace(wanted, model=options.model, model_digest=None, width=None)
        wanted, _ = bind_model(wanted)
        if not wanted.has_frames_of(stored):
            return with_bank(replace(wanted, precision="float16"))
    return with_bank(wanted) if options.method else wanted


def admit_settings(
    stored: AnySettings, is_empty: bool, options: TrackOptions, features: list[Entry] | None
) -> AnySettings:
    """Return the settings for adding videos. Until the index has frames, its own are only defaults."""
    model, fps, method = options.model, options.fps, options.method
    if features is not None:
        model, fps = model or _stated_model(features), fps or _stated_fps(features)
    if is_empty:
        precision = "float32" if features is not None else "float16"
        if features is None:
            model = model or stored.model or DEFAULT_MODEL
        return type(stored)(model, None, float(fps or stored.fps), method or stored.method, None, precision)
    if fps and fps != stored.fps:
        raise _mismatch("fps", f"{stored.fps:g}", f"{fps:g}")
    if method and method != stored.method:
        raise _mismatch("method", stored.method.name, method.name)
    if features is not None and stored.precision == "float16":
        raise ReelseekError("this index was made from video and would round ready-made features; use another index")
    if features is None and not (model or stored.model):
        raise ReelseekError("this index holds features from no named model; to add video, name it with --model")
    if model and model != stored.model:
        both_short = model in SHORT_NAMES and stored.model in SHORT_NAMES
        if stored.model and (both_short or find_model(model).digest != stored.model_digest):
            raise _mismatch("model", stored.model, model)
        return bind_model(replace(stored, model=model))[0]
    return stored


def _mismatch(setting: str, stored: str, asked: str) -> ReelseekError:
    return ReelseekError(
        f"the index was built with {setting} {stored}, but this run has {setting} {asked}; "
        f"keep to the index's, or change it with `reelseek reprocess --{setting}`"
    )


def fit_features(settings: AnySettings, entries: list[Entry]) -> AnySettings:
    """Give a new index the width and precision of most of its features, so that one odd file cannot set them."""
    shapes: Counter[tuple[int, str]] = Counter()
    with FeatureReader() as reader:
        for entry in entries:
            with suppress(BadVideoError, OSError):
                vectors = reader.read(entry)
                shapes[vectors.shape[1], np.promote_types(vectors.dtype, np.float32).name] += 1
            if shapes.total() == WIDTH_SAMPLE:
                break
    for (width, precision), _ in shapes.most_common(1):
        if width != (expected := WIDTHS.get(settings.model or "", width)):
            raise ReelseekError(f"model {settings.model} gives vectors {expected} wide, but the features are {width}")
        return replace(settings, width=width, precision=precision)
    return settings


def _stated(entries: list[Entry], attribute: str) -> object:
    with FeatureReader() as reader:
        paths = {entry.path for entry in entries if is_hdf5(entry.path) and not entry.problem}
        values = {str(value): value for path in paths if (value := reader.attribute(path, attribute)) is not None}
    if len(values) > 1:
        raise ReelseekError(f"the feature files disagree on their '{attribute}': {', '.join(sorted(values))}")
    return next(iter(values.values()), None)


def _stated_model(entries: list[Entry]) -> str | None:
    """Read the features' model. Only a short name counts: a data file may not cause other downloads."""
    name = canonical_name(str(_stated(entries, "backbone")))
    return name if name in SHORT_NAMES else None


def _stated_fps(entries: list[Entry]) -> float | None:
    fps = _stated(entries, "fps")
    if fps is None or (isinstance(fps, int | float) and MIN_FPS <= fps <= MAX_FPS):
        return fps
    raise ReelseekError(f"the feature file's 'fps' attribute is {fps!r}; give the rate with --fps")
