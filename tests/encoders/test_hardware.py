"""The choice of device and operators, and the process's thread counts."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from reelseek.encoders import hardware
from reelseek.encoders.catalog import find_model
from reelseek.encoders.hardware import CPU, Hardware, SlowerHardwareWarning, one_thread_per_call, pick_hardware
from reelseek.encoders.towers import ImageEncoder
from reelseek.errors import UsageError
from reelseek.parallel import in_new_thread, single_threaded_blas
from reference import cosines

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def undecided(monkeypatch):
    """Set aside what this process has found out about its hardware."""
    for name in ("REELSEEK_DEVICE", "REELSEEK_PRECISION"):
        monkeypatch.delenv(name, raising=False)
    for name in ("_usable_gpu", "_onednn_works"):
        monkeypatch.setattr(hardware, name, cache(getattr(hardware, name).__wrapped__))


def with_gpus(monkeypatch, working):
    def try_device(name):
        if name not in working:
            raise RuntimeError(f"{NO_KERNEL}\nCUDA kernel errors might be asynchronously reported")
        return torch.device(name)

    monkeypatch.setattr(hardware, "_try_device", try_device)
    for name, answer in {"is_available": True, "device_count": 2, "get_device_capability": (8, 9)}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


def test_a_gpu_without_kernels_gives_way_to_the_cpu_and_that_is_said_once(undecided, monkeypatch):
    with_gpus(monkeypatch, working=[])
    with pytest.warns(SlowerHardwareWarning, match=rf"\({NO_KERNEL}\), so the CPU is used$") as said:
        assert pick_hardware() == pick_hardware() == pick_hardware(on_cpu=True)
    assert len(said) == 1
    monkeypatch.setenv("REELSEEK_DEVICE", "cuda")
    with pytest.raises(UsageError, match=f"cuda cannot be used: {NO_KERNEL}$"):
        pick_hardware()


def test_an_old_gpu_gives_way_to_a_newer_one(undecided, monkeypatch):
    with_gpus(monkeypatch, working=["cuda:1"])
    assert pick_hardware() == Hardware(torch.device("cuda:1"), torch.bfloat16)


def test_the_grounder_is_loaded_in_16_bits_on_mps(undecided, monkeypatch, release):
    from reelseek.grounding.model import loading

    def refuse(*_, dtype, device_map, **__):
        raise ValueError(f"{dtype} on {device_map}")

    monkeypatch.setattr(hardware, "_pick_device", lambda: torch.device("mps"))
    monkeypatch.setattr(loading.Qwen3VLForConditionalGeneration, "from_pretrained", refuse)
    with pytest.raises(loading.ReelseekError, match="bfloat16 on mps"):
        loading.load_model(loading.ModelSpec.of(release))


@pytest.mark.skipif(not pick_hardware(on_cpu=True).onednn, reason="needs oneDNN")
@pytest.mark.parametrize("changed", [None, lambda x, *_: torch.zeros(len(x), 16)], ids=["gone", "wrong"])
@pytest.mark.parametrize(("library", "name"), [("mkldnn", "_linear_pointwise"), ("onednn", "qlinear_pointwise")])
def test_public_operators_stand_in_for_private_ones(undecided, monkeypatch, tiny_model, library, name, changed):
    monkeypatch.setattr(getattr(torch.ops, library), name, changed)
    with pytest.warns(SlowerHardwareWarning, match="slower ones are used"):
        cpu = pick_hardware(on_cpu=True)
    assert (cpu.onednn, cpu.int8_limit) == (library == "onednn", None)
    model, pictures = find_model(str(tiny_model)), np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), "u1")
    ours, exact = (ImageEncoder(model, how).encode(pictures) for how in (cpu, Hardware(CPU, torch.float32)))
    assert cosines(ours, exact).min() > 0.998


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@given(st.permutations([0, 0, 1, 1, 2, 2]))
@settings(max_examples=15)
def test_limits_that_overlap_in_any_order_leave_the_threads_as_they_were(order):
    threads, held = [ThreadPoolExecutor(1) for _ in range(3)], {}
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(3)
        stack.callback(in_new_thread, in_new_thread(threadpool_limits, 3, "blas").restore_original_limits)
        for caller in order:
            if limits := held.pop(caller, None):
                threads[caller].submit(limits.close).result()
            else:
                held[caller] = ExitStack()
                for limit in (single_threaded_blas(), one_thread_per_call()):
                    threads[caller].submit(held[caller].enter_context, limit).result()
            assert blas_threads() == {in_new_thread(torch.get_num_threads)} == {1 if held else 3}


def test_a_blas_that_is_loaded_later_is_limited_too():
    script = """
from threadpoolctl import threadpool_info
from reelseek.parallel import single_threaded_blas
counts = lambda: {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
import numpy
usual = counts()
with single_threaded_blas() as outer:
    import scipy.linalg
    with single_threaded_blas() as inner:
        assert counts() == {1} and inner == outer
assert counts() == usual
"""
    subprocess.run([sys.executable, "-c", script], check=True)
