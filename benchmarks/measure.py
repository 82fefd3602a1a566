"""Time commands, print rows and name the machine, for every benchmark."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "shared" / "data"
WORK = Path(os.environ.get("REELSEEK_BENCHMARK_DIR", HERE / ".work"))
REELSEEK = [sys.executable, "-m", "reelseek"]


def timed(*command):
    """Return the seconds from process start to exit, and the JSON value on the last line of its output."""
    began = time.perf_counter()
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr[-2000:]}")
    return seconds, json.loads(result.stdout.splitlines()[-1])


def line(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def row(*cells):
    print(line(*cells), flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*"-" * len(cells))


def clocked(call, *arguments, **options):
    began = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - began, result


def median_s(call, repeats=3):
    return statistics.median(clocked(call)[0] for _ in range(repeats))


def shown(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.5 else f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def usage():
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())  # getrusage would give the parent's
    return {"cpu_s": time.process_time(), "megabytes": int(peak[1]) / 1024}


def has_bf16():
    import torch

    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def gpu_name():
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def machine():
    import torch

    from reelseek.parallel import usable_cores

    cores = f"{usable_cores()} cores of {torch.cpu.get_capabilities().get('cpu_name')}"
    if gpu := gpu_name():
        return f"{cores} and {gpu}"
    return f"{cores} {'with' if has_bf16() else 'without'} bf16"


def machine_and_torch():
    import torch

    return f"{machine()}, torch {torch.__version__}"


def run_parts(about, *parts):
    """Run the functions that the command line names, or all of them."""
    names = {part.__name__.removeprefix("time_"): part for part in parts}
    if not set(sys.argv[1:]) <= names.keys():
        sys.exit(f"{about}\nIts parts: {', '.join(names)}")
    for name in sys.argv[1:] or names:
        names[name]()
