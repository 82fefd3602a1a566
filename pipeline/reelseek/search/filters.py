"""Apply a user's SQL condition to the videos."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from reelseek.arrays import Ints
from reelseek.database.videos import BUILT_IN
from reelseek.errors import UsageError

FILTER_COLUMNS = ["uri", "video_id", "duration_s", "width", "height", "recorded_at", "file_size", "frame_count"]
MAX_FILTER_LENGTH = 1_000_000

# Lance's own filters ignore trailing words, read "camera" as a string and refuse '2024-05-01' as a date.
_SEALED = {"enable_external_access": False, "autoinstall_known_extensions": False, "autoload_known_extensions": False}


def quoted(text: str, mark: str = "'") -> str:
    """Return the text as a SQL string, or as a column's name if `mark` is a double quote."""
    return mark + text.replace(mark, 2 * mark) + mark


def one_of(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({','.join(map(quoted, values))})"


def matching_rows(videos: pa.Table, where: str) -> Ints:
    """Return the positions of the videos that satisfy the condition, in order."""
    import duckdb

    if len(where) > MAX_FILTER_LENGTH:
        raise UsageError(f"the filter is longer than the limit of {MAX_FILTER_LENGTH:,} characters")
    names = FILTER_COLUMNS + videos.column_names[len(BUILT_IN) :]
    table = videos.select(names)
    if "path" not in names:
        table = table.append_column("path", videos["uri"])
    try:
        with duckdb.connect(config=dict(_SEALED)) as database:
            found = database.from_arrow(table.append_column("_row", pa.array(np.arange(len(videos))))).filter(where)
            return np.sort(np.asarray(found.select("_row").fetchnumpy()["_row"]))
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"wrong filter ({where[:200]}): {cause}\nText and dates go in 'single quotes'. "
            f"The columns are: {', '.join(table.column_names)}"
        ) from error
