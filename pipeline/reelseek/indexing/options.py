"""Reconcile what a run asks for with what the index already records."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from reelseek.database.root import Root, Settings
from reelseek.encoders.catalog import DEFAULT_MODEL, SHORT_NAMES, WIDTHS, canonical_name, find_model
from reelseek.errors import BadVideoError, ReelseekError, UsageError
from reelseek.method.settings import METHODS, Method
from reelseek.sources.entries import Entry, Listing
from reelseek.sources.features import FeatureReader, is_hdf5
from reelseek.tracks.picture.index_model import bind_model

MIN_FPS, MAX_FPS = 0.001, 120
WIDTH_SAMPLE = 25


@dataclass(frozen=True)
class Options:
    """None leaves a setting to the index, or to its default in a new one."""

    features: bool = False
    model: str | None = None
    fps: float | None = None
    method: Method | None = None
    exclude: Sequence[str] = ()
    retry_failed: bool = False

    def __post_init__(self) -> None:
        if self.fps is not None and not (isinstance(self.fps, int | float) and MIN_FPS <= self.fps <= MAX_FPS):
            raise UsageError(f"fps must be a number from {MIN_FPS} to {MAX_FPS}, not {self.fps!r}")


def choose_settings(root: Root | None, options: Options, listing: Listing) -> Settings:
    """Settings bind once the index has frames. Until then they are only the defaults for the next run."""
    model, fps, method = options.model, options.fps, options.method
    if options.features:
        model, fps = model or _stated_model(listing), fps or _stated_fps(listing)
    precision = "float32" if options.features else "float16"
    if root is None or "frames" not in root.tables:
        last = root.settings if root else Settings(None, None, 1.0, METHODS["default"], None, precision)
        if not options.features:
            model = model or last.model or DEFAULT_MODEL
        return Settings(model, None, float(fps or last.fps), method or last.method, None, precision)
    stored = root.settings
    if fps and fps != stored.fps:
        raise _mismatch("fps", f"{stored.fps:g}", f"{fps:g}")
    if method and method != stored.method:
        raise _mismatch("method", stored.method.name, method.name)
    if options.features and stored.precision == "float16":
        raise ReelseekError("this index was made from video and would round ready-made features; use another index")
    if not (options.features or model or stored.model):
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


def fit_features(settings: Settings, entries: list[Entry]) -> Settings:
    """A new index takes the width and precision of most of its features, so that one odd file cannot set them."""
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


def _stated(listing: Listing, attribute: str) -> object:
    with FeatureReader() as reader:
        paths = {entry.path for entry in listing.entries.values() if is_hdf5(entry.path) and not entry.problem}
        values = {str(value): value for path in paths if (value := reader.attribute(path, attribute)) is not None}
    if len(values) > 1:
        raise ReelseekError(f"the feature files disagree on their '{attribute}': {', '.join(sorted(values))}")
    return next(iter(values.values()), None)


def _stated_model(listing: Listing) -> str | None:
    """Only a short name counts: a data file may not send us to download anything else."""
    name = canonical_name(str(_stated(listing, "backbone")))
    return name if name in SHORT_NAMES else None


def _stated_fps(listing: Listing) -> float | None:
    fps = _stated(listing, "fps")
    if fps is None or (isinstance(fps, int | float) and MIN_FPS <= fps <= MAX_FPS):
        return fps
    raise ReelseekError(f"the feature file's 'fps' attribute is {fps!r}; give the rate with --fps")
