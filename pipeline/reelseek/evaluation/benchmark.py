"""Match labels to an index: each query's vector, and the videos and intervals that are right for it."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reelseek.arrays import Floats
from reelseek.errors import ReelseekError, UsageError
from reelseek.evaluation.collection import Collection
from reelseek.evaluation.labels import Label, read_labels, video_names
from reelseek.grounding.intervals import Interval, iou
from reelseek.progress import Progress
from reelseek.search.queries import as_queries
from reelseek.sources.features import is_hdf5
from reelseek.storage.addresses import Location
from reelseek.tabular.headings import QUERY
from reelseek.tracks.search import Queries


@dataclass(frozen=True)
class Benchmark:
    collection: Collection
    labels: list[Label]
    queries: Queries
    vectors: Floats
    truth: list[dict[int, list[Interval]]]  # per query, by the row of each correct video that the index holds
    missing_videos: list[str]
    ambiguous_videos: list[str]  # names that several videos have; any of those is correct
    split_s: float | None = None  # videos longer than this are also scored apart, as long

    @classmethod
    def of(cls, labels: list[Label], features: Location | None, collection: Collection, progress: Progress) -> Self:
        queries = queries_of(labels, features)
        rows = {name: collection.find(name) for name in video_names(labels)}
        truth = [{row: at for name, at in label.videos.items() for row in rows[name]} for label in labels]
        missing = [name for name, found in rows.items() if not found]
        ambiguous = [name for name, found in rows.items() if len(found) > 1]
        return cls(collection, labels, queries, collection.encode(queries, progress), truth, missing, ambiguous)

    @classmethod
    def read(
        cls,
        collection: Collection,
        annotations: Location,
        features: Location | None,
        labelled_only: bool,
        split_s: float | None,
        progress: Progress,
    ) -> Self:
        """Read a file of labels, and match it to the collection or to its labelled videos."""
        if split_s is not None and not 0 < split_s < math.inf:
            raise UsageError(f"the length at which to split must be a number of seconds above 0, not {split_s}")
        labels = read_labels(annotations)
        collection = collection.only(video_names(labels)) if labelled_only else collection
        return replace(cls.of(labels, features, collection, progress), split_s=split_s)

    @property
    def videos(self) -> list[str]:
        """Return the video that each query is resampled with."""
        return [next(iter(label.videos)) for label in self.labels]

    @property
    def timed(self) -> list[bool]:
        return [any(label.videos.values()) for label in self.labels]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Return each query's number with the row of each video in which it has intervals."""
        return [(number, row) for number, truth in enumerate(self.truth) for row, at in truth.items() if at]

    def rank(self, number: int, rows: Iterable[int]) -> float:
        """Return the rank of the first correct video, from 1. Infinite if there is none."""
        return next((rank for rank, row in enumerate(rows, 1) if row in self.truth[number]), math.inf)

    def overlap(self, number: int, row: int, span: Interval) -> float:
        """Return the IoU with the nearest of the query's intervals in that video."""
        intervals = self.truth[number].get(row, []) if span[0] < span[1] else []
        return max((iou(span, interval) for interval in intervals), default=0.0)

    def overlaps(self, spans: Floats) -> Floats:
        """Return each query's IoU, from a start, end and score for each of `pairs`. Of several, the best score counts.

        It is NaN for a query with no intervals, and 0 for one whose video is missing.
        """
        found, pairs = np.where(self.timed, 0.0, np.nan), self.pairs
        for position in np.argsort(-spans[:, 2], kind="stable")[::-1]:
            (number, row), (start_s, end_s) = pairs[position], spans[position, :2].round(3)
            found[number] = self.overlap(number, row, (start_s, end_s))
        return found


def queries_of(labels: list[Label], features: Location | None) -> Queries:
    """Return the labels' sentences, or their vectors in an HDF5 file."""
    ids = [label.id for label in labels]
    if features is not None:
        return stored_queries(ids, features)
    if blank := [label.id for label in labels if label.text is None]:
        raise ReelseekError(
            f"query '{blank[0]}' has no text; put it in a column named {', '.join(QUERY)}, or give --query-features"
        )
    return Queries(ids, texts=[str(label.text) for label in labels])


def stored_queries(ids: list[str], features: Location) -> Queries:
    if not is_hdf5(os.fspath(features)):
        raise UsageError(f"query features must be an HDF5 file (.h5) with a vector per query id, not {features}")
    stored = as_queries(features)
    positions = {query_id: position for position, query_id in enumerate(stored.ids)}
    if absent := [query_id for query_id in ids if query_id not in positions]:
        raise ReelseekError(
            f"{features} has no vector for {len(absent):,} of the {len(ids):,} queries, such as '{absent[0]}'; "
            f"its ids look like '{stored.ids[0]}'"
        )
    assert stored.vectors is not None
    return Queries(ids, vectors=stored.vectors[[positions[query_id] for query_id in ids]], backbone=stored.backbone)
