"""A reader's view: the tables as one root names them. It writes nothing, and never changes."""

import pickle
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import lance
import numpy as np
import pyarrow as pa

from reelseek.arrays import Floats, Ints
from reelseek.method.bank import Bank
from reelseek.method.graph import Graph
from reelseek.store.banks import read_bank
from reelseek.store.root import Root
from reelseek.store.tables import open_table
from reelseek.store.vectors import Shard, key_filter, matrix, read_graphs, to_shard
from reelseek.store.videos import VIDEO_SCHEMA

CACHE_BYTES = 1 << 30  # of moment vectors, kept ready for the next search
WORKER_CACHE_BYTES = 1 << 27  # a node has a worker on every core
KEYS_PER_READ = 1000


class Snapshot:
    def __init__(self, folder: str, root: Root, cache_bytes: int = CACHE_BYTES) -> None:
        self.folder, self.root = folder, root
        self._shards: dict[int, Shard] = {}
        self._room_bytes = cache_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        """Travels as its root. A worker opens the tables once, however many tasks bring it."""
        return _reopen, (self.folder, pickle.dumps(self.root))

    @cached_property
    def tables(self) -> dict[str, lance.LanceDataset]:
        return {role: open_table(self.folder, table) for role, table in self.root.tables.items()}

    @cached_property
    def videos(self) -> pa.Table:
        return self.tables["videos"].to_table() if "videos" in self.tables else VIDEO_SCHEMA.empty_table()

    @cached_property
    def bank(self) -> Bank | None:
        return read_bank(self.folder, self.root.settings.bank)

    @cached_property
    def _fragments(self) -> dict[int, lance.LanceFragment]:
        return {f.fragment_id: f for f in self.tables["moments"].get_fragments()} if "moments" in self.tables else {}

    def shard_rows(self) -> dict[int, int]:
        """Each shard's number, and about how many moments it has."""
        return {number: fragment.physical_rows for number, fragment in self._fragments.items()}

    def shard_keys(self, number: int) -> Ints:
        """The video of each of its moments."""
        return self._fragments[number].to_table(columns=["video_key"])["video_key"].to_numpy()

    def shards(self, keys: Ints | None = None, numbers: Collection[int] | None = None) -> Iterator[Shard]:
        """Every video's moments, a bounded group at a time. With `keys`, other videos may be left out."""
        for fragment in (self._fragments[number] for number in (self._fragments if numbers is None else numbers)):
            if shard := self._shards.get(fragment.fragment_id):
                yield shard
            elif keys is not None:
                rows = np.flatnonzero(np.isin(self.shard_keys(fragment.fragment_id), keys))
                if len(rows):
                    yield to_shard(fragment.take(rows.tolist(), columns=["video_key", "vector"]))
            elif len(table := fragment.to_table(columns=["video_key", "vector"])):
                shard = to_shard(table)
                if shard.moments.nbytes <= self._room_bytes:
                    self._shards[fragment.fragment_id] = shard
                    self._room_bytes -= shard.moments.nbytes
                yield shard

    def frames(self, keys: Sequence[int]) -> Iterator[tuple[int, Floats, Floats]]:
        """Each video's key, frame times and frame vectors, in no set order."""
        for at in range(0, len(keys), KEYS_PER_READ):
            wanted = key_filter(keys[at : at + KEYS_PER_READ])
            for batch in self.tables["frames"].to_batches(filter=wanted, batch_size=64, batch_readahead=2):
                for key, times_s, vectors in zip(*batch.columns, strict=True):
                    yield key.as_py(), times_s.values.to_numpy(), matrix(vectors.values)

    def graphs(self, keys: Sequence[int]) -> dict[int, list[Graph]]:
        """Each video's windows, in order."""
        table, found = self.tables["graphs"].to_table(filter=key_filter(keys)), dict[int, list[Graph]]()
        for key, graph in zip(table["video_key"].to_pylist(), read_graphs(table), strict=True):
            found.setdefault(key, []).append(graph)
        return found


@lru_cache(maxsize=1)
def _reopen(folder: str, root: bytes) -> Snapshot:
    return Snapshot(folder, pickle.loads(root), WORKER_CACHE_BYTES)
