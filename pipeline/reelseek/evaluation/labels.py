"""Read labels: users' own tables, and the annotation files of the public benchmarks."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from reelseek.errors import ReelseekError
from reelseek.grounding.batch.files import MAX_INTERVALS, is_number
from reelseek.grounding.intervals import Interval
from reelseek.sources.entries import locate, printable
from reelseek.storage.clients import check_reachable
from reelseek.tabular.column_types import as_list, as_name
from reelseek.tabular.headings import FILE, QUERY, QUERY_ID
from reelseek.tabular.numbers import Numbers, read_numbers
from reelseek.tabular.reader import WORKBOOK_SUFFIXES, naming_faults, read_json, read_table, suffix_of
from reelseek.tabular.table import Record, Table, column_name, find_columns
from reelseek.tabular.text import as_typed

# Ours first; then those of TVR and QVHighlights, and others that are common.
VIDEO = ("video_id", "video_ids", "vid_name", "vid", "video", *FILE)
INTERVALS = ("gt_intervals", "ts", "relevant_windows")
START, END = (
    tuple(edge + unit for unit in ("_s", "", "_time", "_sec", "_seconds", "_time_s")) for edge in ("start", "end")
)
PUBLISHED = "published intervals"  # taken as they are, since some benchmarks have a few that end before they start

CHARADES_LINE = re.compile(r"(\S+)\s+(\S+)\s+(\S+?)\s*##(.*)")
PRVR_LINE = re.compile(r"((\S+?)#(?:enc#)?\d+)\s+(.*)")
NUMERAL = re.compile(r"\d[\d.,\s]*")
CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")

LocatedRecord = tuple[str, Record]  # with its location in the file


@dataclass(frozen=True)
class Label:
    id: str
    text: str | None
    videos: dict[str, list[Interval]] = field(default_factory=dict)  # the correct ones, each with any intervals


def read_labels(location: str | os.PathLike[str]) -> list[Label]:
    """Read the labels. Rows with one query_id are one query; those with none are numbered from 0, as in `retrieve`."""
    check_reachable(path := locate(location))
    rows, separator = _read_rows(path)
    labels, numbered = dict[str, Label](), set[str]()
    with naming_faults(path):
        times = [_value(record, names) for _, record in rows for names in (START, END)]
        numbers = _spelled_times(times, separator)
        if suffix_of(path) in WORKBOOK_SUFFIXES:
            _refuse_whole_minutes(times)
    for position, (location, record) in enumerate(rows):
        try:
            query_id = _name(_value(record, QUERY_ID))
            text = _name(next((record[name] for name in QUERY if name in record), None))
            text = text and as_typed(text)
            if query_id is None:
                numbered.add(query_id := str(position))
            if query_id in labels and (query_id in numbered or labels[query_id].text != text):
                raise ValueError(f"query_id '{query_id}' already belongs to another query")
            label, intervals = labels.setdefault(query_id, Label(query_id, text)), _intervals(record, numbers)
            for video in _videos(record):
                label.videos.setdefault(video, []).extend(intervals)
        except (ValueError, OverflowError) as error:
            raise ReelseekError(f"{path}, {location}: {error}") from error
    if not labels:
        raise ReelseekError(f"{path} holds no labels")
    return list(labels.values())


def video_names(labels: Iterable[Label]) -> list[str]:
    return sorted({name for label in labels for name in label.videos})


def _read_rows(path: str) -> tuple[list[LocatedRecord], str | None]:
    """Return the rows, and the table's separator."""
    if suffix_of(path) == ".json" and len(values := read_json(path)) == 1 and _is_keyed_by_video(values[0]):
        return list(_activitynet_rows(values[0], path)), None
    table = read_table(path, VIDEO)
    return list(_table_rows(table) if table.headed else _text_rows(table, path)), table.separator


def _table_rows(table: Table) -> Iterator[LocatedRecord]:
    """Give each column that has a meaning its usual spelling, and drop the others."""
    known = (*VIDEO, *QUERY, *QUERY_ID, *INTERVALS, *START, *END)
    columns = {name: found[0] for name in known if (found := find_columns(table.columns, [name]))}
    if "id" in columns:
        ids = list(map(str, table.values(columns["id"])))
        if len(set(ids)) < len(set(zip(ids, map(str, table.values(table.column(QUERY))), strict=True))):
            del columns["id"]  # different queries share one, so it numbers something else, such as the videos
    for number, record in table.rows:
        yield f"row {number}", {name: record[column] for name, column in columns.items() if column in record}


