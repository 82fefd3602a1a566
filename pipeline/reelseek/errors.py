"""What Reelseek raises when the cause is something the user can put right."""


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


class UnreachableError(ReelseekError, ConnectionError):
    """An object store does not answer."""


class BadVideoError(ReelseekError):
    """One video cannot be indexed as it is. The job records the reason and goes on."""


class QueryCutWarning(UserWarning):
    """A query was longer than the encoder's context, so its end was ignored."""
