"""Tell numbers, dates and truth values from the way a column of text spells them."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from reelseek.tabular.limits import MAX_CELL_LENGTH
from reelseek.tabular.numbers import are_labels, read_numbers

NO_VALUE = {
    *("", "-", "--", "?", "na", "n/a", "nan", "nat", "null", "none", "unknown", "tbd", "inf", "-inf", "infinity"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "0000-00-00", "0000:00:00 00:00:00"),
}
_TRUTH = {"true": True, "false": False}


def typed(values: list[Any], separator: str | None) -> list[Any]:
    """Give the column the type that all of it spells, or else leave it. An ambiguous one raises ValueError.

    `separator` is the table's. Formats without one have numbers and truth values of their own, so their text is text.
    """
    texts = [value for value in values if isinstance(value, str) and value.lower() not in NO_VALUE]
    if not all(value is None or isinstance(value, str) for value in values):
        return values if texts else [None if isinstance(value, str) else value for value in values]
    meanings = _meanings(texts, separator) if texts else None
    return values if meanings is None else [meanings.get(value) for value in values]


def as_name(value: Any) -> str | None:
    """Give an id as text. A data frame may have turned a whole number into a float, and an empty cell into NaN."""
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"expected text, found {str(value)[:60]}")
    if value is None or value != value:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip() or None


def as_list(value: Any) -> Any:
    """Read a list that a cell spells as JSON or Python does. Any other value is left as it is."""
    if isinstance(value, str) and value.startswith(("[", "(")) and len(value) <= MAX_CELL_LENGTH:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            if isinstance(items := ast.literal_eval(value), list | tuple):
                return [list(item) if isinstance(item, tuple) else item for item in items]
    return value


def _meanings(texts: list[str], separator: str | None) -> Mapping[str, Any] | None:
    from reelseek.tabular.dates import read_dates

    distinct = list(dict.fromkeys(texts))
    if separator and (numbers := read_numbers(distinct, separator)):
        return None if are_labels(numbers) else numbers
    if separator and all(text.lower() in _TRUTH for text in distinct):
        return {text: _TRUTH[text.lower()] for text in distinct}
    return read_dates(texts)
