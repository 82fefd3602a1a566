"""Walk folders for files, skipping hidden and system ones, and following links without looping."""

import errno
import os
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from reelseek.sources.entries import Entry, Listing, printable, read_error, to_uri
from reelseek.storage.addresses import is_remote
from reelseek.storage.listing import has_objects, objects_below

SYSTEM_FOLDERS = {
    *("$recycle.bin", "recycler", "recycled", "#recycle", "@recycle", "network trash folder", "lost+found"),
    *("@eadir", "@__thumb", "thmbnl", "#snapshot", "@recently-snapshot"),
    *("system volume information", "__macosx", "node_modules"),
}
INDEX_MARK = "_roots"  # a folder that holds this is an index, whose own files are not worth reporting
INDEX_PARTS = (".lance", "_roots", "_runs", "_banks", "_copies", "_checksums.txt", "_writer.lock", "_writer.txt")


class Excluder:
    """Matches `--exclude` globs, in any letter case, against paths and the folders they lie in."""

    def __init__(self, patterns: Sequence[str], here: str = "") -> None:
        self._below, self._absolute = [], []
        for pattern in patterns:
            if is_remote(pattern):
                self._absolute.append(pattern.rstrip("/").lower())
            elif "/" in pattern.rstrip("/") and not pattern.startswith("*"):
                self._absolute.append(os.path.realpath(os.path.join(here, os.path.expanduser(pattern))).lower())
            if not os.path.isabs(pattern):
                self._below.append("*/" + re.sub(r"^(\*+/|\./)+", "", pattern).rstrip("/").lower())

    def __call__(self, path: str, below_source: str) -> bool:
        """Tell whether a path is excluded. Names above the source do not count: 'tmp*' must not hide /tmp/videos."""
        return any(
            fnmatchcase(text.lower(), pattern) or fnmatchcase(text.lower(), pattern + "/*")
            for text, patterns in ((path, self._absolute), ("/" + below_source, self._below))
            for pattern in patterns
        )


def split_glob(pattern: str) -> tuple[str, list[str]]:
    """Return the folder before the first wildcard, and the pattern's parts from there on."""
    parts = os.path.expanduser(pattern).rstrip(os.sep).split(os.sep)
    fixed = 0
    while fixed < len(parts) - 1:
        folder = os.sep.join(parts[: fixed + 1])
        if re.search(r"[*?[]", parts[fixed]) and not (has_objects if is_remote(pattern) else os.path.isdir)(folder):
            break
        fixed += 1
    folder = os.sep.join([*parts[:fixed], ""])
    return folder.rstrip("/") if is_remote(pattern) else os.path.realpath(folder or "."), parts[fixed:]


def _matches(names: Sequence[str], pattern: Sequence[str], is_folder: bool) -> bool:
    """Tell whether a file is in the pattern's reach, or a folder could hold one that is."""
    if not pattern:
        return True
    if not names:
        return is_folder
    if pattern[0] == "**":
        return _matches(names, pattern[1:], is_folder) or _matches(names[1:], pattern, is_folder)
    return fnmatchcase(names[0].lower(), pattern[0].lower()) and _matches(names[1:], pattern[1:], is_folder)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


def _suffix(name: str) -> str:
    return printable(os.path.splitext(name)[1].lower())


def walk_objects(
    root: str, pattern: Sequence[str], *, source: str, suffixes: Collection[str], excluded: Excluder, listing: Listing
) -> Iterator[Entry]:
    """Yield what `walk` does, for a prefix in an object store."""
    others, indexes = dict[str, Counter[str]](), set[str]()
    try:
        for found in objects_below(root):
            names, folder = (below := found.path[len(root) + 1 :]).split("/"), os.path.dirname(found.path)
            if not _matches(names, pattern, False) or any(map(_is_hidden, names)) or excluded(found.path, below):
                continue
            if _suffix(names[-1]) in suffixes:
                yield Entry(found.path, source, root).stat(found)
            elif os.path.basename(folder) == INDEX_MARK:
                indexes.add(os.path.dirname(folder))
            elif names[-1]:  # or it only stands for a folder
                others.setdefault(folder, Counter())[_suffix(names[-1])] += 1
    except OSError as error:
        listing.problems[source] = read_error(error)
    listing.passed_over |= {f: counts for f, counts in others.items() if not any(is_within(f, i) for i in indexes)}


def walk(
    root: str, pattern: Sequence[str], *, source: str, suffixes: Collection[str], excluded: Excluder, listing: Listing
) -> Iterator[Entry]:
    """Yield each file under `root` with one of the suffixes once, and count the others in `listing`.

    An empty pattern takes all files.
    """
    pending: deque[tuple[str, tuple[str, ...], str, int | None]] = deque([(root, (), root, None)])
    visited, found, links = set(), set(), []
    while pending:
        folder, names, anchor, parent_device = pending.popleft()
        if folder in visited:
            continue
        visited.add(folder)
        try:
            device = os.stat(folder).st_dev
            with os.scandir(folder) as unsorted:
                children = sorted(unsorted, key=lambda child: child.name)
        except OSError as error:
            listing.problems[to_uri(folder)] = read_error(error)
            continue
        others, is_index = Counter[str](), any(child.name == INDEX_MARK for child in children)
        if device != parent_device:
            anchor = folder
        for child in children:
            name, below = child.name.lower(), (*names, child.name)
            if _is_hidden(name) or excluded(child.path, "/".join(below)):
                continue
            try:
                is_folder = child.is_dir()
            except OSError as error:
                if error.errno == errno.ELOOP:
                    continue
                is_folder = False
            if not _matches(below, pattern, is_folder) or (is_index and name.endswith(INDEX_PARTS)):
                continue
            if is_folder and not child.is_symlink():
                pending.appendleft((child.path, below, anchor, device))
            elif is_folder:
                target = os.path.realpath(child.path)
                if not any(is_within(start, target) for start in (root, folder)):
                    pending.append((target, below, target, None))
            elif os.path.splitext(name)[1] in suffixes:
                entry = Entry(child.path, source, to_uri(anchor))
                if child.is_symlink():
                    links.append(entry)
                else:
                    found.add(child.path)
                    yield entry.stat()
            else:
                others[_suffix(name)] += 1
        if others:
            listing.passed_over[folder] = others
    for entry in links:
        if (target := os.path.realpath(entry.path)) not in found:
            found.add(target)
            yield entry.stat()


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)
