"""Keep up the Lance index of a table's `vector` column, in segments that each cover their own shards."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import lance
import numpy as np

from reelseek.arrays import Floats, Ints
from reelseek.database.root import TableVersion
from reelseek.database.tables import TableWriter, open_table
from reelseek.progress import Progress

NAME = "moments_by_dot"
INDEX_FROM = 200_000  # moments; below this a scan is about as quick
NEW_SEGMENT_FROM = 50_000  # moments that no segment covers
SEGMENT_MOMENTS = 4_000_000
PARTITION_MOMENTS = 4096
BITS = 5  # per value, as RaBitQ codes
# A sentence is far from every picture, so its best moments lie in many partitions: this many per root of their number.
PROBES = 9
WORTH_PURGING = 0.25  # share of deleted rows

Map = Callable[..., Iterator[Any]]  # (function, parts, *shared): the results for the parts, in order


@dataclass(frozen=True)
class Segment:
    shards: list[int]
    rows: int  # with those deleted since
    deleted: int
    uuid: str
    has_lost_shards: bool  # it still holds the codes of shards that have been deleted whole


def _stored_segments(dataset: lance.LanceDataset) -> list[Any]:
    return [segment for index in dataset.describe_indices() if index.name == NAME for segment in index.segments]


def read_segments(dataset: lance.LanceDataset | None) -> list[Segment]:
    """List the segments, oldest first."""
    if dataset is None or not (stored := _stored_segments(dataset)):
        return []
    fragments = {fragment.fragment_id: fragment for fragment in dataset.get_fragments()}
    segments = []
    for segment in sorted(stored, key=lambda segment: segment.dataset_version_at_last_update):
        own = [fragments[number] for number in segment.fragment_ids if number in fragments]
        rows, deleted = sum(f.physical_rows for f in own), sum(f.num_deletions for f in own)
        lost = len(own) < len(segment.fragment_ids)
        segments.append(Segment([f.fragment_id for f in own], rows, deleted, segment.uuid, lost))
    return segments


def nearest_moments(
    dataset: lance.LanceDataset, segments: list[Segment], query: Floats, count: int, share: float
) -> tuple[Ints, Floats]:
    """Find the best indexed moments' addresses and estimated products. It looks further if only a `share` will do."""
    probes = math.ceil(PROBES * math.sqrt(_partitions(max(segment.rows for segment in segments))) / share)
    nearest = {"column": "vector", "q": query, "k": count, "metric": "dot", "nprobes": probes}
    found = dataset.to_table(columns=["_distance"], nearest=nearest, with_row_id=True, fast_search=True)
    return found["_rowid"].to_numpy().astype(np.int64), 1 - found["_distance"].to_numpy()


def covered(segments: Iterable[Segment]) -> set[int]:
    """Return the shards that the segments cover. Merging one would make Lance rewrite its whole segment."""
    return {number for segment in segments for number in segment.shards}


def release_shards(table: TableWriter) -> None:
    """Drop the segments that are due to be built again."""
    if table.dataset is None or not (segments := read_segments(table.dataset)):
        return
    kept = [segment for segment in segments if segment.rows and segment.deleted <= WORTH_PURGING * segment.rows]
    waiting = table.dataset.count_rows() - sum(segment.rows - segment.deleted for segment in kept)
    # Segments of like size join up, so they stay few, and each moment is indexed only a few times.
    while waiting >= NEW_SEGMENT_FROM and kept and kept[-1].rows < min(2 * waiting, SEGMENT_MOMENTS / 2):
        waiting += kept.pop().rows
    drop_segments(table, {segment.uuid for segment in segments if segment not in kept})


def drop_segments(table: TableWriter, uuids: Collection[str]) -> None:
    if uuids and table.dataset is not None:
        field = table.dataset.lance_schema.field("vector").id()
        indices = [
            lance.Index(s.uuid, NAME, [field], s.dataset_version_at_last_update, s.fragment_ids, s.index_version)
            for s in _stored_segments(table.dataset)
            if s.uuid in uuids
        ]
        table.commit(lance.LanceOperation.CreateIndex([], indices))


def extend(table: TableWriter, run_tasks: Map, publish: Callable[[], None], progress: Progress) -> None:
    """Cover the shards that no segment does, if they are enough."""
    if (dataset := table.dataset) is None or "vector" not in dataset.schema.names:
        return
    if dataset.schema.field("vector").type.list_size % 8:  # RaBitQ packs a vector's bits in bytes
        return
    done = covered(read_segments(dataset))
    waiting = {f.fragment_id: f.physical_rows for f in dataset.get_fragments() if f.fragment_id not in done}
    if sum(waiting.values()) >= (NEW_SEGMENT_FROM if done else INDEX_FROM):
        progress("Building the vector index", 0, None)
        for segment in run_tasks(_build, _divide(waiting), table.folder, TableVersion(table.name, dataset.version)):
            table.change(partial(_attach, segment))
            publish()


def _divide(rows: dict[int, int]) -> Iterable[list[int]]:
    numbers, ends = np.array(list(rows)), np.cumsum(list(rows.values()))
    groups = (ends - 1) * math.ceil(ends[-1] / SEGMENT_MOMENTS) // ends[-1]
    return [numbers[groups == group].tolist() for group in np.unique(groups)]


def _partitions(rows: int) -> int:
    return max(rows // PARTITION_MOMENTS, 1)


def _build(shards: list[int], folder: str, table: TableVersion) -> Any:
    """Build a segment, in any process. It is not in the index until the writer commits it."""
    dataset = open_table(folder, table)
    partitions = _partitions(sum(dataset.get_fragment(number).count_rows() for number in shards))
    how = {"replace": True, "num_partitions": partitions, "num_bits": BITS, "fragment_ids": shards}
    thread = ThreadPoolExecutor(1)  # Lance takes minutes, and would not hear a Ctrl-C until the end
    try:
        return thread.submit(dataset.create_index_uncommitted, "vector", "IVF_RQ", NAME, "dot", **how).result()
    finally:
        thread.shutdown(wait=False)


def _attach(segment: Any, dataset: lance.LanceDataset) -> lance.LanceDataset:
    return dataset.commit_existing_index_segments(NAME, "vector", [segment])
