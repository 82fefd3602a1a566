"""Read JSON: an object on each line, or a list of them."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from reelseek.tabular.limits import MAX_NESTING
from reelseek.tabular.table import Row, RowError, as_record, column_names

_BETWEEN = re.compile(r"[\s,]*")
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"


def json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each value at the top level, with the line on which it starts."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (between := _BETWEEN.match(text, end)) and between.end() < len(text):
        line, start = line + text.count("\n", start, between.end()), between.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise RowError(line, _TOO_DEEP) from None
        except ValueError as error:
            raise RowError(line, f"not valid JSON ({error})") from error
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets > MAX_NESTING and not isinstance(value, str) and _is_too_deep(value):
            raise RowError(line, _TOO_DEEP)
        yield line, value


def json_rows(text: str, column: str) -> Iterator[Row]:
    """Yield the records. In a file that is one list they are numbered by position, and a string is `column`."""
    values = json_values(text)
    first = list(islice(values, 2))
    rows: Iterable[tuple[int, Any]] = chain(first, values)
    if len(first) == 1 and isinstance(items := first[0][1], list):
        rows = enumerate(({column: item} if isinstance(item, str) else item for item in items), 1)
    names_of = lru_cache(column_names)
    for number, row in rows:
        if not isinstance(row, dict):
            raise RowError(number, f"expected a JSON object, found {json.dumps(row)[:40]}")
        yield number, as_record(names_of(tuple(row)), row.values())


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [member for some in members for member in some if isinstance(member, dict | list)]
    return bool(level)
