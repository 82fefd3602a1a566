"""The pool that runs the model in the calling process."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from reelseek.errors import ReelseekError
from reelseek.grounding.work import ModelSpec, Prediction, Unit

if TYPE_CHECKING:
    from reelseek.grounding.grounder import Grounder


def require_extra() -> None:
    if find_spec("accelerate") is None:
        raise ReelseekError("grounding needs an extra: pip install 'reelseek[grounding]'")


class LocalPool:
    """Loads the model when there is first work for it, and keeps it until `close`."""

    def __init__(self, spec: ModelSpec) -> None:
        require_extra()
        self.spec = spec
        self._grounder: Grounder | None = None

    def run(self, units: Sequence[Unit]) -> Iterator[Prediction]:
        if not units:
            return iter(())
        if self._grounder is None:
            from reelseek.grounding.grounder import Grounder

            self._grounder = Grounder(self.spec)
        return self._grounder.run(units)

    def close(self) -> None:
        grounder, self._grounder = self._grounder, None
        if grounder:
            grounder.close()
