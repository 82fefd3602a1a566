"""Print text for people. This imports no large library, so it works when those cannot be loaded."""

import re
import sys


def inert(text: str, keep: str = "") -> str:
    """Escape control characters, which file names and queries may hold and a terminal would obey."""
    text = text.encode(errors="replace").decode()  # a file's name may hold bytes that are not UTF-8
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda m: m[0] if m[0] in keep else repr(m[0])[1:-1], text)


def complain(text: str) -> None:
    print(inert(text, keep="\n"), file=sys.stderr, flush=True)
