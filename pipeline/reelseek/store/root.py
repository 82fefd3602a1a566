"""The root: one small file per commit, naming each table's version. Whatever no root names is not in the index."""

import json
import os
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path

from reelseek.errors import IndexBusyError, ReelseekError
from reelseek.method.settings import Method

FORMAT_VERSION = 1
ROOTS = "_roots"


@dataclass(frozen=True)
class Settings:
    """How the vectors in an index were made."""

    model: str | None
    model_digest: str | None
    fps: float
    method: Method
    width: int | None
    precision: str  # of frames; float16 unless they came ready-made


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


@dataclass(frozen=True)
class Root:
    settings: Settings
    format_version: int = FORMAT_VERSION
    number: int = 0
    committed_at: float = 0.0  # Unix time
    next_key: int = 0
    tables: dict[str, TableVersion] = field(default_factory=dict)  # by role; one with no rows yet may be absent
    sources: dict[str, Source] = field(default_factory=dict)


def root_files(folder: Path) -> list[Path]:
    """Oldest first."""
    try:
        names = os.listdir(folder / ROOTS)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise ReelseekError(f"cannot read the index at {folder}: {error.strerror}") from error
    return [folder / ROOTS / name for name in sorted(names) if name.endswith(".json") and name[:-5].isdigit()]


def latest_root(folder: Path) -> Root | None:
    while files := root_files(folder):
        try:
            return read_root(files[-1])
        except FileNotFoundError:  # a writer superseded and expired it just now
            if root_files(folder) == files:
                raise
    return None


def read_root(file: Path) -> Root:
    try:
        stored = json.loads(file.read_bytes())
        if stored["format_version"] != FORMAT_VERSION:
            raise ReelseekError(
                f"the index at {file.parents[1]} has format version {stored['format_version']}, and this release "
                f"reads version {FORMAT_VERSION}; upgrade Reelseek"
            )
        settings = Settings(**stored["settings"] | {"method": Method(**stored["settings"]["method"])})
        tables = {role: TableVersion(**table) for role, table in stored["tables"].items()}
        sources = {name: Source(**source) for name, source in stored["sources"].items()}
        return Root(**stored | {"settings": settings, "tables": tables, "sources": sources})
    except (ValueError, KeyError, TypeError) as error:
        raise ReelseekError(f"{file} is damaged ({error}); delete it to go back to the commit before") from error


def publish_root(folder: Path, root: Root) -> None:
    """Appears whole or not at all, and only if no other writer has taken its number."""
    (folder / ROOTS).mkdir(exist_ok=True)
    draft = folder / ROOTS / f"{uuid.uuid4().hex}.draft"
    try:
        with draft.open("w", encoding="utf-8") as file:
            json.dump(asdict(root), file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        os.link(draft, folder / ROOTS / f"{root.number:012d}.json")
    except FileExistsError:
        raise IndexBusyError(f"another writer has committed to {folder}; this run's last batch is dropped") from None
    finally:
        draft.unlink(missing_ok=True)
