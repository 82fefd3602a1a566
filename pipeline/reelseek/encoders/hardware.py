"""Pick the device and the arithmetic from what the machine has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from reelseek.errors import UsageError

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # of matrix products
    onednn: bool = False  # weights can be packed ahead for oneDNN's kernels
    int8_limit: int | None = None  # the largest int8 weight; None keeps every product in floating point


def pick_hardware(on_cpu: bool = False) -> Hardware:
    """REELSEEK_DEVICE and REELSEEK_PRECISION overrule the choice. A named precision also turns int8 off."""
    device = torch.device("cpu") if on_cpu else _pick_device()
    cpu = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    onednn = bool(cpu.get("avx2")) and torch.backends.mkldnn.is_available()
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        dtype = torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    else:
        dtype = torch.bfloat16 if onednn and cpu.get("avx512_bf16") else torch.float32
    if precision := os.environ.get("REELSEEK_PRECISION"):
        if precision not in PRECISIONS:
            raise UsageError(f"REELSEEK_PRECISION must be one of {', '.join(PRECISIONS)}, not '{precision}'")
        return Hardware(device, PRECISIONS[precision], onednn and PRECISIONS[precision] in (dtype, torch.float32))
    # Without VNNI, pairs of products are summed in 16 bits, and full 8-bit weights would saturate the sum.
    limit = 127 if cpu.get("avx512_vnni") or cpu.get("avx_vnni") else 63
    return Hardware(device, dtype, onednn, limit if onednn else None)


def _pick_device() -> torch.device:
    if name := os.environ.get("REELSEEK_DEVICE"):
        try:
            return torch.zeros(1, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise UsageError(f"REELSEEK_DEVICE={name} cannot be used: {error}") from error
    return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")


@contextmanager
def one_thread_per_call() -> Iterator[None]:
    """Whole batches on single cores beat one batch on all of them, above all while decoders want the cores too."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
