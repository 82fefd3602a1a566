"""Read queries from a file or from Python: sentences or ready-made vectors, each with an id."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from reelseek.arrays import Floats, rescale
from reelseek.errors import ReelseekError, UsageError
from reelseek.sources.entries import locate, printable
from reelseek.sources.features import is_hdf5, read_vectors
from reelseek.storage.addresses import is_remote
from reelseek.storage.clients import check_reachable
from reelseek.tabular.column_types import as_name
from reelseek.tabular.delimited import refuse_columns
from reelseek.tabular.headings import QUERY, QUERY_ID
from reelseek.tabular.reader import naming_faults, read_table, suffix_of
from reelseek.tabular.table import Table, column_name
from reelseek.tabular.text import as_typed
from reelseek.tracks.search import Queries

VECTORS_AT_ONCE = 4096

QueryInput: TypeAlias = str | os.PathLike[str] | Iterable[Any] | Mapping[Any, Any] | pa.Table


def as_queries(given: QueryInput) -> Queries:
    """Read the queries. A string is a file's path. Queries with no id are numbered from 0."""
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
    rows = [{column_name(str(name)): value for name, value in record.items()} for record in records]
    return _from_table(Table(list({name: None for row in rows for name in row}), list(enumerate(rows))), "query")


def _from_file(path: str) -> Queries:
    check_reachable(path)
    if not (is_remote(path) or os.path.exists(path)):
        raise ReelseekError(f"no such file of queries: {path}")
    if is_hdf5(path):
        ids, vectors, backbone = read_vectors(path)
        queries = Queries(ids, vectors=_unit(vectors, ids), backbone=backbone and str(backbone))
    elif suffix_of(path) in {".npy", ".npz"}:
        raise ReelseekError(f"{path}: query vectors must be in an HDF5, JSON or Parquet file")
    else:
        table = read_table(path, QUERY)
        with naming_faults(path):
            refuse_columns(table, "query_id, query")
            if not table.headed and table.rows and column_name(table.rows[0][1]["query"]) in ("query", "queries"):
                del table.rows[0]
            queries = _from_table(table, "row")
        queries = replace(queries, texts=queries.texts and [as_typed(text) for text in queries.texts])
    if not len(queries):
        raise ReelseekError(f"{path} holds no queries")
    return queries


def _from_table(table: Table, row_word: str) -> Queries:
    """Read a table's queries. `row_word` is what a message calls a row."""
    id_column, column = table.column(QUERY_ID), table.column(QUERY)
    try:
        ids = [printable(as_name(given) or str(number)) for number, given in enumerate(table.values(id_column))]
    except ValueError as error:
        raise UsageError(f"{id_column}: {error}") from error
    if repeated := [query_id for query_id, count in Counter(ids).items() if count > 1]:
        raise UsageError(f"{id_column} '{repeated[0]}' is used more than once")
    values = table.values(column)
    for (number, _), value in zip(table.rows, values, strict=True):
        if value is None or (isinstance(value, str) and not value.strip()):
            raise UsageError(f"{row_word} {number} has no query text" if len(values) > 1 else "the query is empty")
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
