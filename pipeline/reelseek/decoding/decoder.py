"""Decode in a child process, because only killing a process recovers from native code that hangs or crashes."""

import fcntl
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from reelseek.decoding.messages import Chunk, DecodeRequest, DecodeResult, DecoderTask, Reply
from reelseek.errors import BadVideoError, FailureKind, ReelseekError, UsageError
from reelseek.storage.addresses import is_remote

ATTEMPTS = 2  # a crash may be the machine's doing, such as a lack of memory
START_TIMEOUT_S = 300.0
WATCH_S = 0.25
PIPE_BYTES = 256 << 10

Result = TypeVar("Result")


def stall_timeout_s() -> float:
    setting = os.environ.get("REELSEEK_STALL_TIMEOUT_S", "60")
    with suppress(ValueError):
        if float(setting) >= 1:
            return float(setting)
    raise UsageError(f"REELSEEK_STALL_TIMEOUT_S must be a number of seconds, 1 or more, not '{setting}'")


def _select(chunk: Chunk, mask: Any) -> Chunk:
    return Chunk(chunk.times_s[mask], tuple(pixels[mask] for pixels in chunk.pixels))


class _DiedError(Exception):
    pass


class Decoder:
    """Keeps one child process, started when needed and replaced when lost. Any thread may call `close`."""

    def __init__(self, niceness: int = 0) -> None:
        self._timeout_s, self._niceness = stall_timeout_s(), niceness
        self._child: subprocess.Popen[bytes] | None = None
        self._deadline: float | None = None  # set only while waiting, so a slow consumer is not taken for a stall
        self._stalled = False
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._discard()

    def close(self) -> None:
        self._closed.set()
        if child := self._child:
            child.kill()

    def decode(self, request: DecodeRequest) -> Iterator[Chunk | DecodeResult]:
        """Yield chunks in order of time, among ever fuller results. The last item is always a finished result."""
        decoded, reached_s = DecodeResult(), -1.0
        for _ in range(ATTEMPTS):
            try:
                for message in self._ask(request):
                    if isinstance(message, DecodeResult):
                        yield (decoded := message)
                    elif (new := message.times_s > reached_s).any():
                        reached_s = float(message.times_s[-1])
                        yield message if new.all() else _select(message, new)
                return
            except _DiedError:
                ending = self._discard()
                if self._closed.is_set() or (self._stalled and request.gpu is None):
                    break
                request = replace(request, gpu=None)
        in_reading = not decoded.opened or (self._stalled and is_remote(request.path))
        failure, duration_s = self._failure(ending, in_reading), reached_s + 1 / request.fps
        kind: FailureKind = "content" if not in_reading else "stall" if self._stalled else "read"
        yield replace(decoded, duration_s=duration_s, failure=failure, failure_kind=kind, finished=True)

    def run(self, work: Callable[[Callable[[], None]], Result]) -> Result:
        """Return the result of `work`, run in the child. Raise BadVideoError if it fails, hangs or crashes."""
        try:
            (reply,) = self._ask(work)
        except _DiedError:
            raise BadVideoError(self._failure(self._discard(), in_reading=False)) from None
        if reply.failure:
            raise BadVideoError(reply.failure)
        return reply.value

    def _failure(self, ending: str, in_reading: bool) -> str:
        if not self._stalled:
            return f"the decoder crashed ({ending})"
        return f"{'read error' if in_reading else 'the decoder hung'}: no progress for {self._timeout_s:g} s"

    def _ask(self, request: DecodeRequest | DecoderTask) -> Iterator[Any]:
        self._stalled = False
        child = self._child or self._start()
        assert child.stdin
        with suppress(OSError):  # a dead child shows when its answer is read
            child.stdin.write(pickle.dumps(request))
            child.stdin.flush()
        while True:
            if (message := self._receive(child, self._timeout_s)) is not None:
                yield message
            if isinstance(message, Reply) or (isinstance(message, DecodeResult) and message.finished):
                return

    def _start(self) -> subprocess.Popen[bytes]:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "reelseek.decoding.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            # Ctrl-C is for the parent, which decides what becomes of the work. Linux weighs niceness only within a
            # session, so a nice child stays in this one.
            start_new_session=not self._niceness,
            process_group=0 if self._niceness else None,
        )
        assert self._child.stdout
        if sys.platform == "linux":
            with suppress(OSError):  # past the user's allowance of pipe memory; a small pipe is only slower
                fcntl.fcntl(self._child.stdout, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        if self._niceness:
            with suppress(OSError):  # it is dead already, or this process is nicer still
                os.setpriority(os.PRIO_PROCESS, self._child.pid, self._niceness)
        try:
            self._receive(self._child, START_TIMEOUT_S)
        except _DiedError:
            if self._child.wait() > 0:
                raise ReelseekError(f"the decoder process cannot start ({self._discard()})") from None
            raise
        return self._child

    def _receive(self, child: subprocess.Popen[bytes], timeout_s: float) -> Any:
        assert child.stdout
        self._deadline = time.monotonic() + timeout_s
        try:
            if self._closed.is_set():
                child.kill()
            return pickle.load(child.stdout)
        except (EOFError, pickle.UnpicklingError) as error:
            raise _DiedError from error
        finally:
            self._deadline = None

    def _watch(self) -> None:
        checked = time.monotonic()
        while not self._closed.wait(WATCH_S):
            child, deadline, now = self._child, self._deadline, time.monotonic()
            if child and deadline and now - checked > 20 * WATCH_S:
                self._deadline = now + self._timeout_s  # this process was suspended: the child is not to blame
            elif child and deadline and now > deadline:
                self._stalled = True
                child.kill()
            checked = now

    def _discard(self) -> str:
        """End the child, and say how it ended."""
        child, self._child = self._child, None
        if child is None:
            return "never started"
        child.kill()
        with suppress(OSError), child:
            pass
        code = child.wait()
        return (signal.strsignal(-code) or f"signal {-code}").lower() if code < 0 else f"exit code {code}"
