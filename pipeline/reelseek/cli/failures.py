"""Turn whatever ended a command into a message and an exit code."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from reelseek.cli.terminal import complain
from reelseek.errors import ReelseekError, UsageError
from reelseek.storage.clients import redact

DONE, COULD_NOT_RUN, WRONG_USAGE, SOME_FAILED, INTERRUPTED = 0, 1, 2, 3, 130

# In the words of Python, the C library and its loader, C++, Rust, Arrow, torch and OpenBLAS.
NO_MEMORY = re.compile(
    r"MemoryError|[Cc]an(not|'t) allocate memory|failed to map segment|cannot map zero-fill|bad_alloc"
    r"|memory allocation of \d+ bytes failed|can't start new thread|can't spawn worker thread|failed to spawn thread"
    r"|Failed to launch worker thread|pthread_create failed|Memory allocation still failed"
)


class OutOfMemoryError(ReelseekError):
    """Reports that the system refused memory or a thread. The message names the process's cap, if it has one."""

    def __init__(self, cause: str) -> None:
        cap = memory_cap()
        advice = f"raise the cap of {cap}" if cap else "free some, or raise this job's limits"
        super().__init__(f"out of memory ({' '.join(cause.split())[:200]}); {advice}")


def memory_cap() -> str | None:
    """Describe the limit past which this process's allocations fail, if it has one."""
    import resource

    for option, kind in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            return f"{limit >> 20:,} MiB that `ulimit {option}` sets"
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def lack_of_memory(error: BaseException) -> OutOfMemoryError | None:
    """Recognise a lack of memory, also behind the errors that libraries and Reelseek wrap it in."""
    for cause in _causes(error):
        if isinstance(cause, MemoryError):
            return OutOfMemoryError(str(cause) or "MemoryError")
        if not isinstance(cause, ReelseekError) and (words := NO_MEMORY.search(str(cause))):
            return OutOfMemoryError(words[0])
    return None


def is_expected(error: BaseException) -> bool:
    """Tell whether a message will do. Any other error is a fault of Reelseek's, and keeps its traceback."""
    known = isinstance(error, ReelseekError | OSError | KeyboardInterrupt)
    return known or type(error).__name__ == "PanicException" or lack_of_memory(error) is not None


def report(error: BaseException, argv: Sequence[str]) -> int:
    """Tell the error on standard error, and with `--json` on standard output too. Give the exit code."""
    if isinstance(error, KeyboardInterrupt):
        message, code = str(error) or "interrupted", INTERRUPTED
    elif isinstance(error, UsageError):
        message, code = str(error), WRONG_USAGE
    elif isinstance(error := lack_of_memory(error) or error, ReelseekError | OSError):
        message, code = str(error), COULD_NOT_RUN
    else:
        message, code = f"a library failed: {' '.join(str(error).split())}", COULD_NOT_RUN
    with suppress(BrokenPipeError):
        complain(f"reelseek: {redact(message)}")
        if "--json" in takewhile("--".__ne__, argv):  # the command line may not have been read yet, or be wrong
            print(json.dumps({"error": redact(message)}), flush=True)
    return code
