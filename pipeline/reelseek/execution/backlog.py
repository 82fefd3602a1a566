"""Keep the videos that wait for a decoder. A long one is cut into pieces, which several decoders share."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Generic, TypeVar

from reelseek.decoding.messages import DecodeResult
from reelseek.sources.entries import Entry

PIECE_S = 300.0

Output = TypeVar("Output")


@dataclass(frozen=True)
class Piece:
    entry: Entry
    weight: float  # its share of the file's bytes
    start_s: float = 0.0
    end_s: float = math.inf
    part_s: float | None = None  # its decoder may cut it into pieces this long, and keep the first
    urgency: float = 0.0  # its share of all that was left when it was taken


@dataclass
class _Video(Generic[Output]):
    cuts_s: list[float] = field(default_factory=list)
    done: dict[float, tuple[DecodeResult, Output]] = field(default_factory=dict)  # by start


class Backlog(Generic[Output]):
    """Tracks the pieces of each video. An `Output` is a piece's vectors, or a reference to them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        ordered = sorted(entries, key=lambda entry: -(entry.size or 0))  # no large file is left for last
        self.waiting = deque(Piece(entry, entry.size or 1, part_s=PIECE_S) for entry in ordered)
        self.total = self.left = sum(piece.weight for piece in self.waiting)
        self._open: dict[str, _Video[Output]] = {}

    def share_done(self, weight_under_way: float) -> float:
        return 1 - max(self.left - weight_under_way, 0) / max(self.total, 1)

    def with_urgency(self, piece: Piece) -> Piece:
        return replace(piece, urgency=piece.weight / max(self.left, 1))

    def cut(self, piece: Piece, cuts_s: list[float]) -> None:
        video = self._open.setdefault(piece.entry.uri, _Video())
        if cuts_s and not video.cuts_s:  # a decoder that starts again announces them again
            video.cuts_s, weight = cuts_s, piece.weight / (len(cuts_s) + 1)
            self.waiting.extendleft(Piece(piece.entry, weight, *span) for span in pairwise([*cuts_s, math.inf]))

    def finish(self, piece: Piece, decoded: DecodeResult, output: Output) -> tuple[DecodeResult, list[Output]] | None:
        """Record a piece. If it was its video's last, return the video's result and its pieces' outputs in order."""
        self.cut(piece, decoded.cuts_s)
        video = self._open[piece.entry.uri]
        video.done[piece.start_s] = decoded, output
        self.left -= (piece.entry.size or 1) / (len(video.cuts_s) + 1)
        if len(video.done) <= len(video.cuts_s):
            return None
        del self._open[piece.entry.uri]
        all_decoded, outputs = zip(*(video.done[start_s] for start_s in sorted(video.done)), strict=True)
        if video.cuts_s and (any(decoded.failure for decoded in all_decoded) or all_decoded[0].cuts_s != video.cuts_s):
            self.redo(piece.entry)  # only one pass over all of it can tell what is wrong, and where
            return None
        return replace(all_decoded[0], duration_s=max(decoded.duration_s for decoded in all_decoded)), list(outputs)

    def redo(self, entry: Entry) -> None:
        """Start a finished video again, in one piece."""
        self.waiting.appendleft(Piece(entry, entry.size or 1))
        self.left += entry.size or 1
