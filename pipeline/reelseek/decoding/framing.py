"""Describe the shape of picture that an encoder takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Framing:
    """Holds a picture's size and how to reach it, under open_clip's names."""

    height: int = 224
    width: int = 224
    resize_mode: str = "shortest"
    interpolation: str = "bicubic"
    fill_color: int = 0
