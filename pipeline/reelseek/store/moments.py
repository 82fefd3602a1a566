"""Read one version of the `moments` table: shard by shard, or the videos that the vector index points to."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import lance
import numpy as np

from reelseek.arrays import Floats, Ints, ranges, run_bounds
from reelseek.cores import in_order
from reelseek.store.vector_index import Segment, read_segments
from reelseek.store.vectors import Shard, matrix, to_shard

READERS = 2  # shards on their way while one is scored
SAMPLED_SHARDS = 16
ROWS_AT_ONCE = 1 << 14
COLUMNS = ["video_key", "vector"]

Choose = Callable[[Ints], Ints]  # from videos' keys, the places of those that are wanted


@dataclass(frozen=True)
class Layout:
    """A shard's videos. Lance takes rows by their number among those not deleted, and its index gives addresses."""

    keys: Ints
    bounds: Ints
    addresses: Ints  # of each video's first row

    def rows(self, videos: Ints) -> Ints:
        return ranges(self.bounds[videos], np.diff(self.bounds)[videos])


class Moments:
    """Any thread may call it."""

    def __init__(self, dataset: lance.LanceDataset | None, cache_bytes: int) -> None:
        self.dataset, self._room_bytes, self._lock = dataset, cache_bytes, threading.Lock()
        self._fragments = {f.fragment_id: f for f in dataset.get_fragments()} if dataset is not None else {}
        self.counts = {n: f.physical_rows - f.num_deletions for n, f in self._fragments.items()}  # by shard
        self._firsts = dict(zip(self.counts, np.cumsum([0, *self.counts.values()]), strict=False))
        self._layouts: dict[int, Layout] = {}
        self._shards: dict[int, Shard] = {}

    @cached_property
    def segments(self) -> list[Segment]:
        return read_segments(self.dataset) if self.dataset is not None else []

    @cached_property
    def unindexed(self) -> list[int]:
        return sorted(self.counts.keys() - {number for segment in self.segments for number in segment.shards})

    def layout(self, number: int) -> Layout:
        if number not in self._layouts:
            table = self._fragments[number].to_table(columns=["video_key"], with_row_address=True)
            bounds = run_bounds(keys := table["video_key"].to_numpy())
            addresses = table["_rowaddr"].to_numpy()[bounds[:-1]].astype(np.int64)
            self._layouts[number] = Layout(keys[bounds[:-1]], bounds, addresses)
        return self._layouts[number]

    def shards(self, numbers: Iterable[int] | None = None, choose: Choose | None = None) -> Iterator[Shard]:
        numbers = list(self.counts if numbers is None else numbers)
        readers = min(READERS, sum(number not in self._shards for number in numbers))
        return filter(None, in_order(partial(self._read, choose), numbers, readers, lambda: READERS))

    def _read(self, choose: Choose | None, number: int) -> Shard | None:
        shard, fragment = self._shards.get(number), self._fragments[number]
        if choose and not shard:
            layout = self.layout(number)
            if len(rows := layout.rows(choose(layout.keys))) < self.counts[number] / 4:
                return to_shard(fragment.take(rows.tolist(), columns=COLUMNS)) if len(rows) else None
        if not shard and self.counts[number]:
            shard = to_shard(fragment.scanner(columns=COLUMNS, batch_size=fragment.physical_rows).to_table())
            with self._lock:
                if shard.moments.nbytes <= self._room_bytes and self._shards.setdefault(number, shard) is shard:
                    self._room_bytes -= shard.moments.nbytes
        return shard.only(choose(shard.keys)) if shard and choose else shard

    def keys_at(self, addresses: Ints) -> Ints:
        keys = np.empty(len(addresses), np.int64)
        for _, layout, places, videos in self._locate(addresses):
            keys[places] = layout.keys[videos]
        return keys

    def videos_at(self, addresses: Ints) -> Iterator[Shard]:
        """The whole videos that own these rows, of which no two are one video's."""
        videos = [
            self._firsts[number] + np.arange(layout.bounds[video], layout.bounds[video + 1])
            for number, layout, _, found in self._locate(addresses)
            for video in np.sort(found)
        ]
        groups = run_bounds(np.cumsum(list(map(len, videos))) // ROWS_AT_ONCE)
        for first, stop in pairwise(groups):
            assert self.dataset is not None
            yield to_shard(self.dataset.take(np.concatenate(videos[first:stop]).tolist(), columns=COLUMNS))

    def _locate(self, addresses: Ints) -> Iterator[tuple[int, Layout, Ints, Ints]]:
        order = np.argsort(addresses)
        bounds = run_bounds(addresses[order] >> 32)
        for places in np.split(order, bounds[1:-1]) if len(order) else ():
            layout = self.layout(number := int(addresses[places[0]] >> 32))
            yield number, layout, places, np.searchsorted(layout.addresses, addresses[places], "right") - 1

    def sample(self, numbers: Sequence[int], count: int) -> Floats:
        """Moments from shards spread over these, in random order."""
        assert self.dataset is not None
        rng, some = np.random.default_rng(0), numbers[:: -(-len(numbers) // SAMPLED_SHARDS)]
        rows = np.concatenate([self._firsts[number] + np.arange(self.counts[number]) for number in some])
        chosen = np.sort(rng.choice(rows, min(count, len(rows)), replace=False))
        return rng.permutation(
            matrix(self.dataset.take(chosen.tolist(), columns=["vector"])["vector"].combine_chunks())
        )
