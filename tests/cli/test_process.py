"""Interrupts, memory caps and crashes end the program in one line."""

import json
import signal
import subprocess
import sys

import pytest

from probes import COMMAND

CAPPED = ["sh", "-c", 'ulimit -v "$0"; exec "$@"']
AMPLE_KB = 1 << 30
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory cap")

INTERRUPT_AT_IMPORT = """
import os, sys
from reelseek.cli.main import run
def hook(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        os.kill(os.getpid(), {number})
sys.addaudithook(hook)
run()
"""
COMMAND_DOES = """
import os, signal, sys, threading, time
from reelseek.cli import main, process
def command():
{body}
process.load_command = lambda argv: command
main.run()
"""


def program(script, *arguments):
    return [sys.executable, "-c", script, *arguments]


def doing(*lines):
    return program(COMMAND_DOES.format(body="\n".join(f"    {line}" for line in lines)), "status")


def one_line(command, code):
    result = subprocess.run([*map(str, command), "--json"], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (code, 1), result.stderr
    assert result.stderr == f"reelseek: {json.loads(result.stdout)['error']}\n"
    return result.stderr


def test_nothing_is_loaded_before_interrupts_are_handled():
    script = (
        "import sys; before = set(sys.modules); import reelseek.cli.main; print(*sorted(set(sys.modules) - before))"
    )
    assert subprocess.check_output(program(script), text=True) == "reelseek reelseek.cli reelseek.cli.main\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["reelseek.cli.process", "reelseek.cli.arguments", "numpy._core", "pyarrow.lib"])
def test_an_interrupt_during_start_up(module, number):
    script = INTERRUPT_AT_IMPORT.format(module=module, number=int(number))
    assert one_line(program(script, "status"), 130) == "reelseek: interrupted\n"


@pytest.mark.parametrize(
    "lines",
    [
        [
            "class Wrapping:",
            "    __set_name__ = lambda *_: signal.raise_signal(2)",
            "class Made:",
            "    x = Wrapping()",
        ],
        ["class Swallowing:", "    __del__ = lambda _: signal.raise_signal(2)", "Swallowing()", "time.sleep(100)"],
    ],
    ids=["wrapped", "swallowed"],
)
def test_an_interrupt_that_python_would_disguise(lines):
    assert one_line(doing(*lines), 130) == "reelseek: interrupted\n"


@pytest.mark.parametrize("call", [1, 2, 3])
def test_an_interrupt_in_python_code_that_a_compiled_module_calls_as_it_loads(call):
    command = doing(
        "import _imp, itertools",
        "calls = itertools.count(1)",
        "def profile(frame, event, _):",
        "    caller = frame.f_back.f_locals if event == 'call' else {}",
        "    if caller.get('f') in (_imp.create_dynamic, _imp.exec_dynamic) and 'torch._C' in repr(caller['args']):",
        f"        if next(calls) == {call}:",
        "            signal.raise_signal(2)",
        "sys.setprofile(profile)",
        "import torch",
    )
    assert one_line(command, 130) == "reelseek: interrupted\n"


@on_linux
@pytest.mark.parametrize("cap_kb", [100_000, 250_000, 700_000, 1_000_000])
def test_a_memory_cap_is_named(cap_kb, videos, tiny_model, tmp_path):
    command = [*CAPPED, cap_kb, *COMMAND, "index", videos, "--model", tiny_model, "--index", tmp_path / "index"]
    assert f"raise the cap of {cap_kb >> 10} MiB" in one_line(command, 1)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["raise MemoryError"], "out of memory"),
        (["threading.Thread(target=bytes, args=[1 << 60]).start()", "time.sleep(100)"], "out of memory"),
        (["raise type('PanicException', (BaseException,), {})('no\\nthread')"], "a library failed"),
    ],
)
def test_failures_without_a_cap(lines, message):
    assert message in one_line(doing(*lines), 1)


@on_linux
def test_under_a_cap_a_librarys_abort_is_told_in_one_line():
    command = doing("os.write(2, b'memory allocation of 9 bytes failed\\nstack backtrace:\\n')", "os.abort()")
    assert "out of memory (memory allocation of 9 bytes failed)" in one_line([*CAPPED, AMPLE_KB, *command], 1)


@on_linux
def test_under_a_cap_output_exit_codes_and_interrupts_pass():
    command = [*CAPPED, str(AMPLE_KB), *doing("os.write(2, b'news')", "print('done')", "return 3")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (3, "done\n", "news")
    assert one_line([*CAPPED, AMPLE_KB, *doing("os.kill(os.getppid(), 15)", "time.sleep(100)")], 130)


def test_an_interrupt_while_the_entry_point_loads():
    script = """
import runpy, signal, sys
waiting = ["reelseek.cli.main"]
sys.addaudithook(lambda _, told: list(told[:1]) == waiting != [] and waiting.pop() and signal.raise_signal(2))
runpy.run_module("reelseek", run_name="__main__")
"""
    assert one_line(program(script, "status"), 130) == "reelseek: interrupted\n"


def test_native_windows_is_refused():
    script = "import sys; from reelseek.cli import main, process; sys.platform = 'win32'; main.run()"
    assert "through WSL" in one_line(program(script, "status"), 1)
