"""The root: one small file per commit, naming each table's version. Whatever no root names is not in the index."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from reelseek.errors import DamagedIndexError, IndexBusyError, ReelseekError
from reelseek.method.settings import Method
from reelseek.storage.clients import check_reachable
from reelseek.storage.small_objects import create_object, names_in, read_object, write_object

FORMAT_VERSION = 2
ROOTS, COPIES = "_roots", "_copies"
FORMER = "former_videos"
CONTENT_ROLES = ("frames", "graphs", "moments")


@dataclass(frozen=True)
class Settings:
    """How the vectors in an index were made."""

    model: str | None
    model_digest: str | None
    fps: float
    method: Method
    width: int | None
    precision: str  # of frames; float16 unless they came ready-made
    bank: str | None = None  # its name; none unless the method uses one and the model is known

    def __str__(self) -> str:
        return f"model {self.model or 'unnamed'}, fps {self.fps:g}, method {self.method.name}"


@dataclass(frozen=True)
class TableVersion:
    name: str
    version: int


@dataclass(frozen=True)
class Source:
    """A folder, glob or manifest as it was last scanned."""

    kind: str
    features: bool
    exclude: list[str]
    working_folder: str  # where relative exclusions, and a manifest's paths, may start
    overruled: bool = False  # the model or rate was given, in place of what its feature files say
    removed: bool = False  # by the user, so that `reprocess` does not scan it


@dataclass(frozen=True)
class Staged:
    """Tables that are being built with other settings, beside those that readers see."""

    settings: Settings
    suffix: str  # of the tables' names
    tables: dict[str, TableVersion]


@dataclass(frozen=True)
class Root:
    settings: Settings
    format_version: int = FORMAT_VERSION
    number: int = 0
    committed_at: float = 0.0  # Unix time
    next_key: int = 0
    tables: dict[str, TableVersion] = field(default_factory=dict)  # by role; one with no rows yet may be absent
    sources: dict[str, Source] = field(default_factory=dict)
    staged: Staged | None = None

    def all_tables(self) -> list[tuple[str, TableVersion]]:
        """List each table with its role, also those of an unfinished rebuild."""
        return [*self.tables.items(), *(self.staged.tables.items() if self.staged else ())]

    def table_names(self) -> set[str]:
        """Also those that a rebuild has yet to publish."""
        staged = {role + self.staged.suffix for role in ("videos", *CONTENT_ROLES)} if self.staged else set()
        return {table.name for table in self.tables.values()} | staged


def root_files(folder: str, first: int = 0) -> list[str]:
    """Oldest first."""
    check_reachable(folder)
    try:
        names = names_in(f"{folder}/{ROOTS}", f"{first:012d}" if first else "")
    except OSError as error:
        raise ReelseekError(f"cannot read the index at {folder}: {error.strerror or error}") from error
    return [f"{folder}/{ROOTS}/{name}" for name in names if name[:-5].isdigit()]


def latest_root(folder: str, known: Root | None = None) -> Root | None:
    """`known` is one that was seen before, and only saves listing those older than it."""
    while files := (known and root_files(folder, known.number)) or root_files(folder):
        try:
            return read_root(files[-1])
        except FileNotFoundError:  # a writer superseded and expired it just now
            if root_files(folder)[-1:] == files[-1:]:
                raise
    if names_in(f"{folder}/{COPIES}/{ROOTS}") and not root_files(folder):
        raise DamagedIndexError(folder, f"{ROOTS} is missing")
    return None


def _settings_and_tables(stored: dict[str, Any]) -> dict[str, Any]:
    settings = Settings(**stored["settings"] | {"method": Method(**stored["settings"]["method"])})
    return stored | {"settings": settings, "tables": {r: TableVersion(**t) for r, t in stored["tables"].items()}}


def read_root(file: str) -> Root:
    folder, _, name = file.rpartition(f"/{ROOTS}/")
    try:
        stored = json.loads(read_object(file))
        if stored["format_version"] > FORMAT_VERSION:
            raise ReelseekError(
                f"the index at {folder} has format version {stored['format_version']}, and "
                f"this release reads up to version {FORMAT_VERSION}; upgrade Reelseek"
            )
        sources = {name: Source(**source) for name, source in stored["sources"].items()}
        staged = stored["staged"] and Staged(**_settings_and_tables(stored["staged"]))
        return Root(**_settings_and_tables(stored | {"sources": sources, "staged": staged}))
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedIndexError(folder, f"{ROOTS}/{name} cannot be read") from error


def publish_root(folder: str, root: Root) -> None:
    """Appears whole or not at all, and only if no other writer has taken its number."""
    path, content = f"{ROOTS}/{root.number:012d}.json", json.dumps(asdict(root), indent=1).encode()
    if not create_object(f"{folder}/{path}", content):
        raise IndexBusyError(f"another writer has committed to {folder}; this run's last batch is dropped")
    write_object(f"{folder}/{COPIES}/{path}", content)