def _text_rows(table: Table, path: str) -> Iterator[LocatedRecord]:
    """Read the lines of the PRVR layout, or those of Charades-STA, which get the ids that they have in that layout."""
    seen = Counter[str]()
    for number, record in table.rows:
        line = record[VIDEO[0]]
        if match := PRVR_LINE.fullmatch(line):
            yield f"row {number}", dict(zip(("query_id", "video_id", "query"), match.groups(), strict=True))
        elif match := CHARADES_LINE.fullmatch(line):
            video, start, end, text = match.groups()
            yield f"row {number}", _published(video, seen[video], text, [start, end])
            seen[video] += 1
        else:
            raise ReelseekError(
                f"{path}, row {number}: expected 'VIDEO START END##sentence' or 'VIDEO#enc#N sentence', found "
                f"'{line[:60]}'; a table needs a header with a '{VIDEO[0]}' column"
            )


def _is_keyed_by_video(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(entry, dict) for entry in content.values())


def _activitynet_rows(content: dict[str, Record], path: str) -> Iterator[LocatedRecord]:
    for key, entry in content.items():
        record = {column_name(name): value for name, value in entry.items()}
        sentences, times = record.get("sentences"), record.get("timestamps")
        if not (isinstance(sentences, list) and isinstance(times, list) and len(sentences) == len(times)):
            raise ReelseekError(
                f"{path}, video '{key}': expected the lists 'sentences' and 'timestamps', of one length, as in "
                "ActivityNet Captions"
            )
        for number, (text, interval) in enumerate(zip(sentences, times, strict=True)):
            yield f"video '{key}'", _published(key, number, text, interval)


def _published(video: str, number: int, text: Any, interval: Any) -> Record:
    return {"query_id": f"{video}#enc#{number}", "video_id": video, "query": text, PUBLISHED: [interval]}


def _value(record: Record, names: Iterable[str]) -> Any:
    return next((record[name] for name in names if record.get(name) not in (None, "")), None)


def _name(value: Any) -> str | None:
    return (name := as_name(value)) and printable(name)


def _videos(record: Record) -> list[str]:
    given = as_list(_value(record, VIDEO))
    if videos := [name for name in map(_name, given if isinstance(given, list | tuple) else [given]) if name]:
        return videos
    raise ValueError("no video is named; give 'video_id' or 'video_ids'")


def _intervals(record: Record, numbers: Numbers) -> list[Interval]:
    given = as_list(_value(record, (PUBLISHED, *INTERVALS)))
    if given is None:
        start, end = _value(record, START), _value(record, END)
        if (start is None) != (end is None):
            raise ValueError(f"an interval needs both {START[0]} and {END[0]}")
        given = [] if start is None else [[start, end]]
    if isinstance(given, list | tuple) and given and not isinstance(given[0], list | tuple):
        given = [given]
    if not isinstance(given, list | tuple) or not all(isinstance(p, list | tuple) and len(p) == 2 for p in given):
        raise ValueError(f"intervals must be a list of [start, end] pairs of seconds, not {str(given)[:60]}")
    if len(given) > MAX_INTERVALS:
        raise ValueError(f"it has more than the limit of {MAX_INTERVALS:,} intervals")
    intervals = [(_seconds(start, numbers), _seconds(end, numbers)) for start, end in given]
    for start, end in intervals if _value(record, (PUBLISHED, *INTERVALS[1:])) is None else ():
        if not 0 <= start < end:
            raise ValueError(f"the interval [{start:g}, {end:g}] must keep to 0 <= start < end")
    return intervals


def _spelled_times(times: list[Any], separator: str | None) -> Numbers:
    """Read the start and end cells as numbers. They go together, since one `1,5` tells what `1,125` means."""
    texts = list(dict.fromkeys(time for time in times if isinstance(time, str) and NUMERAL.fullmatch(time)))
    either_mark = separator == ";" or any("," in text for text in texts)
    return read_numbers(texts, ";" if either_mark else ",") or {}


def _refuse_whole_minutes(times: list[Any]) -> None:
    """Refuse times that all lack seconds: a spreadsheet stores a typed 1:04 as an hour and four minutes."""
    clocks = [clock for time in times if time and (clock := CLOCK.fullmatch(time)) and clock[1]]
    latest = max((clock[0] for clock in clocks), default="")
    if latest.strip("0:") and all(clock[3] == "00" for clock in clocks):
        raise ValueError(f"the time {latest} may have been typed as minutes and seconds; write the times as seconds")


def _seconds(value: Any, numbers: Numbers) -> float:
    if isinstance(value, str) and (clock := CLOCK.fullmatch(value.strip())):
        hours, minutes, seconds = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    number = numbers.get(value, value) if isinstance(value, str) else value
    if isinstance(number, str | Decimal):
        with suppress(ValueError):
            number = float(number)
    if not is_number(number):
        raise ValueError(f"a time must be a number of seconds or H:MM:SS, not '{str(value)[:60]}'")
    return float(number)
