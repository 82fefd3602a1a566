"""Send a file, or a range of it, from a disk or an object store."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import quote

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.responses import StreamingResponse

from reelseek.storage.files import File

CHUNK_BYTES = 512 << 10
# Any other suffix is sent as plain bytes, so that no file is ever taken for a page.
TYPES = {
    ".mp4": "video/mp4",
    ".m4v": "video/mp4",
    ".mov": "video/quicktime",
    ".mkv": "video/x-matroska",
    ".webm": "video/webm",
}


def send_file(file: File, asked: Headers, save_as: str | None = None) -> StreamingResponse:
    """Return a response that streams the file. It is open on return, so it may be deleted then."""
    tag = f'"{file.size:x}-{file.mtime_ns:x}"'
    headers = {"Accept-Ranges": "bytes", "ETag": tag}
    part = _range(asked.get("range", ""), file.size) if asked.get("if-range", tag) == tag else None
    start, stop = part or (0, file.size)
    if part:
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{file.size}"
    if save_as:
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(save_as, safe='')}"
    headers["Content-Length"] = str(stop - start)
    kind = TYPES.get(os.path.splitext(file.path)[1].lower(), "application/octet-stream")
    return StreamingResponse(_read(file.open(), start, stop), 206 if part else 200, headers, kind)


def _range(header: str, size: int) -> tuple[int, int] | None:
    """Read a Range header. As RFC 9110 allows, one that is malformed or asks for several ranges is ignored."""
    asked = re.fullmatch(r"bytes=([0-9]{0,20})-([0-9]{0,20})", header.strip())
    if not asked or not any(asked.groups()):
        return None
    first, last = asked.groups()
    if first and last and int(last) < int(first):
        return None
    start = int(first) if first else max(size - int(last), 0)
    if start >= size:
        raise HTTPException(416, "the range lies outside the file", {"Content-Range": f"bytes */{size}"})
    return start, min(int(last) + 1, size) if first and last else size


def _read(file: BinaryIO, start: int, stop: int) -> Iterator[bytes]:
    with file:
        file.seek(start)
        for at in range(start, stop, CHUNK_BYTES):
            yield file.read(min(CHUNK_BYTES, stop - at))
