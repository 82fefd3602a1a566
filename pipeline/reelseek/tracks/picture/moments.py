"""Read one version of the `moments` table: shard by shard, or the videos that the vector index points to."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from operator import call

import lance
import numpy as np

from reelseek.arrays import Ints, ranges, run_bounds
from reelseek.database.vector_index import Segment, covered, read_segments
from reelseek.parallel import in_order
from reelseek.tracks.picture.tables import Shard, stacked, to_shard, whole_videos

# Memory of this size is used again, while a whole shard's would be mapped and zeroed anew, at six times the cost.
READ_BYTES = 1 << 23
READERS, REMOTE_READERS = 2, 8
SCATTERED = 0.15  # with less than this share of a shard wanted, its rows are picked out
SAMPLED_SHARDS = 32
ROWS_AT_ONCE = 8192
COLUMNS = ["video_key", "vector"]

Choose = Callable[[Ints], Ints]  # from videos' keys, the positions of those that are wanted


@dataclass(frozen=True)
class Layout:
    """Lists a shard's videos. Lance takes rows by their number among those not deleted; its index gives addresses."""

    keys: Ints
    bounds: Ints
    addresses: Ints  # of each video's first row

    def rows(self, videos: Ints) -> Ints:
        return ranges(self.bounds[videos], np.diff(self.bounds)[videos])


class Moments:
    """Reads the table, and caches what it has read. Any thread may call it."""

    def __init__(self, dataset: lance.LanceDataset | None, cache_bytes: int, remote: bool) -> None:
        self.dataset, self._room_bytes, self._lock = dataset, cache_bytes, threading.Lock()
        self._fragments = {f.fragment_id: f for f in dataset.get_fragments()} if dataset is not None else {}
        self.counts = {n: f.physical_rows - f.num_deletions for n, f in self._fragments.items()}  # by shard
        self._firsts = dict(zip(self.counts, np.cumsum([0, *self.counts.values()]), strict=False))
        self._layouts: dict[int, Layout] = {}
        self._kept: dict[tuple[int, int], Shard] = {}
        self._readers = REMOTE_READERS if remote else READERS
        kind = dataset.schema.field("vector").type if dataset is not None else None
        self._vector_bytes = kind.list_size * kind.value_type.byte_width if kind else 0
        self.fit_in_cache = sum(self.counts.values()) * self._vector_bytes <= cache_bytes

    @cached_property
    def segments(self) -> list[Segment]:
        return read_segments(self.dataset)

    @cached_property
    def unindexed(self) -> list[int]:
        return sorted(self.counts.keys() - covered(self.segments))

    def layout(self, number: int) -> Layout:
        if number not in self._layouts:
            table = self._fragments[number].to_table(columns=["video_key"], with_row_address=True)
            bounds = run_bounds(keys := table["video_key"].to_numpy())
            addresses = table["_rowaddr"].to_numpy()[bounds[:-1]].astype(np.int64)
            self._layouts[number] = Layout(keys[bounds[:-1]], bounds, addresses)
        return self._layouts[number]

    def shards(
        self, numbers: Iterable[int] | None = None, choose: Choose | None = None, keep: bool = True
    ) -> Iterator[Shard]:
        """Yield the shards in parts of whole videos. With `keep` they are cached, as far as there is room."""
        numbers = list(self.counts if numbers is None else numbers)
        readers = self._readers if any((number, 0) not in self._kept for number in numbers) else 1
        layouts = in_order(self.layout, numbers, readers if numbers and numbers[-1] not in self._layouts else 1)
        reads = (read for pair in zip(numbers, layouts, strict=True) for read in self._reads(*pair, choose, keep))
        return filter(None, in_order(call, reads, readers))

    def _reads(
        self, number: int, layout: Layout, choose: Choose | None, keep: bool
    ) -> Iterator[Callable[[], Shard | None]]:
        fragment = self._fragments[number]
        if choose and (number, 0) not in self._kept:
            rows = layout.rows(choose(layout.keys))
            if len(rows) < self.counts[number] * SCATTERED:
                yield lambda: to_shard(fragment.take(rows.tolist(), columns=COLUMNS)) if len(rows) else None
                return

        def read(first: int, stop: int) -> Shard | None:
            if not (part := self._kept.get((number, first))):
                bounds = layout.bounds[first : stop + 1]
                count = int(bounds[-1] - bounds[0])
                table = fragment.scanner(columns=["vector"], offset=int(bounds[0]), limit=count, batch_size=count)
                part = Shard(layout.keys[first:stop], bounds - bounds[0], stacked(table.to_table()["vector"]))
                with self._lock:
                    if keep and part.moments.nbytes <= self._room_bytes and (number, first) not in self._kept:
                        self._kept[number, first] = part
                        self._room_bytes -= part.moments.nbytes
            return part.only(choose(part.keys)) if choose else part

        size = READ_BYTES // self._vector_bytes
        yield from (partial(read, first, stop) for first, stop in whole_videos(layout.bounds, size))

    def keys_at(self, addresses: Ints) -> Ints:
        keys = np.empty(len(addresses), np.int64)
        for _, layout, positions, videos in self._locate(addresses):
            keys[positions] = layout.keys[videos]
        return keys

    def videos_at(self, addresses: Ints) -> Iterator[Shard]:
        """Yield the whole videos that own these rows, of which no two are one video's."""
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
        if not len(addresses):
            return
        order = np.argsort(addresses)
        bounds = run_bounds(addresses[order] >> 32)
        for positions in np.split(order, bounds[1:-1]):
            layout = self.layout(number := int(addresses[positions[0]] >> 32))
            yield number, layout, positions, np.searchsorted(layout.addresses, addresses[positions], "right") - 1

    def sample(self, numbers: Sequence[int], count: int) -> Shard:
        """Return random moments from shards spread over these."""
        assert self.dataset is not None
        rng, some = np.random.default_rng(0), numbers[:: -(-len(numbers) // SAMPLED_SHARDS)]
        firsts, counts = np.array([(self._firsts[number], self.counts[number]) for number in some]).T
        ends = counts.cumsum()
        drawn = rng.choice(ends[-1], min(count, ends[-1]), replace=False)
        chosen = np.sort(drawn + (firsts + counts - ends)[ends.searchsorted(drawn, "right")])
        return to_shard(self.dataset.take(chosen.tolist(), columns=COLUMNS))
