"""Find the file that a list names, however the list's author copied its path."""

import os
import re
from collections.abc import Sequence
from functools import cache
from unicodedata import normalize

from reelseek.errors import UsageError
from reelseek.sources.entries import locate, to_path
from reelseek.storage.addresses import is_remote, split_address
from reelseek.tabular.headings import FILE
from reelseek.tabular.table import Table, find_columns

WSL_DRIVES = "/mnt"

_QUOTES = {'""', "''", "\u201c\u201d", "\u2018\u2019"}
_WINDOWS_ROOT = re.compile(r"([A-Za-z]):[\\/](?!/)|\\\\")
_SUFFIX = re.compile(r"\.\w{1,5}\W?$")


def file_column(table: Table, usual: str) -> str:
    """Choose the column of paths. Under another heading than the usual one, it may be a folder or a title."""
    found = find_columns(table.columns, (usual, *FILE)) or [usual]
    with_files = (name for name in found if any(_SUFFIX.search(str(row.get(name))) for _, row in table.rows[:100]))
    return usual if usual in found else next(with_files, found[0])


def unquoted(text: str) -> str:
    """Drop the quotes, and the invisible direction mark, with which file managers copy a path."""
    text = text.strip().lstrip("\u202a")
    return text[1:-1] if text[:1] + text[-1:] in _QUOTES else text


def spellings(name: str) -> list[str]:
    """List the ways in which a listed name may be stored, starting with the name itself."""
    plain = unquoted(name).replace("\\", "/")
    return list(dict.fromkeys([name, plain, normalize("NFC", plain), normalize("NFD", plain)]))


class ListedPaths:
    """Locates one list's files. A relative path starts at the first of `folders` that holds it."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders, self._names_in = folders, cache(_composed_names)

    def locate(self, text: str) -> str:
        """Give the file's path or address. A missing file gets the one that it would have in the first folder."""
        path, home = os.path.expanduser(to_path(unquoted(text))), self._folders[0]
        if "://" in path or not path or "\0" in path:
            return locate(path)
        if is_remote(home) and not os.path.isabs(plain := _with_slashes(path)):
            bucket, key = split_address(home)
            return locate(bucket + os.path.normpath(os.path.join("/", key, plain)))
        for folder in self._folders:
            for literal in (text, path):
                if os.path.lexists(found := os.path.join(folder, literal)):
                    return locate(found)
        paths = [os.path.join(folder, os.path.expanduser(_with_slashes(path))) for folder in self._folders]
        return locate(next(filter(os.path.lexists, map(self._as_stored, paths)), paths[0]))

    def _as_stored(self, path: str) -> str:
        """Spell each accented name in a path as its folder does: composed, or not."""
        if path.isascii():
            return path
        stored = "/"
        for name in os.path.join(os.getcwd(), path).split("/"):
            if not (name.isascii() or os.path.lexists(os.path.join(stored, name))):
                name = self._names_in(stored).get(normalize("NFC", name), name)
            stored = os.path.join(stored, name)
        return stored


def _with_slashes(path: str) -> str:
    if root := _WINDOWS_ROOT.match(path):
        if not (root[1] and os.path.isdir(drive := os.path.join(WSL_DRIVES, root[1].lower()))):
            raise UsageError(
                f"{path} is on a Windows drive that this machine lacks; give its path here, or one relative to the list"
            )
        path = os.path.join(drive, path[root.end() :])
    return path.replace("\\", "/")


def _composed_names(folder: str) -> dict[str, str]:
    try:
        return {normalize("NFC", name): name for name in os.listdir(folder) if not name.isascii()}
    except OSError:
        return {}
