"""Read when a folder was made, which tells it from another that has taken its path."""

import ctypes
import os
import struct
import sys
from contextlib import suppress

# From statx(2). Python's own stat has the birth time only on macOS and the BSDs.
AT_FDCWD, STATX_BTIME, STATX_BYTES, BTIME_OFFSET = -100, 0x800, 256, 80

_statx = getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None


def birth_ns(path: str) -> int | None:
    """Return the birth time, or None if the path is missing or its file system keeps none."""
    if _statx is None:
        with suppress(OSError):
            return round(getattr(os.stat(path), "st_birthtime", 0) * 1e9) or None
        return None
    answer = ctypes.create_string_buffer(STATX_BYTES)
    if _statx(AT_FDCWD, os.fsencode(path), 0, STATX_BTIME, answer):
        return None
    (mask,), (seconds, nanoseconds) = struct.unpack_from("I", answer), struct.unpack_from("qI", answer, BTIME_OFFSET)
    return seconds * 10**9 + nanoseconds if mask & STATX_BTIME and 0 < seconds < 1 << 33 else None
