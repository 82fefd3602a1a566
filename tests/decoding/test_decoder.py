"""Hangs and crashes are real: the decoder's process is stopped or killed by a signal in the middle of a file."""

import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from footage import write_video
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.framing import Framing
from reelseek.decoding.messages import Chunk, DecodeRequest
from reelseek.errors import RETRIED_KINDS


@pytest.fixture(scope="module")
def request_(tmp_path_factory):
    return DecodeRequest(str(write_video(tmp_path_factory.mktemp("decoder") / "a.mp4", seconds=60)), 1, (Framing(),))


@pytest.fixture
def decoder(monkeypatch):
    monkeypatch.setenv("REELSEEK_STALL_TIMEOUT_S", "2")
    with Decoder() as decoder:
        yield decoder


def decode(decoder, request, on_chunk=lambda number: None):
    chunks = []
    for message in decoder.decode(request):
        if isinstance(message, Chunk):
            chunks.append(message.times_s)
            on_chunk(len(chunks))
    return np.concatenate(chunks).tolist(), message


def strike(number, at_chunks):
    def on_chunk(chunk):
        if chunk in at_chunks:
            (child,) = (p for p in psutil.Process().children() if "reelseek.decoding.worker" in p.cmdline())
            os.kill(child.pid, number)

    return on_chunk


def test_a_hang_keeps_the_frames_so_far_and_the_next_file_works(decoder, request_):
    times_s, decoded = decode(decoder, request_, strike(signal.SIGSTOP, {2}))
    assert times_s == list(range(16))
    assert (decoded.failure, decoded.failure_kind) == ("the decoder hung: no progress for 2 s", "content")
    assert decoded.duration_s == 16
    assert decode(decoder, request_)[0] == list(range(60))


def test_one_crash_loses_and_doubles_nothing(decoder, request_):
    times_s, decoded = decode(decoder, request_, strike(signal.SIGKILL, {2}))
    assert (times_s, decoded.failure) == (list(range(60)), None)


def test_a_crash_leaves_the_framings_in_step(decoder, request_):
    small, on_chunk, chunks = Framing(8, 12), strike(signal.SIGKILL, {2}), []
    for message in decoder.decode(replace(request_, framings=(Framing(), small))):
        if isinstance(message, Chunk):
            chunks.append(message)
            on_chunk(len(chunks))
    alone = [
        message.pixels[0]
        for message in decoder.decode(replace(request_, framings=(small,)))
        if isinstance(message, Chunk)
    ]
    np.testing.assert_array_equal(np.concatenate([chunk.pixels[1] for chunk in chunks]), np.concatenate(alone))


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({}, None),
        ({"path": __file__}, "content"),
        ({"path": f"{__file__}.absent"}, "read"),
        ({"most_frames": 9, "too_long": "over 9"}, "too_long"),
    ],
)
def test_a_failure_has_a_kind(decoder, request_, changes, kind):
    *_, decoded = decoder.decode(replace(request_, **changes))
    assert (decoded.failure_kind, kind in RETRIED_KINDS) == (kind, kind == "read")


def test_repeated_crashes_are_recorded(decoder, request_):
    times_s, decoded = decode(decoder, request_, strike(signal.SIGSEGV, {1, 3}))
    assert (times_s, decoded.failure) == (list(range(24)), "the decoder crashed (segmentation fault)")


def test_the_deadline_ignores_length_and_a_slow_consumer(decoder, request_):
    times_s, decoded = decode(decoder, request_, lambda chunk: time.sleep(2.6 if chunk == 2 else 0))
    assert (len(times_s), decoded.failure) == (60, None)


def test_a_read_that_never_returns_is_a_read_error(decoder, tmp_path):
    os.mkfifo(tmp_path / "a.mp4")
    *_, decoded = decoder.decode(DecodeRequest(str(tmp_path / "a.mp4"), 1, (Framing(),)))
    assert (decoded.failure, decoded.failure_kind) == ("read error: no progress for 2 s", "stall")
    assert decoded.failure_kind in RETRIED_KINDS


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux sizes pipes")
def test_a_pipe_that_may_not_grow_is_used_as_it_is(decoder, request_, monkeypatch):
    """Linux refuses a size above this limit with the same error as one above the user's allowance."""
    monkeypatch.setattr("reelseek.decoding.decoder.PIPE_BYTES", 2 * int(Path("/proc/sys/fs/pipe-max-size").read_text()))
    times_s, decoded = decode(decoder, request_)
    assert (times_s, decoded.failure) == (list(range(60)), None)
