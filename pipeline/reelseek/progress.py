"""How long jobs say where they are."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None], None]
"""Called with a stage's name, the work done and the total (None while unknown), in the stage's own unit."""


def silent(stage: str, done: float, total: float | None) -> None:
    """The progress callback that shows nothing."""
