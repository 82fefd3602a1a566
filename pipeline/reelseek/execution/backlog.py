"""The videos that wait for a decoder. A long one is cut into pieces, so that no decoder is left with it alone."""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Generic, TypeVar

from reelseek.decoding.messages import DecodeResult
from reelseek.sources.entries import Entry

PIECE_S = 300.0

Part = TypeVar("Part")


@dataclass(frozen=True)
class Piece:
    entry: Entry
    weight: float  # its share of the file's bytes
    start_s: float = 0.0
    end_s: float = math.inf
    part_s: float | None = None  # its decoder may cut it into pieces this long, and keep the first
    urgency: float = 0.0  # its share of all that was left when it was taken


@dataclass
class _Video(Generic[Part]):
    cuts_s: list[float] = field(default_factory=list)
    done: dict[float, tuple[DecodeResult, Part]] = field(default_factory=dict)  # by start


class Backlog(Generic[Part]):
    """A `Part` is a piece's vectors, or the way to them."""

    def __init__(self, entries: list[Entry]) -> None:
        ordered = sorted(entries, key=lambda entry: -(entry.size or 0))  # no large file is left for last
        self.waiting = deque(Piece(entry, entry.size or 1, part_s=PIECE_S) for entry in ordered)
        self.total = self.left = sum(piece.weight for piece in self.waiting)
        self._open: dict[str, _Video[Part]] = {}

    def take(self) -> Piece | None:
        if not self.waiting:
            return None
        piece = self.waiting.popleft()
        return replace(piece, urgency=piece.weight / max(self.left, 1))

    def cut(self, piece: Piece, cuts_s: list[float]) -> None:
        video = self._open.setdefault(piece.entry.uri, _Video())
        if cuts_s and not video.cuts_s:  # a decoder that starts again announces them again
            video.cuts_s, weight = cuts_s, piece.weight / (len(cuts_s) + 1)
            self.waiting.extendleft(Piece(piece.entry, weight, *span) for span in pairwise([*cuts_s, math.inf]))

    def finish(self, piece: Piece, decoded: DecodeResult, part: Part) -> tuple[DecodeResult, list[Part]] | None:
        """The video's facts and parts, once this was its last piece."""
        self.cut(piece, decoded.cuts_s)
        video = self._open[piece.entry.uri]
        video.done[piece.start_s] = decoded, part
        self.left -= (piece.entry.size or 1) / (len(video.cuts_s) + 1)
        if len(video.done) <= len(video.cuts_s):
            return None
        del self._open[piece.entry.uri]
        all_decoded, parts = zip(*(video.done[start_s] for start_s in sorted(video.done)), strict=True)
        if video.cuts_s and (any(decoded.failure for decoded in all_decoded) or all_decoded[0].cuts_s != video.cuts_s):
            self.redo(piece.entry, part_s=None)  # only one pass over all of it can tell what is wrong, and where
            return None
        return replace(all_decoded[0], duration_s=max(decoded.duration_s for decoded in all_decoded)), list(parts)

    def redo(self, entry: Entry, part_s: float | None) -> None:
        """Start a finished video again."""
        self.waiting.appendleft(Piece(entry, entry.size or 1, part_s=part_s))
        self.left += entry.size or 1
