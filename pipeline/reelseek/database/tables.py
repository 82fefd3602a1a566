"""Open a Lance table, write a fragment for it, and change it with no other writer's commit mixed in."""

import re
from collections.abc import Callable
from typing import Any

import lance
import pyarrow as pa

from reelseek.database.inventory import manifest_file, manifest_version
from reelseek.database.root import TableVersion
from reelseek.errors import DamagedIndexError, IndexBusyError, ReelseekError
from reelseek.storage.clients import lance_address, redact
from reelseek.storage.small_objects import delete_object, sizes_below

LANCE_FORMAT = "2.2"
ATTEMPTS = 4

Fragment = Any  # Lance's small description of a written data file


def _address(folder: str, name: str) -> tuple[str, dict[str, str] | None]:
    return lance_address(f"{folder}/{name}.lance")


def open_table(folder: str, table: TableVersion) -> lance.LanceDataset:
    return open_dataset(folder, f"{table.name}.lance", table.version)


def open_dataset(folder: str, path: str, version: int) -> lance.LanceDataset:
    uri, options = lance_address(f"{folder}/{path}")
    try:
        return lance.dataset(uri, version=version, storage_options=options)
    except (OSError, ValueError) as error:
        cause = redact(str(error))
        if re.search("Error performing|Permission denied", cause) and "404" not in cause:
            raise ReelseekError(f"cannot open version {version} of {path} in {folder}: {cause}") from None
        raise DamagedIndexError(folder, f"version {version} of {path} cannot be opened") from None


def stored_versions(folder: str, name: str) -> list[int]:
    return sorted(filter(None, map(manifest_version, sizes_below(f"{folder}/{name}.lance/_versions"))))


def delete_unreadable_versions(folder: str, name: str, after: int = 0) -> None:
    """Delete the manifests that do not open, as a power cut leaves them. Lance stops at any that it meets."""
    for version in (version for version in stored_versions(folder, name) if version > after):
        try:
            open_table(folder, TableVersion(name, version))
        except DamagedIndexError:
            delete_object(f"{folder}/{manifest_file(name, version).path}")


def drop_table(folder: str, name: str) -> None:
    lance.LanceDataset.drop(*_address(folder, name), ignore_not_found=True)


def write_fragment(folder: str, name: str, rows: pa.Table) -> Fragment:
    """Write a data file, from any process. It is not in the table, which need not exist, until it is committed."""
    uri, options = _address(folder, name)
    return lance.LanceFragment.create(
        uri, rows, mode="create", data_storage_version=LANCE_FORMAT, storage_options=options
    )


class TableWriter:
    """Changes one table, for the holder of the lease."""

    def __init__(self, folder: str, name: str, version: int | None, check_lease: Callable[[], None]) -> None:
        self.name, self.folder, self._check_lease = name, folder, check_lease
        self.dataset = None if version is None else open_table(folder, TableVersion(name, version))

    def fragments(self) -> list[lance.LanceFragment]:
        return [] if self.dataset is None else self.dataset.get_fragments()

    def discard_unpublished(self) -> None:
        """Make the version that the root names the table's latest again."""
        if self.dataset is not None and self.dataset.latest_version != self.dataset.version:
            delete_unreadable_versions(self.folder, self.name, after=self.dataset.version)
            if self.dataset.latest_version != self.dataset.version:
                self.dataset.restore()

    def write_fragment(self, rows: pa.Table) -> Fragment:
        return write_fragment(self.folder, self.name, rows)

    def overwrite(self, fragments: list[Fragment], schema: pa.Schema) -> None:
        self._check_lease()
        if self.dataset is None:
            delete_unreadable_versions(self.folder, self.name)
        uri, options = _address(self.folder, self.name)
        operation = lance.LanceOperation.Overwrite(schema, fragments)
        self.dataset = lance.LanceDataset.commit(uri, operation, storage_options=options)

    def append(self, fragments: list[Fragment], schema: pa.Schema) -> None:
        if self.dataset is None:
            return self.overwrite(fragments, schema)
        return self.commit(lance.LanceOperation.Append(fragments))

    def commit(self, operation: Any) -> None:
        _, options = _address(self.folder, self.name)
        self.change(lambda old: lance.LanceDataset.commit(old, operation, old.version, storage_options=options))

    def change(self, apply: Callable[[lance.LanceDataset], object], commits: int = 1) -> None:
        """Commit a change. `apply` changes the dataset in place or returns the next one, in at most so many commits.

        Lance rebases a commit onto any that came between. That would let in the last one of a writer that lost its
        lease, or our own a second time when the store's answer was lost. So such a result is undone and done again.
        """
        assert self.dataset is not None
        for _ in range(ATTEMPTS):
            self._check_lease()
            before = self.dataset.version
            try:
                result = apply(self.dataset)
            except OSError as error:
                if not re.search("Incompatible transaction|conflict", str(error)):
                    raise
            else:
                self.dataset = result if isinstance(result, lance.LanceDataset) else self.dataset
                if self.dataset.version <= before + commits:
                    return
            self._check_lease()
            self.dataset = self.dataset.checkout_version(before)
            self.dataset.restore()
        raise IndexBusyError(f"another program keeps writing to the table '{self.name}' in {self.folder}")
