"""What Reelseek raises when the cause is something the user can put right."""

from typing import Literal

# Why one video failed: its bytes are wrong, it has too many frames for the method, it could not be read, reading it
# made no progress, its worker ran out of memory or died, or its stored rows were lost.
FailureKind = Literal["content", "too_long", "read", "stall", "resources", "lost"]
RETRIED_KINDS = ("read", "stall", "resources", "lost")  # by the next run, even if the file has not changed


class ReelseekError(Exception):
    """A job could not run. The message names the cause."""


class UsageError(ReelseekError, ValueError):
    """An argument is outside what the call accepts."""


class IndexBusyError(ReelseekError):
    """Another process is writing to the index."""


class DamagedIndexError(ReelseekError):
    """A file of the index is missing or cannot be read."""

    def __init__(self, folder: str, cause: str) -> None:
        super().__init__(folder, cause)

    def __str__(self) -> str:
        return "the index at {} is damaged ({}); run `reelseek verify --repair`".format(*self.args)


class NewerIndexError(ReelseekError):
    """The index has something that only a later release knows. The argument names it."""

    def __str__(self) -> str:
        return f"the index has {self.args[0]}, which this release does not know; upgrade Reelseek"


class UnreachableError(ReelseekError, ConnectionError):
    """An object store does not answer."""


class BadVideoError(ReelseekError):
    """One video cannot be indexed as it is. The job records the reason and goes on."""

    kind: FailureKind = "content"


class TooLongError(BadVideoError):
    """A video has more frames than the method can take."""

    kind: FailureKind = "too_long"


class QueryCutWarning(UserWarning):
    """A query was longer than the encoder's context, so its end was ignored."""
