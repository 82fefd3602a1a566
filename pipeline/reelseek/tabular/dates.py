"""Read a column of dates, in the order of day and month that it uses."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone

from dateutil import parser

YEARS_AHEAD = 10  # a year of two digits lies at most so far in the future
ADVICE = "write dates as YYYY-MM-DD"

# dateutil makes a date of nearly anything, such as `7` or `1.2.3`, so it sees only what has a year, month and day.
_MONTH, _DAY = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}", r"\d\d?(st|nd|rd|th)?"
_YEAR, _GAP, _CLOCK = r"\d\d(\d\d)?", r"[ ,./-]{1,2}", r"\d\d?(:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?)?| ?[ap]m)"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    rf"(?P<first>\d\d?)(?P<mark>[-/.])(\d\d?(?P=mark)\d{{4}}|(?<=/)\d\d?/\d\d|(?<=\d\d.)\d\d(?P=mark)\d\d|"
    rf"\d\d?(?P=mark)\d\d(?= {_CLOCK}))",
    rf"({_DAY}({_GAP}| of ){_MONTH}|{_MONTH}{_GAP}{_DAY}( {_CLOCK})?){_GAP}{_YEAR}",
    rf"\d{{4}}{_GAP}{_MONTH}{_GAP}{_DAY}",
)
_DATE = re.compile(
    rf"((mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?({'|'.join(_DATES)})"
    rf"((T|,? |,? at ){_CLOCK}(Z| (?-i:[A-Z]{{3,4}}))?( ?[-+]\d\d?(:?\d\d)?)?)?",
    re.IGNORECASE | re.ASCII,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[ T]\d\d:)")
_RESPELLINGS = (
    (re.compile(r"\s+"), " "),
    (re.compile(r"^(\d{4})[:年](\d\d?)[:月](\d\d?)日?"), r"\1-\2-\3"),  # Exif; Chinese and Japanese
    (re.compile(r"(UTC|GMT)(?=[-+])"), ""),  # dateutil would take UTC+2 for two hours behind UTC
)


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        latest = date.today().year + YEARS_AHEAD
        return year if century_specified or year > 99 else latest - (latest - year) % 100


_PARSER = parser.parser(_Calendar())


def read_dates(texts: Sequence[str]) -> dict[str, date] | None:
    """Read each of a column's values, or none if most are not dates. If any has a time, all get one."""
    readings = {text: _readings(text) for text in dict.fromkeys(texts)}
    others = [text for text in texts if not any(readings[text])]
    if 2 * len(others) > len(texts) or (others and all(re.match(r"\d{4}-\d\d-\d\d", text) for text in readings)):
        return None  # names such as `2024-05-01 Beach` compare rightly as text
    if others:
        raise ValueError(f"'{others[0][:60]}' is not a date, unlike the other values; {ADVICE}, or leave it empty")
    dates = _in_one_order(readings)
    if any(isinstance(value, datetime) for value in dates.values()):
        return {text: d if isinstance(d, datetime) else datetime.combine(d, time()) for text, d in dates.items()}
    return dates


def _in_one_order(readings: dict[str, tuple[date | None, date | None]]) -> dict[str, date]:
    day_first = {text: value for text, (value, _) in readings.items() if value}
    month_first = {text: value for text, (_, value) in readings.items() if value}
    fitting = [dates for dates in (day_first, month_first) if len(dates) == len(readings)]
    if not fitting:
        one, other = (next(text for text in readings if text not in dates) for dates in (month_first, day_first))
        raise ValueError(f"'{one}' has the day first, and '{other}' the month; {ADVICE}")
    for text, value in fitting[0].items():
        if value != fitting[-1][text] and not re.search(r"\d\.\d\d?\.\d", text):  # with dots, the day comes first
            raise ValueError(f"'{text}' could mean {value} or {fitting[-1][text]}; {ADVICE}")
    return fitting[0]


def _readings(text: str) -> tuple[date | None, date | None]:
    """Read a text with the day first, and with the month first."""
    if _ISO.match(text):
        with suppress(ValueError):
            value = (date if len(text) == len("2000-01-01") else datetime).fromisoformat(text)
            return value, value
    if len(text) > 80:
        return None, None
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    if not (match := _DATE.fullmatch(text)):
        return None, None
    if not match["first"]:
        return (parsed := _parse(text, day_first=False)), parsed
    # To dateutil the order is only a hint, which it drops when the numbers do not fit.
    by_day, by_month, first = _parse(text, day_first=True), _parse(text, day_first=False), int(match["first"])
    return (
        by_day if by_day and by_day.day == first else None,
        by_month if by_month and by_month.month == first else None,
    )


def _parse(text: str, day_first: bool) -> date | None:
    try:
        moment = _PARSER.parse(text, dayfirst=day_first, tzinfos=_zone)
    except LookupError as error:
        raise ValueError(f"'{text}' has the time zone {error}, a name that may mean several; write +HH:MM") from None
    except (ValueError, OverflowError):
        return None
    return moment if re.search(r":|\d ?[ap]m", text, re.IGNORECASE) else moment.date()


def _zone(name: str | None, offset_s: int | None) -> timezone | None:
    if name and offset_s is None:
        raise LookupError(name)
    return None if offset_s is None else timezone(timedelta(seconds=offset_s))
