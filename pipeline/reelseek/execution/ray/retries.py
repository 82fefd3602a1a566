"""Tell a worker's error, which ends the job, from its death, after which its items are tried again."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable
from typing import Any, Generic, TypeVar

import ray
from ray.exceptions import RayTaskError

from reelseek.errors import ReelseekError
from reelseek.storage.clients import redact

MAX_DEATHS = 4  # of the workers that held one item
ALONE_FROM = 2  # deaths, after which an item goes alone so that it takes no others along
KEPT_DYING = f"the worker that held it died {MAX_DEATHS} times"

Item = TypeVar("Item")


def get_result(call: Any) -> Any:
    """Return a call's value. Raise ReelseekError if the worker raised anything, and RayError only if it died."""
    try:
        return ray.get(call)
    except RayTaskError as error:
        if isinstance(error.cause, ReelseekError):
            raise error.cause from None
        if isinstance(error.cause, ImportError) or "failed to import" in str(error):  # Ray has no type for the latter
            raise ReelseekError("a worker cannot import Reelseek; install the same release on every node") from error
        raise ReelseekError(f"a worker failed: {redact(str(error))}") from None


class RetryQueue(Generic[Item]):
    """Hands out the waiting items, and takes back those of a worker that has died.

    Deaths are counted by `key`. With the default, the caller must keep the items alive.
    """

    def __init__(self, waiting: deque[Item], key: Callable[[Item], Hashable] = id) -> None:
        self.waiting, self._key = waiting, key
        self._deaths: Counter[Hashable] = Counter()

    def take(self, count: int, held: Collection[Item] = ()) -> list[Item]:
        """Take up to `count` items for a worker that already has `held`."""
        taken: list[Item] = []
        if any(map(self._goes_alone, held)):
            return taken
        while self.waiting and len(taken) < count:
            if self._goes_alone(self.waiting[0]):
                return taken if taken or held else [self.waiting.popleft()]
            taken.append(self.waiting.popleft())
        return taken

    def on_death(self, held: list[Item]) -> list[Item]:
        """Put a dead worker's items back in front, and return those that have been tried often enough."""
        self._deaths.update(set(map(self._key, held)))
        self.waiting.extendleft(item for item in reversed(held) if self._deaths[self._key(item)] < MAX_DEATHS)
        return [item for item in held if self._deaths[self._key(item)] >= MAX_DEATHS]

    def _goes_alone(self, item: Item) -> bool:
        return self._deaths.get(self._key(item), 0) >= ALONE_FROM
