"""Read labels: users' own tables, and the annotation files of the public benchmarks."""

import ast
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from reelseek.errors import ReelseekError
from reelseek.grounding.files import MAX_INTERVALS, is_number
from reelseek.grounding.intervals import Interval
from reelseek.media.entries import locate, printable
from reelseek.media.spellings import AmbiguousError, typed
from reelseek.places.clients import check_reachable
from reelseek.tabular import TABLE_SUFFIXES, TEXT_SUFFIXES, Record, column_name, read_json, read_records

# Ours first; then those of TVR and QVHighlights, and others that are common.
VIDEO = ("video_id", "video_ids", "vid_name", "vid", "video", "uri")
QUERY = ("query", "desc", "caption", "sentence", "text", "description")
QUERY_ID = ("query_id", "desc_id", "qid")
INTERVALS = ("gt_intervals", "ts", "relevant_windows")
START, END = (
    tuple(edge + unit for unit in ("_s", "", "_time", "_sec", "_seconds", "_time_s")) for edge in ("start", "end")
)
PUBLISHED = "published intervals"  # taken as they are, since some benchmarks have a few that end before they start

CHARADES_LINE = re.compile(r"(\S+)\s+(\S+)\s+(\S+?)\s*##(.*)")
PRVR_LINE = re.compile(r"((\S+?)#(?:enc#)?\d+)\s+(.*)")
NUMERAL = re.compile(r"\d[\d.,\s]*")
CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")

Row = tuple[str, Record]  # with its place in the file


@dataclass(frozen=True)
class Label:
    id: str
    text: str | None
    videos: dict[str, list[Interval]] = field(default_factory=dict)  # the correct ones, each with any intervals


def read_labels(location: str | os.PathLike[str]) -> list[Label]:
    """Rows with one query_id are one query. Those with none are numbered from 0, as in `retrieve`."""
    check_reachable(path := locate(location))
    rows, separator = _read_rows(path)
    labels, numbered = dict[str, Label](), set[str]()
    try:
        numbers = _spelled_times([record for _, record in rows], separator)
    except AmbiguousError as error:
        raise ReelseekError(f"{path}: {error}; write times with a decimal point in a comma-separated file") from error
    for position, (place, record) in enumerate(rows):
        try:
            query_id = _name(_value(record, QUERY_ID))
            text = _name(next((record[name] for name in QUERY if name in record), None))
            if query_id is None:
                numbered.add(query_id := str(position))
            if query_id in labels and (query_id in numbered or labels[query_id].text != text):
                raise ValueError(f"query_id '{query_id}' already belongs to another query")
            label, intervals = labels.setdefault(query_id, Label(query_id, text)), _intervals(record, numbers)
            for video in _videos(record):
                label.videos.setdefault(video, []).extend(intervals)
        except (ValueError, OverflowError) as error:
            raise ReelseekError(f"{path}, {place}: {error}") from error
    if not labels:
        raise ReelseekError(f"{path} holds no labels")
    return list(labels.values())


def video_names(labels: Iterable[Label]) -> list[str]:
    return sorted({name for label in labels for name in label.videos})


def _read_rows(path: str) -> tuple[list[Row], str | None]:
    """With the separator, if the file is CSV."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in TABLE_SUFFIXES:
        records, separator = read_records(path, *VIDEO)
        return [(f"row {number}", record) for number, record in records], separator
    if suffix in {*TEXT_SUFFIXES, ".json"}:
        return list((_json_rows if suffix == ".json" else _text_rows)(path)), None
    raise ReelseekError(f"{path}: labels must be a .jsonl, .csv, .tsv, .parquet, .json or .txt file")


def _text_rows(path: str) -> Iterator[Row]:
    """Charades-STA's lines, which are given the ids that they have in the PRVR layout; or that layout's own."""
    seen = Counter[str]()
    for number, record in read_records(path, "line")[0]:
        if match := PRVR_LINE.fullmatch(record["line"]):
            yield f"row {number}", dict(zip(("query_id", "video_id", "query"), match.groups(), strict=True))
        elif match := CHARADES_LINE.fullmatch(record["line"]):
            video, start, end, text = match.groups()
            yield f"row {number}", _published(video, seen[video], text, [start, end])
            seen[video] += 1
        else:
            raise ReelseekError(
                f"{path}, row {number}: expected 'VIDEO START END##sentence' or 'VIDEO#enc#N sentence', found "
                f"'{record['line'][:60]}'; a table with headings must be named .csv or .tsv"
            )


def _json_rows(path: str) -> Iterator[Row]:
    """ActivityNet Captions, or a list of records."""
    content = read_json(path)
    if not isinstance(content, dict | list):
        raise ReelseekError(f"{path} must hold a list of records, or an object keyed by video id")
    for key, entry in content.items() if isinstance(content, dict) else enumerate(content, 1):
        record = {column_name(name): value for name, value in entry.items()} if isinstance(entry, dict) else {}
        if isinstance(content, list):
            yield f"record {key}", record
            continue
        sentences, times = record.get("sentences"), record.get("timestamps")
        if not (isinstance(sentences, list) and isinstance(times, list) and len(sentences) == len(times)):
            raise ReelseekError(
                f"{path}, video '{key}': expected the lists 'sentences' and 'timestamps', of one length, as in "
                "ActivityNet Captions; a file with a record on each line must be named .jsonl"
            )
        for number, (text, interval) in enumerate(zip(sentences, times, strict=True)):
            yield f"video '{key}'", _published(str(key), number, text, interval)


def _published(video: str, number: int, text: Any, interval: Any) -> Record:
    return {"query_id": f"{video}#enc#{number}", "video_id": video, "query": text, PUBLISHED: [interval]}


def _value(record: Record, names: Iterable[str]) -> Any:
    return next((record[name] for name in names if record.get(name) not in (None, "")), None)


def _name(value: Any) -> str | None:
    """A spreadsheet or a data frame may have turned a whole number into a float."""
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"expected text, found {str(value)[:60]}")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else printable(str(value)).strip() or None


def _unpacked(value: Any) -> Any:
    """A list that a CSV cell spells as JSON or Python does."""
    if isinstance(value, str) and value.startswith(("[", "(")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(value)
    return value


def _videos(record: Record) -> list[str]:
    given = _unpacked(_value(record, VIDEO))
    if videos := [name for name in map(_name, given if isinstance(given, list | tuple) else [given]) if name]:
        return videos
    raise ValueError("no video is named; give 'video_id' or 'video_ids'")


def _intervals(record: Record, numbers: dict[str, Any]) -> list[Interval]:
    given = _unpacked(_value(record, (PUBLISHED, *INTERVALS)))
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


def _spelled_times(records: list[Record], separator: str | None) -> dict[str, Any]:
    """The start and end cells as numbers. They are read together, since one `1,5` tells what `1,125` means."""
    cells = (_value(record, names) for record in records for names in (START, END))
    texts = [cell for cell in dict.fromkeys(filter(lambda c: isinstance(c, str), cells)) if NUMERAL.fullmatch(cell)]
    either_mark = separator == ";" or any("," in text for text in texts)
    return dict(zip(texts, typed(texts, ";" if either_mark else ","), strict=True))


def _seconds(value: Any, numbers: dict[str, Any]) -> float:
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
