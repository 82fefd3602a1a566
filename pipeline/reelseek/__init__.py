"""Search untrimmed video with a sentence. Start with `reelseek.Index`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reelseek.errors import IndexBusyError, QueryCutWarning, ReelseekError, UsageError

if TYPE_CHECKING:
    from reelseek.api import Index
    from reelseek.grounding.evaluation import evaluate_grounding
    from reelseek.grounding.job import ground
    from reelseek.grounding.results import GroundedHit
    from reelseek.grounding.selection import select
    from reelseek.indexing.report import Report
    from reelseek.method.settings import Method
    from reelseek.retrieval.results import Clip, Hit
    from reelseek.store.status import Status

__all__ = [
    "Clip",
    "GroundedHit",
    "Hit",
    "Index",
    "IndexBusyError",
    "Method",
    "QueryCutWarning",
    "ReelseekError",
    "Report",
    "Status",
    "UsageError",
    "evaluate_grounding",
    "ground",
    "select",
]
_GROUNDING = {"GroundedHit": "results", "evaluate_grounding": "evaluation", "ground": "job", "select": "selection"}


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `--help` and decoder processes start at once."""
    if name in __all__:
        return getattr(
            import_module(f"reelseek.grounding.{_GROUNDING[name]}" if name in _GROUNDING else "reelseek.api"), name
        )
    raise AttributeError(f"module 'reelseek' has no attribute '{name}'")
