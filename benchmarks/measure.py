"""What the benchmarks share: where things lie, and how a command is timed and a table printed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "shared" / "data"
WORK = Path(os.environ.get("REELSEEK_BENCHMARK_DIR", HERE / ".work"))
REELSEEK = [sys.executable, "-m", "reelseek"]


def timed(*command):
    """Wall seconds from process start to exit, and the JSON value on the last line of its output."""
    began = time.perf_counter()
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr[-2000:]}")
    return seconds, json.loads(result.stdout.splitlines()[-1])


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*"-" * len(cells))


def describe_machine():
    import torch

    from reelseek.encoders.hardware import pick_hardware
    from reelseek.runners.cores import usable_cores

    print(f"{torch.cpu.get_capabilities().get('cpu_name')}, {usable_cores()} cores, torch {torch.__version__}")
    print(pick_hardware())
