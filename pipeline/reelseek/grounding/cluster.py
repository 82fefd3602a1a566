"""The pool that runs the model in Ray actors, one per GPU, each of which loads it once."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

import ray
from ray.exceptions import RayError

from reelseek.errors import ReelseekError
from reelseek.execution.ray.actors import MAX_DEATHS, POLL_S, ActorPool, share_of_cores
from reelseek.execution.ray.visibility import check_unseen, unseen_files, worker_errors
from reelseek.grounding.work import ModelSpec, Prediction, Unit, failures

UNITS_PER_CALL = 8  # the next video is decoded meanwhile only within a call
WORTH_A_NODE = 32  # units waiting per actor


class _Grounder:
    def __init__(self, spec: ModelSpec, cores: int | None) -> None:
        self._spec, self._cores = spec, cores or share_of_cores()
        self._grounder: Any = None

    def ground(self, units: list[Unit]) -> tuple[list[Prediction], dict[str, str]]:
        if self._grounder is None:
            import torch

            from reelseek.grounding.model.grounder import Grounder

            torch.set_num_threads(self._cores)
            self._grounder = Grounder(self._spec)
        predictions = self._grounder.ground(units)
        failed = {prediction.id for prediction in predictions if prediction.error_type}
        return predictions, unseen_files({unit.path for unit in units if unit.questions[0].id in failed})


_GROUNDER: Any = ray.remote(_Grounder)


class GroundingPool:
    """A call's predictions arrive together or not at all, so a dead actor's are made again and none comes twice."""

    def __init__(self, spec: ModelSpec, elastic: bool) -> None:
        self._spec, self._fleet = spec, ActorPool(self._spawn, elastic, one_per_node=True)

    def _spawn(self, options: dict[str, Any], cores: int | None) -> tuple[Any, Any]:
        actor = _GROUNDER.options(**options).remote(self._spec, cores)
        return actor, actor.ground.remote([])

    def run(self, units: Sequence[Unit]) -> Iterator[Prediction]:
        fleet, waiting, deaths = self._fleet, deque(units), Counter[Unit]()
        while waiting or any(member.held for member in fleet.members):
            fleet.resize(len(waiting), len(waiting) > WORTH_A_NODE * len(fleet.members))
            for member in fleet.members:
                if waiting and member.call is None and not member.leaving:
                    # One that a worker has died over goes alone, so that it takes no others along.
                    share = 1 if deaths[waiting[0]] else -(-len(waiting) // (2 * len(fleet.members)))
                    member.held = dict.fromkeys(waiting.popleft() for _ in range(min(share, UNITS_PER_CALL)))
                    member.call = member.actor.ground.remote(list(member.held))
            for member in fleet.answered(POLL_S):
                held, member.held = member.held, {}
                try:
                    with worker_errors():
                        predictions, complaints = ray.get(member.call)
                except RayError as error:
                    fleet.on_death(member, error)
                    deaths.update(held.keys())
                    waiting.extendleft(unit for unit in held if deaths[unit] < MAX_DEATHS)
                    lost = (q for unit in held if deaths[unit] == MAX_DEATHS for q in unit.questions)
                    yield from failures(lost, ReelseekError(f"the worker that held it died {MAX_DEATHS} times"))
                else:
                    member.started, member.call = True, None
                    check_unseen(complaints)
                    yield from predictions

    def close(self) -> None:
        self._fleet.close()
