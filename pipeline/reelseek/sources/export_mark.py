"""Mark the clips that Reelseek writes, so that it knows them under any name.

The mark is a last top-level MP4 box of the type `free`, which players skip. Unlike a metadata tag, it does not pass
into a video that is made from the clip.
"""

from reelseek.storage.addresses import is_remote
from reelseek.storage.clients import open_client

_BOX = b"free" + b"Exported by Reelseek"
MARK = (4 + len(_BOX)).to_bytes(4, "big") + _BOX  # a box's size counts its own four bytes


def mark_as_export(path: str) -> None:
    """Append the mark to a finished MP4 file on a disk."""
    with open(path, "ab") as file:
        file.write(MARK)


def is_export(path: str, size: int) -> bool:
    """Tell whether the file or object of this size ends with the mark. Raises OSError if it cannot be read."""
    if size <= len(MARK):
        return False
    if is_remote(path):
        with open_client(path) as (store, key):
            return bytes(store.get_range(key, start=size - len(MARK), end=size)) == MARK
    with open(path, "rb", buffering=0) as file:
        file.seek(size - len(MARK))
        return file.read(len(MARK)) == MARK
