"""Find an index's damaged files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import lance

from reelseek.database.inventory import IndexFile, table_files
from reelseek.database.root import COPIES, ROOTS, Root, TableVersion, latest_root, read_root
from reelseek.database.tables import open_table
from reelseek.errors import DamagedIndexError, IndexBusyError, ReelseekError, UnreachableError, UsageError
from reelseek.sources.fingerprints import fingerprint_file
from reelseek.storage.addresses import is_remote
from reelseek.storage.clients import redact
from reelseek.storage.small_objects import has_object, read_ending

FILES_AT_ONCE = 32
ENDING_BYTES = 8
MISSING, CHANGED = "it is missing", "its content has changed since it was written"


def track_files(root: Root) -> list[IndexFile]:
    return [IndexFile(path) for record in root.records for path in record.files]


def root_inventory(folder: str, root: Root, skipped: Collection[TableVersion] = ()) -> list[IndexFile]:
    """List the files that the root names, but for those of the skipped tables."""
    tables = (table for table in root.all_tables() if table not in skipped)
    return track_files(root) + [file for table in tables for file in table_files(table.name, open_table(folder, table))]


def flaw_of(path: str, file: IndexFile, checksum: str | None = None) -> str | None:
    """Say what is wrong with the file, or its copy, at `path`. With no checksum, only its last bytes are read."""
    try:
        size, ending = read_ending(path, ENDING_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    if size != (file.size or size) or not size:
        return f"it has {size:,} bytes and should have {file.size:,}" if size else "it is empty"
    if not ending.endswith(file.ending) or not any(ending):
        return "its end is cut off or overwritten"
    if checksum and fingerprint_file(path) != checksum:
        return CHANGED
    return None


def find_flaws(folder: str, files: Sequence[IndexFile], checksums: Mapping[str, str]) -> dict[IndexFile, str]:
    def flaw(file: IndexFile) -> str | None:
        return flaw_of(f"{folder}/{file.path}", file, checksums.get(file.path))

    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        flaws = (pool.map if is_remote(folder) else map)(flaw, files)
        return {file: found for file, found in zip(files, flaws, strict=True) if found}


def require_sound(folder: str, files: Sequence[IndexFile], checksums: Mapping[str, str]) -> None:
    for file, flaw in find_flaws(folder, files, checksums).items():
        raise DamagedIndexError(folder, f"{file.path}: {flaw}")


def check_files(folder: str, root: Root) -> list[IndexFile]:
    """Return the files that the root names, or raise DamagedIndexError. It reads only the last bytes of each."""
    require_sound(folder, files := root_inventory(folder, root), {})
    following = f"{ROOTS}/{root.number + 1:012d}.json"
    if has_object(f"{folder}/{COPIES}/{following}") and not has_object(f"{folder}/{following}"):
        try:
            require_sound(folder, root_inventory(folder, read_root(f"{folder}/{COPIES}/{following}")), {})
        except DamagedIndexError:  # so its root was deleted on purpose, to go back past the damage
            return files
        raise DamagedIndexError(folder, f"{following}: {MISSING}")
    return files


def unreadable_fragments(fragments: Sequence[lance.LanceFragment]) -> Iterator[lance.LanceFragment]:
    """Read every row of the fragments, and yield those that fail."""
    for fragment in fragments:
        try:
            fragment.to_table().validate(full=True)
        except BaseException as error:
            if not _may_be_damage(error) or "Error performing" in str(error):  # that is the store not answering
                raise
            yield fragment


def _may_be_damage(error: BaseException) -> bool:
    """Lance raises errors of many types at a damaged file, and a panic in Rust is not even an Exception."""
    explained = isinstance(error, UsageError | IndexBusyError | UnreachableError | DamagedIndexError | MemoryError)
    return not explained and (isinstance(error, Exception) or type(error).__name__ == "PanicException")


def explain_failure(folder: str, error: BaseException) -> BaseException:
    """Return the damage that explains an error, if the index has any, and otherwise the error itself."""
    if not _may_be_damage(error):
        return error
    try:
        if root := latest_root(folder):
            check_files(folder, root)
    except DamagedIndexError as damage:
        return damage
    except (ReelseekError, OSError):
        return error
    cause = redact(str(error)).partition("\n")[0].partition(", /")[0]  # Lance ends with its own source's path
    if isinstance(error, ReelseekError) or not (type(error).__name__ == "PanicException" or "lance" in str(error)):
        return error
    return ReelseekError(f"cannot read the index at {folder} ({cause[:300]}); run `reelseek verify`")


@contextmanager
def reporting_damage(folder: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if (explained := explain_failure(folder, error)) is error:
            raise
        raise explained from error
