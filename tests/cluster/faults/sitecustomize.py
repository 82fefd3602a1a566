"""On the test clusters' path: makes decoders misbehave, mends the autoscaler, and guards the network."""

import os
import signal
import sys
import time
from pathlib import Path

if "TEST_GATES" in os.environ and "reelseek.decoding.worker" in sys.orig_argv:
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

if "TEST_HOSTS" in os.environ:

    def note_host(host, log=os.environ["TEST_HOSTS"]):
        with open(log, "a") as hosts:
            print(os.getpid(), host, file=hosts)

    def guard(event, arguments):
        """Note every host that Python code is about to use, and stop it unless that is this machine."""
        if event in ("socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg"):
            host = (arguments[1][0] or "0.0.0.0") if isinstance(arguments[1], tuple) else None
        else:
            host = arguments[0] if event in ("socket.getaddrinfo", "socket.gethostbyname") else None
        if host:
            note_host(host)
            if host not in ("127.0.0.1", "::1", "localhost"):
                raise PermissionError(f"the test allows no contact with {host}")

    note_host("localhost")  # to show that this process is guarded
    sys.addaudithook(guard)

if "TEST_AUTOSCALING" in os.environ and any(word.endswith("v2/monitor.py") for word in sys.orig_argv):
    from ray.autoscaler._private import providers

    providers._DEFAULT_CONFIGS["fake_multinode"] = lambda: os.environ["TEST_AUTOSCALING"]  # Ray's wheel lacks its own
