"""Define the callback through which long jobs report progress."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None], None]
"""Called with a stage's name, the work done and the total (None while unknown), in the stage's own unit."""


def silent(stage: str, done: float, total: float | None) -> None:
    """Show no progress."""
