"""Describe what a scan of the sources finds, and convert between its paths and URIs."""

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from reelseek.errors import UnreachableError, UsageError
from reelseek.storage.addresses import SCHEMES, canonical_address, is_remote
from reelseek.storage.files import File, stat_file


def to_uri(path: str) -> str:
    """Return the path itself, or a file:// URI if its bytes are not UTF-8 and so cannot be stored as text."""
    return path if printable(path) == path else "file://" + quote(os.fsencode(path))


def to_path(uri: str) -> str:
    if uri.startswith("file://"):
        return os.fsdecode(unquote_to_bytes(uri.removeprefix("file://").removeprefix("localhost")))
    return uri


def aside_uri(uri: str, fingerprint: str | None) -> str:
    """Name a content by the path that it had, in a way that leaves the path free for another."""
    return f"{home_uri(uri, fingerprint)}#offline-{(fingerprint or '')[:12]}"


def home_uri(uri: str, fingerprint: str | None) -> str:
    """Undo `aside_uri`."""
    return uri.removesuffix(f"#offline-{(fingerprint or '')[:12]}")


def printable(name: str) -> str:
    return name if name.isascii() else name.encode(errors="replace").decode()


def locate(location: str | os.PathLike[str]) -> str:
    """Return an address, or an absolute path with one spelling per folder. A link to a file keeps its own name."""
    path = os.path.expanduser(to_path(os.fspath(location)))
    if is_remote(path):
        return canonical_address(path)
    if not path or "\0" in path:
        raise UsageError(f"{path!r} is not a path")
    if "://" in path and not os.path.lexists(path):
        known = ", ".join(f"{scheme}://" for scheme in SCHEMES)
        raise UsageError(f"{path.partition('://')[0]}:// addresses are not supported; give a local path or {known}")
    if path.partition(":/")[0] in SCHEMES and ":/" in path and not os.path.lexists(path):
        raise UsageError("an address needs two slashes after its colon; in Python, give it as a string, not a Path")
    if os.path.isdir(path) or not os.path.exists(path):
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


@dataclass(slots=True)
class Entry:
    """Describes a video file, or one video's features."""

    path: str
    source: str  # the folder, glob, manifest or file that named it
    anchor: str | None = None  # from a walk: the folder that would be empty or missing were its drive unplugged
    named: bool = False  # by the user or a manifest, and not only found in a folder
    member: str | None = None  # the array's name, in a file that holds several videos' features
    label: str | None = None  # a manifest's video_id
    metadata: dict[str, Any] | None = None
    size: int | None = None
    mtime_ns: int | None = None
    etag: str | None = None
    ctime_ns: int | None = None
    folder_birth_ns: int | None = None
    problem: str | None = None  # why it cannot be read just now
    fingerprint: str | None = None
    video_key: int | None = None  # under which its content is to be stored

    @property
    def uri(self) -> str:
        return to_uri(self.path) + ("" if self.member is None else f"#{self.member}")

    @property
    def key(self) -> int:
        """Return the `video_key` of an entry that has been given one."""
        assert self.video_key is not None
        return self.video_key

    @property
    def video_id(self) -> str:
        return printable(self.label or self.member or os.path.splitext(os.path.basename(self.path))[0])

    @property
    def anchor_folder(self) -> str:
        """Name the group of videos that come and go together."""
        return self.anchor or to_uri(os.path.dirname(self.path))

    @property
    def stamp(self) -> tuple[int | None, int | None, str | None]:
        """Return what changes when the file does."""
        return self.size, self.mtime_ns, self.etag

    def stat(self, found: File | None = None) -> "Entry":
        """Fill in the stamp, or the problem."""
        try:
            found = found or stat_file(self.path)
        except UnreachableError:
            raise
        except OSError as error:
            self.problem = read_error(error)
        else:
            self.size, self.mtime_ns, self.etag, self.ctime_ns = found.size, found.mtime_ns, found.etag, found.ctime_ns
        return self


def read_error(error: OSError) -> str:
    return f"read error: {error.strerror or error}"


@dataclass
class Listing:
    entries: dict[str, Entry] = field(default_factory=dict)  # by URI
    scanned: dict[str, str] = field(default_factory=dict)  # source -> folder, glob, manifest or file
    problems: dict[str, str] = field(default_factory=dict)  # source or subfolder -> why it gave nothing
    empty: set[str] = field(default_factory=set)  # the sources that gave nothing
    passed_over: dict[str, Counter[str]] = field(default_factory=dict)  # folder -> its other files, by suffix

    def add(self, entry: Entry) -> None:
        """Add an entry. Sources may overlap, and what manifests say about a file is kept whichever comes first."""
        earlier = self.entries.setdefault(entry.uri, entry)
        earlier.named |= entry.named
        if earlier is not entry and entry.metadata is not None:
            earlier.label = entry.label or earlier.label
            earlier.metadata = (earlier.metadata or {}) | entry.metadata
