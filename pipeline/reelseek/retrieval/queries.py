"""Queries, from a file or from Python: sentences or ready-made vectors, each with an id."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from reelseek.arrays import Floats, rescale
from reelseek.encoders.catalog import SHORT_NAMES, canonical_name
from reelseek.errors import ReelseekError, UsageError
from reelseek.media.entries import locate, printable
from reelseek.media.features import is_hdf5, read_vectors
from reelseek.places.addresses import is_remote
from reelseek.places.clients import check_reachable
from reelseek.tabular import Record, read_records

MAX_CHARACTERS = 10_000  # far beyond any encoder's context; the rest is not even tokenised
VECTORS_AT_ONCE = 4096

QueryInput: TypeAlias = str | os.PathLike[str] | Iterable[Any] | Mapping[Any, Any] | pa.Table


@dataclass(frozen=True)
class Queries:
    """Either texts or unit vectors."""

    ids: list[str]
    texts: list[str] | None = None
    vectors: Floats | None = None
    backbone: str | None = None  # the model that a file of vectors names
    visual: bool = False  # the vectors are those of pictures

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> "Queries":
        vectors = None if self.vectors is None else self.vectors[part]
        return Queries(self.ids[part], self.texts and self.texts[part], vectors, self.backbone, self.visual)

    def check_model(self, model: str | None, width: int | None) -> None:
        """Refuse vectors that cannot be those of an index's model."""
        if self.vectors is None:
            return
        stated = canonical_name(self.backbone or "unknown")
        if stated in SHORT_NAMES and model in SHORT_NAMES and stated != model:
            raise ReelseekError(f"the query vectors come from model {stated}, but the index was built with {model}")
        if self.vectors.shape[1] != width:
            raise ReelseekError(f"the query vectors are {self.vectors.shape[1]} wide, but the index's are {width}")


def as_queries(given: QueryInput) -> Queries:
    """A string is a file's path. Queries with no id are numbered from 0."""
    if isinstance(given, str | os.PathLike):
        return _from_file(locate(given) if "://" in os.fspath(given) else os.fspath(given))
    if isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype.kind in "fiu" and len(given):
        ids = list(map(str, range(len(given))))
        return Queries(ids, vectors=_unit(given, ids))
    if isinstance(given, pa.Table):
        given = given.to_pylist()
    if isinstance(given, Mapping):
        given = [{"query_id": query_id, "query": query} for query_id, query in given.items()]
    records = [item if isinstance(item, Mapping) else {"query": item} for item in given]
    return _from_records([(f"query {position}", dict(record)) for position, record in enumerate(records)])


def _from_file(path: str) -> Queries:
    check_reachable(path)
    if not (is_remote(path) or os.path.exists(path)):
        raise ReelseekError(f"no such file of queries: {path}")
    if is_hdf5(path):
        ids, vectors, backbone = read_vectors(path)
        queries = Queries(ids, vectors=_unit(vectors, ids), backbone=backbone and str(backbone))
    elif os.path.splitext(path)[1].lower() in {".json", ".xlsx", ".xls", ".npy", ".npz"}:
        raise ReelseekError(f"{path}: queries must be text, CSV, JSONL, Parquet or HDF5")
    else:
        records, _ = read_records(path, "query")
        try:
            queries = _from_records([(f"row {number}", record) for number, record in records])
        except UsageError as error:
            raise ReelseekError(f"{path}: {error}") from error
    if not len(queries):
        raise ReelseekError(f"{path} holds no queries")
    return queries


def _from_records(records: list[tuple[str, Record]]) -> Queries:
    ids = [str(n if r.get("query_id") in (None, "") else r["query_id"]) for n, (_, r) in enumerate(records)]
    ids = [printable(query_id) for query_id in ids]
    if repeated := [query_id for query_id, count in Counter(ids).items() if count > 1]:
        raise UsageError(f"query_id '{repeated[0]}' is used more than once")
    values = [record.get("query") for _, record in records]
    for (place, _), value in zip(records, values, strict=True):
        if value is None or (isinstance(value, str) and not value.strip()):
            raise UsageError(f"{place} has no query text" if len(records) > 1 else "the query is empty")
    if all(isinstance(value, str | int | float) for value in values):
        return Queries(ids, texts=[printable(str(value)) for value in values])
    try:
        return Queries(ids, vectors=_unit(np.array(values, np.float64).reshape(len(values), -1), ids))
    except UsageError:
        raise
    except (ValueError, TypeError):
        raise UsageError("queries must be all sentences, or all vectors of one width") from None


def _unit(vectors: Floats, ids: list[str]) -> Floats:
    usable = np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)
    if not usable.all():
        raise UsageError(f"the vector of query '{ids[usable.argmin()]}' is zero, NaN or infinite")
    units = np.empty(vectors.shape, np.float32)
    for at in range(0, len(vectors), VECTORS_AT_ONCE):
        units[at : at + VECTORS_AT_ONCE] = rescale(vectors[at : at + VECTORS_AT_ONCE].astype(np.float64))
    return units
