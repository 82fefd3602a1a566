"""Hide the names in a purged video's row. The row stays, so that later scans still know to leave the video out."""

import hashlib
import re
from dataclasses import replace

from reelseek.database.videos import VideoRow

PREFIX = "purged:"


def is_masked(name: str) -> bool:
    return name.startswith(PREFIX)


def mask(name: str) -> str:
    """Hash each part of a path, so that a masked file still lies within its masked folder."""
    if is_masked(name):
        return name
    parts = (part.encode(errors="surrogateescape") for part in re.split("[/#]", name.rstrip("/")))
    return PREFIX + "/".join(hashlib.blake2b(part, digest_size=8).hexdigest() for part in parts)


def masked_row(row: VideoRow) -> VideoRow:
    """Keep only what recognises the file."""
    names = {name: mask(getattr(row, name)) for name in ("uri", "video_id", "indexed_from", "anchor_folder")}
    return replace(row, **names, array_name=None, duration_s=None, width=None, height=None, recorded_at=None)  # type: ignore[arg-type]
