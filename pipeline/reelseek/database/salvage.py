"""Find every damaged file of an index, and get from them to tables that can be read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import lance

from reelseek.database.damage import CHANGED, MISSING, find_flaws, flaw_of, track_files, unreadable_fragments
from reelseek.database.inventory import IndexFile, fragment_files, manifest_file, table_files
from reelseek.database.protection import CHECKSUMS, copy_path, protect, read_checksums
from reelseek.database.root import COPIES, ROOTS, Root, TableVersion, TrackRecord, read_root
from reelseek.database.tables import TableWriter, open_table
from reelseek.database.vector_index import drop_segments
from reelseek.errors import DamagedIndexError, ReelseekError
from reelseek.sources.fingerprints import fingerprint_file
from reelseek.storage.small_objects import copy_object, delete_object, names_in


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
        """Check the newest root that can be read, and return it with the versions of its tables that open."""
        names = sorted({*names_in(f"{self.folder}/{ROOTS}"), *names_in(f"{self.folder}/{COPIES}/{ROOTS}")})
        if not names:
            raise ReelseekError(f"there is no index at {self.folder}; make one with `reelseek index VIDEOS`")
        roots = filter(None, (self._read_root(f"{ROOTS}/{name}") for name in reversed(names)))
        if (root := next(roots, None)) is None:
            raise ReelseekError(f"no root of the index at {self.folder} can be read; restore it from a backup")
        self.went_back = root.number != int(names[-1][:-5])
        waiting = {table.name for table in root.all_tables() if not self._open(table)}
        while self.restore and waiting and (older := next(roots, None)):
            waiting -= {table.name for table in older.all_tables() if table.name in waiting and self._open(table)}
        self.went_back |= any(self.datasets[n].version != v for n, v in root.catalog.items() if n in self.datasets)
        for name in self.datasets:
            self._check_table(name)
        for file in self._check(track_files(root)):
            if self.restore:  # so that its track makes it again
                delete_object(f"{self.folder}/{file.path}")
        return replace(root, number=int(names[-1][:-5]))

    def sound_fragments(self, table: str) -> list[lance.LanceFragment]:
        fragments = self.datasets[table].get_fragments() if table in self.datasets else []
        return [fragment for fragment in fragments if fragment.fragment_id not in self.bad_fragments[table]]

    def has_lost_rows(self, table: str) -> bool:
        return table not in self.datasets or bool(self.bad_fragments[table])

    def _read_root(self, path: str) -> Root | None:
        for candidate in (path, copy_path(path)):
            with suppress(DamagedIndexError, FileNotFoundError):
                root = read_root(f"{self.folder}/{candidate}")
                if candidate != path and self.restore:
                    copy_object(f"{self.folder}/{candidate}", f"{self.folder}/{path}")
                return root
            self.flaws.setdefault(path, "it is missing or cannot be read")
        return None

    def _open(self, table: TableVersion) -> bool:
        if not self._check([manifest := manifest_file(table.name, table.version)]):
            try:
                self.datasets[table.name] = open_table(self.folder, table)
            except DamagedIndexError:
                self.flaws[manifest.path] = "Lance cannot read it"
        return table.name in self.datasets

    def _check_table(self, name: str) -> None:
        bad = self._check(table_files(name, self.datasets[name])[1:])
        self.bad_segments[name] = {file.segment for file in bad if file.segment}
        self.bad_fragments[name] = {file.fragment for file in bad if file.fragment is not None}
        sound = self.sound_fragments(name)
        unproven = [f for f in sound if any(file.path not in self._checksums for file in fragment_files(name, f))]
        for fragment in unreadable_fragments(unproven):
            self.flaws[fragment_files(name, fragment)[0].path] = "Lance cannot read it"
            self.bad_fragments[name].add(fragment.fragment_id)

    def _check(self, files: list[IndexFile]) -> list[IndexFile]:
        """Note the flaws of these files and of their copies, and return the files that are still damaged."""
        found = find_flaws(self.folder, files, self._checksums)
        for file in (file for file in files if file.has_copy):
            path, copy = f"{self.folder}/{file.path}", f"{self.folder}/{copy_path(file.path)}"
            flaw = flaw_of(copy, file, self._checksums.get(file.path))
            if flaw == found.get(file) == CHANGED and fingerprint_file(path) == fingerprint_file(copy):
                self.flaws[CHECKSUMS] = f"it is wrong for {file.path}, which agrees with its copy"
                protect(self.folder, [file] if self.restore else [])
                del found[file]
            elif flaw is None and file in found and self.restore:
                copy_object(copy, path)
                del found[file]
            elif flaw not in (None, MISSING):  # format 1 made no copies
                self.flaws[copy_path(file.path)] = str(flaw)
        self.flaws |= {file.path: flaw for file, flaw in found.items()}
        return list(found)

    def without_damage(self, root: Root, check_lease: Callable[[], None]) -> Root:
        """Drop what is still damaged from the tables, and return a root, not yet published, for their new versions."""
        versions = {name: self._drop(name, check_lease) for name in self.datasets}

        def sound(records: dict[str, TrackRecord]) -> dict[str, TrackRecord]:
            return {
                name: replace(record, versions={role: versions[t] for role, t in record.names.items() if t in versions})
                for name, record in records.items()
            }

        catalog = {name: versions[name] for name in root.catalog if name in versions}
        return replace(root, catalog=catalog, tracks=sound(root.tracks), staged=sound(root.staged))

    def _drop(self, name: str, check_lease: Callable[[], None]) -> int:
        table = TableWriter(self.folder, name, self.datasets[name].version, check_lease)
        table.discard_unpublished()
        drop_segments(table, self.bad_segments[name])
        if numbers := self.bad_fragments[name]:
            table.commit(lance.LanceOperation.Delete([], sorted(numbers), "damaged"))
        assert table.dataset is not None
        return table.dataset.version
