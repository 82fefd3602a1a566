"""Recognise content wherever it lies. Every byte counts: cameras write files of one size with one header."""

import re
from collections.abc import Callable

import xxhash

from reelseek.arrays import Floats
from reelseek.storage.addresses import is_remote
from reelseek.storage.files import File

BLOCK_BYTES = 4 << 20


def fingerprint_video(file: File) -> str:
    return fingerprint_object(file) if is_remote(file.path) else fingerprint_file(file.path)


def fingerprint_file(path: str, on_progress: Callable[[], None] = lambda: None) -> str:
    digest = xxhash.xxh3_128()
    with open(path, "rb") as file:
        while block := file.read(BLOCK_BYTES):
            digest.update(block)
            on_progress()
    return digest.hexdigest()


def fingerprint_object(file: File) -> str:
    """Fingerprint an object unread. S3's ETag hashes the content; any other tells only its versions apart."""
    is_hash = re.fullmatch(r'"[0-9a-f]{32}(-\d+)?"', file.etag or "")
    return xxhash.xxh3_128_hexdigest(repr((file.size, file.etag) if is_hash else file).encode())


def fingerprint_array(frames: Floats) -> str:
    digest = xxhash.xxh3_128(f"{frames.dtype.str}{frames.shape}".encode())
    digest.update(frames.tobytes())
    return digest.hexdigest()
