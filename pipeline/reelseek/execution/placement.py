"""Choose between this machine and Ray, once, for every stage of a job."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, Self, TypeVar

from reelseek.database.generation import Generation
from reelseek.encoders.catalog import Model
from reelseek.execution.local import LocalRunner
from reelseek.execution.outcome import Outcome, Runner
from reelseek.execution.processes import StageRunner
from reelseek.execution.ray.session import LOCAL, check_address, ray_session
from reelseek.sources.entries import Entry

Result = TypeVar("Result")


class Pool(Protocol):
    @property
    def width(self) -> int:
        """How many parts can run at once."""

    def map(self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any) -> Iterator[Result]:
        """`function(part, *shared)` for each part, in order."""

    def close(self) -> None:
        """End the maps that other threads are waiting on."""


class InlinePool:
    width = 1

    def map(self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any) -> Iterator[Result]:
        return (function(part, *shared) for part in parts)

    def close(self) -> None:
        """No other thread uses it."""


class Placement:
    """Ray is started only when there is work for it."""

    def __init__(self, ray: str | None) -> None:
        if ray is not None:
            check_address(ray)
        self.name, self._address, self._stack = "local" if ray is None else f"ray {ray}", ray, ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _on_ray(self) -> bool:
        if self._address is not None:
            self._stack.enter_context(ray_session(self._address))
        return self._address is not None

    def encoding(self, entries: list[Entry], model: Model, generation: Generation, probe_path: str) -> Runner:
        """`witness` is a file of this run's in the index, by which workers tell that they can see it."""
        if self._on_ray():
            from reelseek.execution.ray.encoding import EncodingRunner

            return EncodingRunner(entries, generation, probe_path, elastic=self._address != LOCAL)
        settings = generation.settings
        assert settings
        return LocalRunner(entries, model, settings.fps, generation.recipe(), settings.precision)

    def stage(
        self, stage: Callable[[Sequence[Any]], Iterator[Outcome]], items: list[Any], into: Generation, probe_path: str
    ) -> Runner:
        if into.settings and into.settings.width and self._on_ray():  # with no width yet, no file could be read
            from reelseek.execution.ray.storing import TaskRunner

            return TaskRunner(stage, items, into, probe_path)
        return StageRunner(stage, items, into)

    def pool(self) -> Pool:
        if self._on_ray():
            from reelseek.execution.ray.mapping import RayPool

            return RayPool()
        return InlinePool()
