"""Define and check a method: a set of values for the one implementation in this package."""

import json
import math
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from reelseek.errors import UsageError
from reelseek.method.presets import PRESETS

MAX_PREFIX = 100


@dataclass(frozen=True)
class Method:
    """Holds the values that define a method. The defaults are the paper's; docs/method.md says what each does."""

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
            if isinstance(value := getattr(self, field.name), float):  # msgspec refuses NumPy's subclass of float
                object.__setattr__(self, field.name, value := float(value))
            _check_value(field.name, value, field.type)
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


def _check_value(name: str, value: object, kind: Any) -> None:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        wanted = " or ".join(get_args(kind)) if get_origin(kind) is Literal else getattr(kind, "__name__", kind)
        raise UsageError(f"method: {name} must be {wanted}, not {value!r}") from None
    if isinstance(value, int | float) and not (math.isfinite(value) and value >= 0):
        raise UsageError(f"method: {name} must be 0 or more, not {value!r}")


METHODS = {name: Method(**values) for name, values in PRESETS.items()}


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
