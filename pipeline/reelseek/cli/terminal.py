"""Print text for people. This imports no large library, so it works when those cannot be loaded."""

import re
import sys

from reelseek.sources.entries import printable


def inert(text: str, keep: str = "") -> str:
    """Escape control characters, which file names and queries may hold and a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda m: m[0] if m[0] in keep else repr(m[0])[1:-1], printable(text))


def complain(text: str) -> None:
    print(inert(text, keep="\n"), file=sys.stderr, flush=True)
