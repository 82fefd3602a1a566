"""Search untrimmed video with a sentence. Start with `reelseek.Index`."""

TYPE_CHECKING = False  # nothing is imported here, not even `typing`: the command cannot handle Ctrl-C yet
if TYPE_CHECKING:
    from typing import Any

    from reelseek.api import Index
    from reelseek.errors import DamagedIndexError, IndexBusyError, QueryCutWarning, ReelseekError, UsageError
    from reelseek.export.results import Clip, Hit
    from reelseek.grounding.batch.job import ground
    from reelseek.grounding.scoring.evaluation import evaluate_grounding
    from reelseek.grounding.scoring.selection import select
    from reelseek.indexing.report import Report
    from reelseek.indexing.status import Status
    from reelseek.method.settings import Method

    GroundedHit = Hit

__all__ = [
    "Clip",
    "DamagedIndexError",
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
_GROUNDING = {
    "evaluate_grounding": "scoring.evaluation",
    "ground": "batch.job",
    "select": "scoring.selection",
}


def __getattr__(name: str) -> "Any":
    """Load the API on first use, so that `--help` and decoder processes start at once."""
    from importlib import import_module

    from reelseek.systems import check_system

    if name not in __all__:
        raise AttributeError(f"module 'reelseek' has no attribute '{name}'")
    if name.endswith(("Error", "Warning")):
        return getattr(import_module("reelseek.errors"), name)
    check_system()
    module = f"reelseek.grounding.{_GROUNDING[name]}" if name in _GROUNDING else "reelseek.api"
    return getattr(import_module(module), "Hit" if name == "GroundedHit" else name)
