"""Choose between this machine and Ray, once, for all the work of a command."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from reelseek.execution.executor import Executor
from reelseek.execution.local import LocalExecutor
from reelseek.execution.ray.executor import RayExecutor


@contextmanager
def open_executor(ray: str | None) -> Iterator[Executor]:
    """Give the executor for a `--ray` option. The address is checked at once, and Ray starts with the first work."""
    with ExitStack() as session, closing(LocalExecutor() if ray is None else RayExecutor(ray, session)) as executor:
        yield executor
