"""Apply a function to the parts of a job, as Ray tasks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError

from reelseek.errors import ReelseekError
from reelseek.runners.ray.fleet import MAX_DEATHS, cluster_cpus
from reelseek.runners.ray.sight import worker_errors

Result = TypeVar("Result")


@ray.remote(max_retries=MAX_DEATHS - 1)
def _apply(function: Callable[..., Result], part: Any, *shared: Any) -> Result:
    return function(part, *shared)


class RayPool:
    @property
    def width(self) -> int:
        return max(cluster_cpus(), 1)

    def map(self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any) -> Iterator[Result]:
        references, running, limit = [ray.put(value) for value in shared], deque[Any](), 2 * self.width
        try:
            for part in parts:
                running.append(_apply.remote(function, part, *references))
                if len(running) >= limit:
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())
        finally:
            for task in running:
                ray.cancel(task)

    @staticmethod
    def _result(task: Any) -> Any:
        try:
            with worker_errors():
                return ray.get(task)
        except RayError as error:
            raise ReelseekError(f"a worker died {MAX_DEATHS} times over one task: {error}") from error
