"""Tell numbers, dates and truth values from the way a column of text spells them."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime
from functools import partial
from typing import Any

Reading = Callable[[str], Any]  # raises ValueError for text that is not spelled its way

NO_VALUE = {"", "-", "na", "n/a", "nan", "null", "none", "#n/a", "#div/0!", "#value!", "#ref!"}
DATE_FORMATS = (
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
)
TIME_FORMATS = ("", " %H:%M", " %H:%M:%S")


class AmbiguousError(Exception):
    """A column can be read in two ways."""


def _number(point: str, groups: str, text: str) -> int | float:
    """A leading zero or plus sign marks a label, such as 007 or a telephone number, and so does great length."""
    whole = rf"0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}([{groups}]\d{{3}}){{1,5}}"
    if not re.fullmatch(rf"-?({whole})([{point}]\d+)?([eE][-+]\d\d?)?", text):
        raise ValueError(text)
    plain = re.sub(f"[{groups}]", "", text).replace(point, ".")
    return int(plain) if plain.lstrip("-").isdigit() else float(plain)


def _truth(text: str) -> bool:
    return bool(["false", "true"].index(text.lower()))


def _iso(text: str) -> date:
    if not re.match(r"\d{4}-\d\d-\d\d($|[ T])", text):
        raise ValueError(text)
    return date.fromisoformat(text) if len(text) == len("2000-01-01") else datetime.fromisoformat(text)


def _local(day: str, time: str, text: str) -> date:
    moment = datetime.strptime(text, day + time)
    return moment if time else moment.date()


def _groups_of_readings(separator: str | None) -> Iterator[Sequence[Reading]]:
    """In order of preference. Within a group none is preferred."""
    if separator:  # other formats have numbers and truth values of their own, so their text is meant as text
        with_point, with_comma = partial(_number, ".", ", \xa0\u202f"), partial(_number, ",", ". \xa0\u202f")
        yield from {",": [[with_point]], ";": [[with_point, with_comma]]}.get(separator, [[with_point], [with_comma]])
        yield [_truth]
    yield [_iso]
    yield [partial(_local, day, time) for day in DATE_FORMATS for time in TIME_FORMATS]


def typed(values: list[Any], separator: str | None) -> list[Any]:
    """The column as the type that all of it spells, or else unchanged. `separator` is the CSV file's."""
    if not all(value is None or isinstance(value, str) for value in values):
        return values
    texts = [text for text in dict.fromkeys(values) if text is not None and text.lower() not in NO_VALUE]
    for group in _groups_of_readings(separator) if texts else ():
        found = []
        for reading in group:
            try:
                found.append({text: reading(text) for text in texts})
            except ValueError:
                continue
        for text in texts if found else ():
            if (first := found[0][text]) != (last := found[-1][text]):
                raise AmbiguousError(f"'{text}' could mean {first} or {last}")
        if found:
            return [found[0].get(value) for value in values]
    return values
