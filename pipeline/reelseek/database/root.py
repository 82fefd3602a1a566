"""Read and publish roots. A root is a small file that names each table's version; what none names is not indexed."""

import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from reelseek.errors import DamagedIndexError, IndexBusyError, NewerIndexError, ReelseekError
from reelseek.storage.clients import check_reachable
from reelseek.storage.small_objects import create_object, names_in, read_object, write_object

FORMAT_VERSION = 2
ROOTS, COPIES = "_roots", "_copies"
VIDEOS, FORMER = "videos", "former_videos"

Stored = TypeVar("Stored")


@dataclass(frozen=True)
class TableVersion:
    name: str
    version: int


@dataclass(frozen=True)
class Source:
    """Describes a folder, glob or manifest as it was last scanned."""

    kind: str
    features: bool
    exclude: list[str]
    working_folder: str  # where relative exclusions, and a manifest's paths, may start
    overruled: bool = False  # the model or rate was given, in place of what its feature files say
    removed: bool = False  # by the user, so that `reprocess` does not scan it


@dataclass(frozen=True)
class TrackRecord:
    """Names what one track has stored. A table's role is its name in a new index; a rebuild adds a number."""

    settings: dict[str, Any]
    names: dict[str, str]  # of its tables, by role
    versions: dict[str, int] = field(default_factory=dict)  # by role; a table with no rows yet has none
    files: list[str] = field(default_factory=list)  # from the index's folder

    @property
    def tables(self) -> dict[str, TableVersion]:
        return {role: TableVersion(self.names[role], version) for role, version in self.versions.items()}


@dataclass(frozen=True)
class Root:
    format_version: int = FORMAT_VERSION
    number: int = -1
    committed_at: float = 0.0  # Unix time
    next_key: int = 0
    catalog: dict[str, int] = field(default_factory=dict)  # the versions of VIDEOS and FORMER
    tracks: dict[str, TrackRecord] = field(default_factory=dict)
    staged: dict[str, TrackRecord] = field(default_factory=dict)  # being rebuilt, beside those that readers see
    sources: dict[str, Source] = field(default_factory=dict)

    @property
    def records(self) -> list[TrackRecord]:
        return [*self.tracks.values(), *self.staged.values()]

    def all_tables(self) -> list[TableVersion]:
        """List every published table, also those of an unfinished rebuild."""
        catalog = [TableVersion(*table) for table in self.catalog.items()]
        return catalog + [table for record in self.records for table in record.tables.values()]

    def table_names(self) -> set[str]:
        """Name every table, also those that have yet to be published."""
        return {*self.catalog, *(name for record in self.records for name in record.names.values())}


def root_files(folder: str, first: int = 0) -> list[str]:
    """List the roots from number `first` on, oldest first."""
    check_reachable(folder)
    try:
        names = names_in(f"{folder}/{ROOTS}", f"{first:012d}" if first else "")
    except OSError as error:
        raise ReelseekError(f"cannot read the index at {folder}: {error.strerror or error}") from error
    return [f"{folder}/{ROOTS}/{name}" for name in names if name[:-5].isdigit()]


def latest_root(folder: str, known: Root | None = None) -> Root | None:
    """Read the newest root. `known` is one that was seen before, and only saves listing those older than it."""
    while files := (known and root_files(folder, known.number)) or root_files(folder):
        try:
            return read_root(files[-1])
        except FileNotFoundError:  # a writer superseded and expired it just now
            if root_files(folder)[-1:] == files[-1:]:
                raise
    if names_in(f"{folder}/{COPIES}/{ROOTS}") and not root_files(folder):
        raise DamagedIndexError(folder, f"{ROOTS} is missing")
    return None


def read_root(file: str) -> Root:
    folder, _, name = file.rpartition(f"/{ROOTS}/")
    try:
        stored = json.loads(read_object(file))
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise NewerIndexError(f"format version {version}")
        return load_stored(_from_format_1(stored) if version == 1 else stored, Root)
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise DamagedIndexError(folder, f"{ROOTS}/{name} cannot be read") from error


def load_stored(stored: dict[str, Any], kind: type[Stored]) -> Stored:
    """Make a dataclass from its JSON. A field that this release does not know would be lost, so it is refused."""
    loaded = msgspec.convert(stored, kind)
    _refuse_unknown(stored, msgspec.to_builtins(loaded))
    return loaded


def _refuse_unknown(stored: Any, known: Any) -> None:
    if not isinstance(stored, dict):
        return
    for name, value in stored.items():
        if name not in known:
            raise NewerIndexError(f"the field '{name}'")
        _refuse_unknown(value, known[name])


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Lay a root of format 1, which knew only pictures, out as format 2 does. Its tables stay as they are."""

    def picture(part: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
        tables, settings = part.pop("tables"), part.pop("settings")
        names |= {role: table["name"] for role, table in tables.items()}
        banks = [f"_banks/{settings['bank']}.npy"] if settings.get("bank") and "moments" in tables else []
        versions = {role: table["version"] for role, table in tables.items()}
        return {"picture": {"settings": settings, "names": names, "versions": versions, "files": banks}}

    roles = ("frames", "graphs", "moments")
    videos, staged = stored["tables"].pop(VIDEOS, None), stored["staged"]
    stored["catalog"] = {VIDEOS: videos["version"]} if videos else {}
    stored["tracks"] = picture(stored, {role: role for role in roles})
    stored["staged"] = picture(staged, {role: role + staged["suffix"] for role in roles}) if staged else {}
    return stored


def publish_root(folder: str, root: Root) -> None:
    """Write a root, which appears whole or not at all, and only if no other writer has taken its number."""
    path, content = f"{ROOTS}/{root.number:012d}.json", msgspec.json.format(msgspec.json.encode(root), indent=1)
    if not create_object(f"{folder}/{path}", content):
        raise IndexBusyError(f"another writer has committed to {folder}; this run's last batch is dropped")
    write_object(f"{folder}/{COPIES}/{path}", content)
