"""A reader's view: the tables as one root names them. It writes nothing, and never changes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from reelseek.arrays import Floats, Ints
from reelseek.errors import ReelseekError
from reelseek.store.root import Root, TableVersion
from reelseek.store.vectors import Shard, key_filter, matrix, to_shard
from reelseek.store.videos import VIDEO_SCHEMA

CACHE_BYTES = 1 << 30  # of moment vectors, kept ready for the next search
KEYS_PER_READ = 1000


def table_path(folder: Path, name: str) -> str:
    return str(folder / f"{name}.lance")


def open_table(folder: Path, table: TableVersion) -> lance.LanceDataset:
    try:
        return lance.dataset(table_path(folder, table.name), version=table.version)
    except (OSError, ValueError) as error:
        raise ReelseekError(f"cannot open version {table.version} of '{table.name}' in {folder}: {error}") from error


class Snapshot:
    def __init__(self, folder: Path, root: Root) -> None:
        self.root = root
        self.tables = {role: open_table(folder, table) for role, table in root.tables.items()}
        self._shards: dict[int, Shard] = {}
        self._cached_bytes = 0

    @cached_property
    def videos(self) -> pa.Table:
        return self.tables["videos"].to_table() if "videos" in self.tables else VIDEO_SCHEMA.empty_table()

    def shards(self, keys: Ints | None = None) -> Iterator[Shard]:
        """Every video's moments, a bounded group at a time. With `keys`, other videos may be left out."""
        for fragment in self.tables["moments"].get_fragments() if "moments" in self.tables else ():
            if shard := self._shards.get(fragment.fragment_id):
                yield shard
            elif keys is not None:
                rows = np.flatnonzero(np.isin(fragment.to_table(columns=["video_key"])["video_key"].to_numpy(), keys))
                if len(rows):
                    yield to_shard(fragment.take(rows.tolist(), columns=["video_key", "vector"]))
            elif len(table := fragment.to_table(columns=["video_key", "vector"])):
                shard = to_shard(table)
                if self._cached_bytes + shard.moments.nbytes <= CACHE_BYTES:
                    self._shards[fragment.fragment_id] = shard
                    self._cached_bytes += shard.moments.nbytes
                yield shard

    def frames(self, keys: Sequence[int]) -> Iterator[tuple[int, Floats, Floats]]:
        """Each video's key, frame times and frame vectors, in no set order."""
        for at in range(0, len(keys), KEYS_PER_READ):
            wanted = key_filter(keys[at : at + KEYS_PER_READ])
            for batch in self.tables["frames"].to_batches(filter=wanted, batch_size=64, batch_readahead=2):
                for key, times_s, vectors in zip(*batch.columns, strict=True):
                    yield key.as_py(), times_s.values.to_numpy(), matrix(vectors.values)
