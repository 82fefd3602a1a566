"""Refuse an operating system on which Reelseek cannot run."""

import sys

from reelseek.errors import ReelseekError


def check_system() -> None:
    """Raise on native Windows, which lacks the pipes and signals that the decoders' processes need."""
    if sys.platform == "win32":
        raise ReelseekError("on Windows, Reelseek runs only through WSL; install it there")
