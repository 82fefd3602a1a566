"""Run a model worker in actors, one per GPU, each of which loads it once."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import ray
from ray.exceptions import RayError

from reelseek.execution.executor import POLL_S, ModelWorker
from reelseek.execution.ray.actors import ActorPool, Member, share_of_cores
from reelseek.execution.ray.retries import KEPT_DYING, RetryQueue, get_result
from reelseek.execution.visibility import check_unseen, unseen_files

ITEMS_PER_CALL = 8  # a worker can prepare its next item meanwhile only within a call
WORTH_A_NODE = 32  # items waiting per actor


class ModelActor:
    def __init__(self, worker: ModelWorker[Any, Any], cores: int | None) -> None:
        self._worker, self._cores = worker, cores or share_of_cores()

    def load(self) -> tuple[list[Any], dict[str, str]]:
        import torch

        torch.set_num_threads(self._cores)
        self._worker.load()
        return self.run([])

    def run(self, batch: list[Any]) -> tuple[list[Any], dict[str, str]]:
        """Return the batch's values, and a complaint for each of its files that this node cannot see."""
        values = list(self._worker.run(batch))
        return values, unseen_files(self._worker.failed_paths(batch, values))


_ACTOR: Any = ray.remote(ModelActor)


class ModelActors:
    """Keeps the actors between streams. A call's values arrive together or not at all, so none comes twice."""

    def __init__(self, worker: ModelWorker[Any, Any], elastic: bool) -> None:
        self.worker, self._pool = worker, ActorPool(self._spawn, elastic, one_per_node=True)

    def _spawn(self, options: dict[str, Any], cores: int | None) -> tuple[Any, Any]:
        actor = _ACTOR.options(**options).remote(self.worker, cores)
        return actor, actor.load.remote()

    def stream(self, items: Sequence[Any]) -> Iterator[Any]:
        pool, items = self._pool, list(items)
        for member in [member for member in pool.members if member.held]:  # from a stream that was abandoned
            pool.dismiss(member)
        queue = RetryQueue(waiting := deque(items))
        while waiting or any(member.held for member in pool.members):
            pool.resize(len(waiting), len(waiting) > WORTH_A_NODE * len(pool.members))
            for member in pool.members:
                if waiting and member.call is None and not member.leaving:
                    batch = queue.take(min(-(-len(waiting) // (2 * len(pool.members))), ITEMS_PER_CALL))
                    member.held, member.call = dict(enumerate(batch)), member.actor.run.remote(batch)
            for member in pool.answered(POLL_S):
                yield from self._receive(member, queue)

    def _receive(self, member: Member, queue: RetryQueue[Any]) -> list[Any]:
        try:
            values, complaints = get_result(member.call)
        except RayError as error:
            given_up = queue.on_death(self._pool.on_death(member, error))
            return [value for item in given_up for value in self.worker.give_up(item, KEPT_DYING)]
        member.started, member.call, member.held = True, None, {}
        check_unseen(complaints)
        return values

    def close(self) -> None:
        self._pool.close()
