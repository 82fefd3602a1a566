"""Read a file of requests: each a video and a query, with ground truth if it is known."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from reelseek.grounding.batch.files import duration_of, intervals_of, required, rows_by_id, shown
from reelseek.grounding.intervals import Interval
from reelseek.grounding.work import Question
from reelseek.sources.listed_paths import ListedPaths, file_column
from reelseek.storage.addresses import is_remote
from reelseek.tabular.column_types import as_list
from reelseek.tabular.headings import FILE, QUERY, QUERY_ID
from reelseek.tabular.numbers import read_numbers
from reelseek.tabular.reader import naming_faults, read_table
from reelseek.tabular.table import Record, Table

DURATION, TRUTH = "source_duration_s", "gt_intervals"


@dataclass(frozen=True)
class GroundingRequest:
    record: Record  # the row, with any fields of the user's own
    path: str
    question: Question
    truth: list[Interval] | None


def read_requests(path: Path) -> dict[str, GroundingRequest]:
    table, files = read_table(path, ("video_path", *FILE)), ListedPaths([str(path.parent)])

    def convert(request_id: str, record: Record) -> GroundingRequest:
        video, query, duration_s = _text(record, "video_path"), _text(record, "query"), duration_of(record)
        if "\0" in video:
            raise ValueError(f"video_path {shown(video)} is not a path")
        video = files.locate(video)
        question, truth = Question(request_id, query, duration_s), intervals_of(record, TRUTH, duration_s)
        return GroundingRequest(record, video if is_remote(video) else os.path.realpath(video), question, truth)

    with naming_faults(path):
        if table.rows and not table.headed:
            raise ValueError("it has no header with the columns request_id, video_path and query")
        table = _with_usual_names(table)
        if table.separator:
            _read_cells(table, table.separator)
    return rows_by_id(table, path, convert)


def _with_usual_names(table: Table) -> Table:
    wanted = (("request_id", *QUERY_ID), QUERY, [DURATION], [TRUTH])
    usual = {table.column(names): names[0] for names in wanted} | {file_column(table, "video_path"): "video_path"}
    rows = [(number, {usual.get(name, name): value for name, value in row.items()}) for number, row in table.rows]
    return replace(table, columns=[usual.get(name, name) for name in table.columns], rows=rows)


def _read_cells(table: Table, separator: str) -> None:
    """Replace the text of each duration and list of intervals by what a JSON file would hold."""
    texts = [text for text in table.values(DURATION) if text and text[0].isdigit()]
    numbers = read_numbers(texts, separator)
    if numbers is None:
        raise ValueError(f"{DURATION} must hold only numbers of seconds, all with one decimal mark")
    for _, record in table.rows:
        if DURATION in record:
            record[DURATION] = numbers.get(record[DURATION], record[DURATION])
        if TRUTH in record:
            record[TRUTH] = as_list(record[TRUTH])


def _text(record: Record, name: str) -> str:
    if not isinstance(value := required(record, name), str) or not value.strip():
        raise ValueError(f"{name} must be text that is not blank, not {shown(value)}")
    return value
