"""Where the model runs: in the calling process, or on Ray."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from reelseek.errors import ReelseekError
from reelseek.execution.ray.session import LOCAL, check_address, ray_session
from reelseek.grounding.work import ModelSpec, Pool, Prediction, Unit

if TYPE_CHECKING:
    from reelseek.grounding.model.grounder import Grounder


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
            from reelseek.grounding.model.grounder import Grounder

            self._grounder = Grounder(self.spec)
        return self._grounder.run(units)

    def close(self) -> None:
        grounder, self._grounder = self._grounder, None
        if grounder:
            grounder.close()


@contextmanager
def open_pool(spec: ModelSpec, ray: str | None) -> Iterator[Pool]:
    if ray is None:
        with closing(LocalPool(spec)) as local:
            yield local
        return
    check_address(ray)
    require_extra()
    with ray_session(ray):
        from reelseek.grounding.cluster import GroundingPool

        with closing(GroundingPool(spec, elastic=ray != LOCAL)) as actors:
            yield actors
