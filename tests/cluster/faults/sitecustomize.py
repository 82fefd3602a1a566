"""On the test cluster's path: makes decoder processes misbehave at files with certain names."""

import os
import signal
import sys
import time
from pathlib import Path

if "reelseek.media.worker" in sys.orig_argv:
    import av

    def open_or_misbehave(file, *arguments, opening=av.open, **options):
        name, gates = os.path.basename(getattr(file, "name", file)), Path(os.environ["TEST_GATES"])
        if name.startswith(("crash", "murder", "gate", "slow")):
            with (gates / f"{name}.visitors").open("a") as visitors:
                print(os.getppid(), file=visitors)
        if name.startswith("crash"):
            os.kill(os.getpid(), signal.SIGSEGV)
        if name.startswith("murder"):
            os.kill(os.getppid(), signal.SIGKILL)
        if name.startswith("slow"):
            time.sleep(1)
        while name.startswith("gate") and not (gates / "open").exists():
            time.sleep(0.02)
        return opening(file, *arguments, **options)

    av.open = open_or_misbehave
