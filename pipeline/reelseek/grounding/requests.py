"""A file of requests: each a video and a query, with ground truth if it is known."""

import os
from dataclasses import dataclass
from pathlib import Path

from reelseek.grounding.files import duration_of, intervals_of, read_lines, shown
from reelseek.grounding.intervals import Interval
from reelseek.grounding.work import Question
from reelseek.media.entries import locate, to_path
from reelseek.tabular import Record


@dataclass(frozen=True)
class Request:
    record: Record  # the line, with any fields of the user's own
    path: str
    question: Question
    truth: list[Interval] | None


def read_requests(path: Path) -> dict[str, Request]:
    def convert(request_id: str, record: Record) -> Request:
        video, query, duration_s = _text(record, "video_path"), _text(record, "query"), duration_of(record)
        if "\0" in video:
            raise ValueError(f"video_path {shown(video)} is not a path")
        if "://" in (video := to_path(video)):
            video = locate(video)
        else:
            video = os.path.realpath(path.parent / os.path.expanduser(video))
        truth = intervals_of(record, "gt_intervals", duration_s)
        return Request(record, video, Question(request_id, query, duration_s), truth)

    return read_lines(path, convert)


def _text(record: Record, name: str) -> str:
    if name not in record:
        raise ValueError(f"no '{name}' column; found {', '.join(record)}")
    if not isinstance(value := record[name], str) or not value.strip():
        raise ValueError(f"{name} must be text that is not blank, not {shown(value)}")
    return value
