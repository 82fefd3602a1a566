"""A private Ray contacts nobody. An audit hook sees and stops what Python code tries; strace sees compiled code's."""

import json
import os
import re
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import reelseek
from probes import COMMAND, assert_same, wait_for

LOOPBACK = {"127.0.0.1", "::1", "localhost"}
STAND_IN = "127.0.0.2"  # on this machine too, but not allowed
STRACE = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,bind", "-e", "signal=none", "-o"]
needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")


def watch(command, folder):
    """Run a command. Give its output, its Python processes, and every host that it or a descendant tried to use."""
    log, trace, home = folder / "hosts", folder / "trace", folder / "home"
    home.mkdir()
    path = os.pathsep.join([str(Path(__file__).with_name("faults")), *sys.path])
    # A proxy would hide the host that is asked for.
    environment = {name: value for name, value in os.environ.items() if not re.match(r"RAY_|(?i:.*_proxy$)", name)}
    environment |= {"TEST_HOSTS": str(log), "PYTHONPATH": path, "HOME": str(home)}
    trace.touch()
    tracing = [*STRACE, trace] if shutil.which("strace") else []
    output = subprocess.check_output([*tracing, *command], env=environment, timeout=300)
    pids, hosts = zip(*(line.split() for line in log.read_text().splitlines()), strict=True)
    traced = re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', trace.read_text())
    return output, set(map(int, pids)), {*hosts, *traced}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_private_ray_stays_on_loopback_and_leaves_nothing(footage, clean, tiny_model, tmp_path):
    index = reelseek.Index(tmp_path / "index")
    command = [*COMMAND, "index", footage, "--index", index.path, "--model", tiny_model, "--ray", "local", "--json"]
    output, pids, hosts = watch(command, tmp_path)
    assert json.loads(output)["indexed"] == 12
    assert len(pids) > 4 and hosts <= LOOPBACK
    assert not (tmp_path / "home/.ray").exists()
    wait_for(lambda: all(map(has_ended, pids)))
    assert_same(index, clean)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
@pytest.mark.parametrize("hooked", [True, pytest.param(False, marks=needs_strace)])
def test_one_brief_attempt_by_a_descendant_is_seen(tmp_path, hooked):
    """Python's `-S` leaves the hook out, as compiled code would."""
    with socket.create_server((STAND_IN, 0)) as listener:
        child = [sys.executable, *["-S"] * (not hooked), "-c"]
        child.append(f"import socket; socket.socket().connect({listener.getsockname()})")
        *_, hosts = watch([sys.executable, "-c", f"import subprocess; subprocess.run({child})"], tmp_path)
        assert hosts - LOOPBACK == {STAND_IN}
        assert bool(select.select([listener], [], [], 0)[0]) != hooked
