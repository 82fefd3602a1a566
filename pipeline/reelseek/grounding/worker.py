"""Run the grounding model through an executor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from reelseek.errors import ReelseekError
from reelseek.execution.executor import Executor
from reelseek.grounding.work import ModelSpec, Prediction, Unit, failures


def require_extra() -> None:
    if find_spec("accelerate") is None:
        raise ReelseekError("grounding needs an extra: pip install 'reelseek[grounding]'")


def run_grounding(executor: Executor, spec: ModelSpec, units: Sequence[Unit]) -> Iterator[Prediction]:
    """Yield one prediction per question, in any order. The model stays loaded until the executor is closed."""
    require_extra()
    return executor.stream(GroundingWorker(spec), units)


@dataclass
class GroundingWorker:
    spec: ModelSpec

    def load(self) -> None:
        from reelseek.grounding.model.grounder import Grounder
        from reelseek.grounding.model.loading import load_model

        self._grounder = Grounder(load_model(self.spec))

    def run(self, batch: Sequence[Unit]) -> Iterator[Prediction]:
        return self._grounder.run(batch)

    def give_up(self, item: Unit, reason: str) -> list[Prediction]:
        return failures(item.questions, ReelseekError(reason))

    def failed_paths(self, batch: Sequence[Unit], values: Sequence[Prediction]) -> set[str]:
        failed = {prediction.id for prediction in values if prediction.error_type}
        return {unit.path for unit in batch if unit.questions[0].id in failed}

    def close(self) -> None:
        self._grounder.close()
