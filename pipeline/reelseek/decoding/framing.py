"""The shape of picture that an encoder takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Framing:
    """The names are open_clip's."""

    height: int = 224
    width: int = 224
    resize_mode: str = "shortest"
    interpolation: str = "bicubic"
    fill_color: int = 0
