"""Read a Parquet file, once its unpacked size is known to be within the limits."""

from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelseek.tabular.limits import MAX_BYTES, check_shape, check_unpacked
from reelseek.tabular.table import Table, as_record, column_names

ROWS_AT_ONCE = 8192

_TEXT_TYPES = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def read_parquet(file: BinaryIO) -> Table:
    parquet = pq.ParquetFile(file)
    names = column_names(parquet.schema_arrow.names)
    check_shape(parquet.metadata.num_rows, len(names))
    _check_unpacked_size(file, parquet.metadata)
    rows = zip(*(column.to_pylist() for column in parquet.read().columns), strict=True)
    return Table.of(enumerate((as_record(names, values) for values in rows), 1), names)


def _check_unpacked_size(file: BinaryIO, metadata: Any) -> None:
    """Check the size that the file states, then measure the values still packed, since repeats are stored once.

    The counts in each column's own metadata go unused, since asking for damaged ones aborts the process.
    """
    groups, leaves = range(metadata.num_row_groups), list(map(metadata.schema.column, range(metadata.num_columns)))
    check_unpacked(sum(metadata.row_group(group).total_byte_size for group in groups), MAX_BYTES)
    packed = pq.ParquetFile(file, read_dictionary=[leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"])
    size = 0
    for group in groups:
        for batch in packed.iter_batches(ROWS_AT_ONCE, [group]):
            size += sum(map(_unpacked_bytes, batch.columns))
            check_unpacked(size, MAX_BYTES)


def _unpacked_bytes(array: Any) -> int:
    if pa.types.is_dictionary(array.type) and array.type.value_type in _TEXT_TYPES:
        return 8 * len(array) + (pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_unpacked_bytes, array.flatten()))
    return _unpacked_bytes(array.values) if hasattr(array, "values") else max(array.nbytes, 8 * len(array))
