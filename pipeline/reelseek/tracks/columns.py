"""Turn the rows that a track builds into Arrow tables."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

KEY_COLUMN = pa.field("video_key", pa.int64(), metadata={"about": "Joins videos.video_key."})


def keyed(schema: pa.Schema) -> pa.Schema:
    return schema.insert(0, KEY_COLUMN)


def to_table(videos: Mapping[int, Sequence[Any]], schema: pa.Schema) -> pa.Table:
    """Join the videos' columns, given by key, into one table that starts with `video_key`."""
    keys = np.repeat(list(videos), [len(columns[0]) for columns in videos.values()])
    joined = (
        np.concatenate(parts) if isinstance(parts[0], np.ndarray) else list(chain(*parts))
        for parts in zip(*videos.values(), strict=True)
    )
    return pa.table([keys, *map(_array, joined, schema.types)], schema=keyed(schema))


def _array(values: Any, kind: pa.DataType) -> pa.Array:
    """Convert nested NumPy arrays without a pass over their values in Python."""
    if pa.types.is_large_list(kind) and len(values):
        offsets = np.cumsum([0, *map(len, values)])
        return pa.LargeListArray.from_arrays(offsets, _array(np.concatenate(values), kind.value_type), kind)
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(_array(np.ravel(values), kind.value_type), type=kind)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return pa.array(np.asarray(values, kind.to_pandas_dtype()) if is_number else values, kind)
