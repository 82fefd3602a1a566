"""A method is a set of values for the one implementation in this package."""

import json
import math
from dataclasses import asdict, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from reelseek.errors import UsageError

MAX_PREFIX = 100


@dataclass(frozen=True)
class Method:
    """The defaults are the paper's. docs/method.md says what each value does."""

    signal: Literal["velocity", "cosine", "novelty"] = "velocity"
    wavelet: str | None = "db4"
    equal_segments: int = 0
    threshold: float = 1.0
    floor: Literal["relative", "absolute"] = "relative"
    distance: int = 1
    distance_scale: int = 0
    nested: bool = False
    frame_level: bool = False
    max_frames: int | None = None
    window: int | None = None
    frame_k: int = 0
    segment_k: int = 0
    power: float = 1.0
    temporal: float = 1.0
    tau: float = 1.0
    cross: float = 1.0
    overlap: Literal["iou", "geometric"] = "iou"
    normalise: Literal["symmetric", "row"] = "symmetric"
    beta: float = 0.7
    node_norm: float = 0.0
    consensus: bool = True
    duration: float = 0.0
    moment_norm: float = 0.0
    top: int = 1
    discount: float = 0.0
    length_bonus: float = 0.0
    prefix: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            _check_type(field.name, getattr(self, field.name), field.type)
        rules = {
            "beta must be below 1": self.beta < 1,
            "discount and length_bonus must be at most 1": max(self.discount, self.length_bonus) <= 1,
            f"prefix must be at most {MAX_PREFIX} characters": len(self.prefix or "") <= MAX_PREFIX,
            "tau must be above 0": self.tau > 0,
            "top must be at least 1": self.top >= 1,
            "max_frames must be at least 2": self.max_frames is None or self.max_frames >= 2,
            "window must be at least 16": self.window is None or self.window >= 16,
            "window and max_frames cannot both be set": self.window is None or self.max_frames is None,
        }
        for rule, holds in rules.items():
            if not holds:
                raise UsageError(f"method: {rule}")

    @property
    def uses_bank(self) -> bool:
        return bool(self.discount or self.length_bonus)

    @property
    def name(self) -> str:
        return next((name for name, method in METHODS.items() if method == self), "custom")


def _check_type(name: str, value: object, kind: Any) -> None:
    if get_origin(kind) is Literal:
        valid, wanted = value in get_args(kind), " or ".join(get_args(kind))
    else:
        valid = isinstance(value, int | float if kind is float else kind) and isinstance(value, bool) == (kind is bool)
        wanted = getattr(kind, "__name__", str(kind))
    if not valid:
        raise UsageError(f"method: {name} must be {wanted}, not {value!r}")
    if isinstance(value, int | float) and not (math.isfinite(value) and value >= 0):
        raise UsageError(f"method: {name} must be 0 or more, not {value!r}")


_AUTHORS = Method(
    floor="absolute", nested=True, frame_level=True, overlap="geometric", normalise="row", cross=0.25, beta=0.5
)
_ACTIVITYNET = replace(
    _AUTHORS, threshold=0, distance=2, frame_k=4, power=2, cross=0.5, node_norm=1, duration=1, moment_norm=0.75, top=3
)

METHODS = {
    "default": replace(
        _ACTIVITYNET,
        window=768,
        threshold=1,
        power=6,
        segment_k=2,
        top=1,
        discount=0.7,
        length_bonus=0.001,
        prefix="a video of",
    ),
    "paper": Method(),
    "authors-activitynet": replace(_ACTIVITYNET, max_frames=768),
    "authors-charades": replace(
        _AUTHORS, frame_k=2, segment_k=2, temporal=0, tau=0.5, beta=0.3, node_norm=1, duration=2, moment_norm=1
    ),
    "authors-tvr": replace(
        _AUTHORS,
        wavelet="db8",
        threshold=2,
        distance_scale=1,
        frame_k=4,
        segment_k=4,
        node_norm=1.25,
        duration=0.5,
        moment_norm=1.5,
    ),
    "mean-pool": Method(wavelet=None, beta=0),
    "frame-max": Method(wavelet=None, beta=0, frame_level=True),
}


def load_method(choice: str | PathLike[str]) -> Method:
    """Look up a named method, or read a JSON file of values that override its `base`."""
    if choice in METHODS:
        return METHODS[str(choice)]
    if not Path(choice).is_file():
        raise UsageError(f"unknown method '{choice}': give a JSON file or one of {', '.join(METHODS)}")
    try:
        values = json.loads(Path(choice).read_bytes())
    except ValueError as error:
        raise UsageError(f"{choice} is not JSON: {error}") from error
    if not isinstance(values, dict):
        raise UsageError(f'{choice} must hold one JSON object, such as {{"base": "paper", "beta": 0.5}}')
    base = str(values.pop("base", "default"))
    if base not in METHODS:
        raise UsageError(f"{choice}: unknown base '{base}'; choose from {', '.join(METHODS)}")
    known = asdict(METHODS[base])
    if unknown := sorted(values.keys() - known.keys()):
        raise UsageError(f"{choice}: unknown setting {', '.join(unknown)}; the settings are {', '.join(known)}")
    method = Method(**known | values)

    import pywt

    if method.wavelet not in [None, *pywt.wavelist(kind="discrete")]:
        raise UsageError(f"{choice}: '{method.wavelet}' is not a discrete wavelet of PyWavelets, such as db4")
    return method
