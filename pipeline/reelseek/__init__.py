"""Search untrimmed video with a sentence. Start with `reelseek.Index`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reelseek.errors import IndexBusyError, QueryCutWarning, ReelseekError, UsageError

if TYPE_CHECKING:
    from reelseek.api import Index
    from reelseek.indexing.report import Report
    from reelseek.method.settings import Method
    from reelseek.retrieval.results import Hit
    from reelseek.store.status import Status

__all__ = [
    "Hit",
    "Index",
    "IndexBusyError",
    "Method",
    "QueryCutWarning",
    "ReelseekError",
    "Report",
    "Status",
    "UsageError",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `--help` and decoder processes start at once."""
    if name in __all__:
        return getattr(import_module("reelseek.api"), name)
    raise AttributeError(f"module 'reelseek' has no attribute '{name}'")
