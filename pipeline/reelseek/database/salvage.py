"""Find every damaged file of an index, and get from them to tables that can be read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import lance

from reelseek.database.damage import bank_files, find_flaws, flaw_of, unreadable_fragments
from reelseek.database.inventory import IndexFile, fragment_files, manifest_file, table_files
from reelseek.database.protection import copy_path, read_checksums
from reelseek.database.root import COPIES, ROOTS, Root, TableVersion, read_root, root_files
from reelseek.database.tables import TableWriter, open_table
from reelseek.errors import DamagedIndexError, ReelseekError
from reelseek.storage.small_objects import copy_object, delete_object, names_in
from reelseek.tracks.picture.banks import read_bank
from reelseek.tracks.picture.vector_index import drop_segments


@dataclass
class Survey:
    """Finds the damage in one index. With `restore`, it also puts back each file that has a sound copy."""

    folder: str
    restore: bool
    flaws: dict[str, str] = field(default_factory=dict)  # by path from the index's folder
    bad_fragments: dict[str, set[int]] = field(default_factory=dict)  # by table; not those that were restored
    bad_segments: dict[str, set[str]] = field(default_factory=dict)  # likewise
    datasets: dict[str, lance.LanceDataset] = field(default_factory=dict)  # the tables that open
    went_back: bool = False  # to an earlier commit

    def __post_init__(self) -> None:
        self._checksums = read_checksums(self.folder)

    def run(self) -> Root:
        """Return the newest root that can be read. With `restore`, its tables open too, unless no root's do."""
        names = [file.rpartition("/")[2] for file in root_files(self.folder)]
        if not (names := names or names_in(f"{self.folder}/{COPIES}/{ROOTS}")):
            raise ReelseekError(f"there is no index at {self.folder}; make one with `reelseek index VIDEOS`")
        roots = filter(None, (self._read_root(f"{ROOTS}/{name}") for name in reversed(names)))
        if (newest := next(roots, None)) is None:
            raise ReelseekError(f"no root of the index at {self.folder} can be read; restore it from a backup")
        root = newest
        if not self._open_tables(newest) and self.restore:
            root = next((older for older in roots if older.tables and self._open_tables(older)), newest)
        self.went_back = root.number != int(names[-1][:-5])
        self._open_tables(root)
        for role, table in root.all_tables():
            if table.name in self.datasets:
                self._check_table(role, table)
        self._check(bank_files(root))
        self._check_banks(root)
        return replace(root, number=int(names[-1][:-5]), next_key=newest.next_key)

    def _read_root(self, path: str) -> Root | None:
        for place in (path, copy_path(path)):
            with suppress(DamagedIndexError, FileNotFoundError):
                root = read_root(f"{self.folder}/{place}")
                if place != path and self.restore:
                    copy_object(f"{self.folder}/{place}", f"{self.folder}/{path}")
                return root
            self.flaws.setdefault(path, "it is missing or cannot be read")
        return None

    def _open_tables(self, root: Root) -> bool:
        self.datasets = {}
        for _, table in root.all_tables():
            if not self._check([manifest := manifest_file(table.name, table.version)]):
                try:
                    self.datasets[table.name] = open_table(self.folder, table)
                except DamagedIndexError:
                    self.flaws[manifest.path] = "Lance cannot read it"
        return len(self.datasets) == len(root.all_tables())

    def _check_table(self, role: str, table: TableVersion) -> None:
        dataset = self.datasets[table.name]
        bad = self._check(table_files(role, table.name, dataset)[1:])
        self.bad_segments[table.name] = {file.segment for file in bad if file.segment}
        self.bad_fragments[table.name] = numbers = {file.fragment for file in bad if file.fragment is not None}
        unproven = [
            fragment
            for fragment in dataset.get_fragments()
            if fragment.fragment_id not in numbers
            and any(file.path not in self._checksums for file in fragment_files(table.name, fragment))
        ]
        for fragment in unreadable_fragments(unproven):
            self.flaws[fragment_files(table.name, fragment)[0].path] = "Lance cannot read it"
            numbers.add(fragment.fragment_id)

    def _check_banks(self, root: Root) -> None:
        for file in bank_files(root):
            try:
                read_bank(self.folder, file.path.rpartition("/")[2].removesuffix(".npy"))
            except DamagedIndexError:
                self.flaws.setdefault(file.path, "it cannot be read")
                if self.restore:  # so that it is encoded again
                    delete_object(f"{self.folder}/{file.path}")

    def _check(self, files: list[IndexFile]) -> list[IndexFile]:
        """Note the flaws of these files and of their copies, and return the files that are still damaged."""
        found = find_flaws(self.folder, files, self._checksums)
        self.flaws |= {file.path: flaw for file, flaw in found.items()}
        for file in (file for file in files if file.has_copy):
            copy = f"{self.folder}/{copy_path(file.path)}"
            if (flaw := flaw_of(copy, file, self._checksums.get(file.path))) is None:
                if self.restore and file in found:
                    del found[file]
                    copy_object(copy, f"{self.folder}/{file.path}")
            elif flaw != "it is missing":  # format 1 made no copies
                self.flaws[copy_path(file.path)] = flaw
        return list(found)

    def without_damage(self, root: Root, check_lease: Callable[[], None]) -> Root:
        """Drop what is still damaged from the tables, and return a root, not yet published, for their new versions."""

        def sound(tables: dict[str, TableVersion]) -> dict[str, TableVersion]:
            return {
                role: self._drop(table, check_lease) for role, table in tables.items() if table.name in self.datasets
            }

        return replace(
            root,
            tables=sound(root.tables),
            staged=root.staged and replace(root.staged, tables=sound(root.staged.tables)),
        )

    def _drop(self, version: TableVersion, check_lease: Callable[[], None]) -> TableVersion:
        table = TableWriter(self.folder, version.name, version.version, check_lease)
        drop_segments(table, self.bad_segments[table.name])
        if numbers := self.bad_fragments[table.name]:
            table.commit(lance.LanceOperation.Delete([], sorted(numbers), "damaged"))
        assert table.dataset is not None
        return TableVersion(table.name, table.dataset.version)
