"""Read the picture track's tables."""

import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import lance
import numpy as np

from reelseek.arrays import Floats, Ints, find_sorted, ranges
from reelseek.database.track_tables import StoredTrack
from reelseek.method.bank import Bank
from reelseek.method.graph import Graph
from reelseek.parallel import in_order
from reelseek.storage.addresses import is_remote
from reelseek.tracks.picture.index_model import read_bank
from reelseek.tracks.picture.moments import Moments
from reelseek.tracks.picture.settings import Settings
from reelseek.tracks.picture.tables import FAMILIARITY, read_frames, read_graphs, read_lists

CACHE_BYTES = 1 << 30  # of moment vectors, kept ready for the next search
WORKER_CACHE_BYTES = 1 << 27  # a node has a worker on every core
READ_BYTES = 1 << 23  # of frames, about
FIRST_READ, LARGEST_READ = 16, 512  # videos


class PictureReader:
    """Reads the tables of one commit. It writes nothing and never changes, so any thread may use it."""

    def __init__(self, settings: Settings, stored: StoredTrack, cache_bytes: int = CACHE_BYTES) -> None:
        self.settings, self._stored, self._cache_bytes = settings, stored, cache_bytes
        self._by_key: dict[str, tuple[Ints, Ints]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel as the names of the tables. A worker opens them once, however many tasks bring it."""
        return _reopen, (pickle.dumps((type(self), self.settings, self._stored)),)

    @cached_property
    def tables(self) -> dict[str, lance.LanceDataset]:
        return self._stored.open_tables()

    @cached_property
    def bank(self) -> Bank | None:
        return read_bank(self._stored.read_files())

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.tables.get("moments"), self._cache_bytes, is_remote(self._stored.folder))

    def frames(self, keys: Sequence[int] | Ints) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each video's key, frame times and frame vectors, in no set order."""
        rows, step = self._rows("frames", keys), FIRST_READ

        def parts() -> Iterator[list[int]]:
            at = 0
            while at < len(rows):
                yield (part := rows[at : at + step].tolist())
                at += len(part)

        readers = 2 if len(rows) > FIRST_READ else 1
        for table in in_order(lambda part: self.tables["frames"].take(part), parts(), readers, lambda: readers):
            step = min(max(len(table) * READ_BYTES // table.nbytes, 1), 2 * step, LARGEST_READ)
            yield from read_frames(table)

    def graphs(self, keys: Sequence[int] | Ints) -> dict[int, list[Graph]]:
        """Read each video's windows, in order."""
        table, found = self.tables["graphs"].take(self._rows("graphs", keys).tolist()), dict[int, list[Graph]]()
        for key, graph in zip(table["video_key"].to_pylist(), read_graphs(table), strict=True):
            found.setdefault(key, []).append(graph)
        return found

    def familiarity(self, keys: Sequence[int] | Ints) -> dict[int, Floats]:
        """Read each frame's familiarity, by key. An index with no bank has none."""
        if not self.settings.bank:
            return {}
        table = self.tables["graphs"].take(self._rows("graphs", keys).tolist(), columns=["video_key", FAMILIARITY])
        stored = zip(table["video_key"].to_pylist(), read_lists(table[FAMILIARITY]), strict=True)
        return {key: values for key, values in stored if len(values)}

    def _rows(self, role: str, keys: Sequence[int] | Ints) -> Ints:
        """Return the numbers of these videos' rows, rising."""
        if not len(keys):
            return np.zeros(0, int)
        if role not in self._by_key:
            stored = self.tables[role].to_table(columns=["video_key"])["video_key"].to_numpy()
            by_key = np.argsort(stored, kind="stable")
            self._by_key[role] = stored[by_key], by_key
        stored, order = self._by_key[role]
        return np.sort(order[ranges(*find_sorted(stored, np.unique(keys)))])


@lru_cache(maxsize=1)
def _reopen(pickled: bytes) -> PictureReader:
    reader_class, settings, stored = pickle.loads(pickled)
    return reader_class(settings, stored, WORKER_CACHE_BYTES)
