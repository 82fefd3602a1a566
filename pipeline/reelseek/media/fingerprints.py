"""Recognise content wherever it lies. Every byte counts: cameras write files of one size with one header."""

from collections.abc import Callable

import xxhash

from reelseek.arrays import Floats

BLOCK_BYTES = 4 << 20


def fingerprint_file(path: str, on_progress: Callable[[], None] = lambda: None) -> str:
    digest = xxhash.xxh3_128()
    with open(path, "rb") as file:
        while block := file.read(BLOCK_BYTES):
            digest.update(block)
            on_progress()
    return digest.hexdigest()


def fingerprint_array(frames: Floats) -> str:
    digest = xxhash.xxh3_128(f"{frames.dtype.str}{frames.shape}".encode())
    digest.update(frames.tobytes())
    return digest.hexdigest()
