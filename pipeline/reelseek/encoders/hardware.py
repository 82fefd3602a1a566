"""Pick the device and the arithmetic from what the machine has."""

import os
import socket
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from reelseek.encoders.kernels import gives_right_products
from reelseek.errors import UsageError
from reelseek.parallel import in_new_thread

CPU = torch.device("cpu")
PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

# torch's own advice on a GPU that it has no kernels for fills a screen, and does not say what happens next.
warnings.filterwarnings("ignore", r"Found GPU\d|\s*.* with CUDA capability sm_", module="torch.cuda")


class SlowerHardwareWarning(UserWarning):
    """Warns that the machine's fastest arithmetic cannot be used, so a slower one is."""


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # of matrix products
    onednn: bool = False  # weights can be packed ahead for oneDNN's kernels
    int8_limit: int | None = None  # the largest int8 weight; None keeps every product in floating point


def pick_hardware(on_cpu: bool = False, mps_dtype: torch.dtype = torch.float32) -> Hardware:
    """Choose the fastest that works. REELSEEK_DEVICE and REELSEEK_PRECISION overrule; the latter turns int8 off."""
    device = CPU if on_cpu else _pick_device()
    cpu = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    onednn = bool(cpu.get("avx2")) and torch.backends.mkldnn.is_available() and _onednn_works(int8=False)
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        dtype = torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    elif device.type == "mps":
        dtype = mps_dtype
    else:
        dtype = torch.bfloat16 if onednn and cpu.get("avx512_bf16") else torch.float32
    if precision := os.environ.get("REELSEEK_PRECISION"):
        if precision not in PRECISIONS:
            raise UsageError(f"REELSEEK_PRECISION must be one of {', '.join(PRECISIONS)}, not '{precision}'")
        return Hardware(device, PRECISIONS[precision], onednn and PRECISIONS[precision] in (dtype, torch.float32))
    # Without VNNI, pairs of products are summed in 16 bits, and full 8-bit weights would saturate the sum.
    limit = 127 if cpu.get("avx512_vnni") or cpu.get("avx_vnni") else 63
    return Hardware(device, dtype, onednn, limit if onednn and _onednn_works(int8=True) else None)


@cache
def _onednn_works(int8: bool) -> bool:
    works = gives_right_products(Hardware(CPU, torch.float32, True, 63 if int8 else None))
    if not works:
        _warn(f"torch {torch.__version__} lacks the {'8-bit ' * int8}oneDNN operators, so slower ones are used")
    return works


def _pick_device() -> torch.device:
    if name := os.environ.get("REELSEEK_DEVICE"):
        try:
            return _try_device(name)
        except (RuntimeError, AssertionError) as error:
            raise UsageError(f"REELSEEK_DEVICE={name} cannot be used: {_first_line(error)}") from error
    if torch.cuda.is_available():
        return _usable_gpu()
    return torch.device("mps") if torch.backends.mps.is_available() else CPU


def _try_device(name: str) -> torch.device:
    """Run a kernel. CUDA counts as available, and gives memory, even on a GPU for which torch has none."""
    result = torch.ones(1, device=name) + 1
    result.cpu()
    return result.device


@cache
def _usable_gpu() -> torch.device:
    """Give the current GPU, or else another that works, or else the CPU."""
    causes = []
    for name in ["cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]:
        try:
            return _try_device(name)
        except (RuntimeError, AssertionError) as error:
            causes.append(_first_line(error))
    _warn(f"torch {torch.__version__} cannot use the GPU of {socket.gethostname()} ({causes[0]}), so the CPU is used")
    return CPU


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _warn(message: str) -> None:
    warnings.warn(message, SlowerHardwareWarning, stacklevel=2)


class _TorchThreads:
    """Keeps torch at one thread.

    torch has a count for each thread, and a default that a thread takes on its first use. Setting the former also sets
    the latter, so the default is read and written from a new thread, and the last caller puts it back.
    """

    def __init__(self) -> None:
        self._lock, self._callers, self._default = threading.Lock(), 0, 1

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        """Run each of torch's operations on one core, in this thread and in those that start meanwhile.

        Whole batches on single cores beat one batch on all of them, above all while decoders want the cores too.
        """
        with self._lock:
            if not self._callers:
                self._default = in_new_thread(torch.get_num_threads)
            self._callers += 1
            own = torch.get_num_threads()
            torch.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                torch.set_num_threads(own)
                if (default := 1 if self._callers else self._default) != own:
                    in_new_thread(torch.set_num_threads, default)


one_thread_per_call = _TorchThreads().single_threaded
