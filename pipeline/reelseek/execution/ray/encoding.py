"""Index videos on Ray. The driver hands out pieces and passes on references: it reads no picture and no vector.

backlog ─ pieces ─► encoder actors ─ vectors, in the object store ─► folding tasks ─ fragments ─► the writer
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import ray
from ray.exceptions import ObjectLostError, RayError

from reelseek.database.content import FRAGMENT_FRAMES
from reelseek.database.generation import Generation
from reelseek.decoding.messages import DecodeResult
from reelseek.execution.backlog import Backlog, Piece
from reelseek.execution.batches import MAX_BATCH
from reelseek.execution.outcome import Outcome, fold_frames
from reelseek.execution.ray.actors import MAX_DEATHS, POLL_S, TOKEN_CPUS, ActorPool, Member
from reelseek.execution.ray.encoder import Encoder, Turn
from reelseek.execution.ray.storing import Storing, killed_its_workers
from reelseek.execution.ray.visibility import check_unseen, worker_errors
from reelseek.method.video import Recipe
from reelseek.sources.entries import Entry

BATCH_S = 5.0  # the longest that an encoded video waits for company
WORTH_A_NODE_S = 120.0  # of work left
WIND_DOWN_S = 20.0

Part = tuple[Any, int, int] | None  # a turn's vectors in the object store, the piece's place there, and its frames


def _fold(recipe: Recipe, videos: Sequence[tuple[Entry, DecodeResult, list[Part]]]) -> Iterator[Outcome]:
    """Leaves out a video whose vectors went down with their node."""
    fetch = cache(ray.get)
    for entry, decoded, parts in videos:
        with suppress(ObjectLostError):
            yield fold_frames(entry, decoded, [run for p in parts if p for run in fetch(p[0])[p[1]]], recipe)


class EncodingRunner:
    def __init__(self, entries: list[Entry], generation: Generation, probe_path: str, elastic: bool) -> None:
        assert generation.settings
        self._arguments = generation.settings, generation.target.folder, probe_path
        self._backlog = Backlog[Part](entries)
        self._storing = Storing(partial(_fold, generation.recipe()), generation, probe_path, TOKEN_CPUS)
        self._fleet = ActorPool(self._spawn, elastic)
        self._vectors: dict[Member, Any] = {}  # the other half of each member's call
        self._last: dict[Member, Turn] = {}
        self._deaths: Counter[str] = Counter()
        self._batch: list[tuple[Entry, DecodeResult, list[Part]]] = []
        self._batch_frames, self._batch_due = 0, 0.0
        self._began: float | None = None  # when the first actor answered
        self.frames_encoded = 0

    def collect(self) -> list[Outcome]:
        backlog, storing = self._backlog, self._storing
        self._fleet.resize(len(backlog.waiting), self._seconds_left() > WORTH_A_NODE_S)
        for member in self._fleet.answered(POLL_S, also=storing.running):
            self._serve(member)
        encoding = backlog.waiting or any(member.held for member in self._fleet.members)
        if not encoding or time.monotonic() > self._batch_due:
            self._close_batch()
        storing.launch(max(self._fleet.cpus // 2, 1))
        while storing.left_out:
            backlog.redo(storing.left_out.pop()[0], part_s=None)
        return storing.collect(0)

    def wind_down(self) -> list[Outcome]:
        self._close_batch()
        outcomes, until = list[Outcome](), time.monotonic() + WIND_DOWN_S
        while (self._storing.waiting or self._storing.running) and time.monotonic() < until:
            self._storing.launch(max(self._fleet.cpus, 2))
            outcomes += self._storing.collect(POLL_S)
        return outcomes

    def share_done(self) -> float:
        under_way = sum(turn.weight_under_way for member, turn in self._last.items() if member.held)
        return 1 - max(self._backlog.left - under_way, 0) / self._backlog.total

    def close(self) -> None:
        self._fleet.close()
        self._storing.close()

    def _seconds_left(self) -> float:
        done = self.share_done()
        return 0.0 if self._began is None else (time.monotonic() - self._began) * (1 - done) / max(done, 0.01)

    def _spawn(self, options: dict[str, Any], cores: int | None) -> tuple[Any, Any]:
        actor = _ENCODER.options(**options).remote(*self._arguments, cores)
        return actor, actor.exchange.options(num_returns=2).remote([])[0]

    def _call(self, member: Member, pieces: list[Piece]) -> None:
        member.held |= {(piece.entry.uri, piece.start_s): piece for piece in pieces}
        member.call, self._vectors[member] = member.actor.exchange.options(num_returns=2).remote(pieces)

    def _serve(self, member: Member) -> None:
        try:
            with worker_errors():
                turn: Turn = ray.get(member.call)
        except RayError as error:
            return self._on_death(member, error)
        check_unseen(turn.complaints)
        member.started, self._began = True, self._began or time.monotonic()
        self.frames_encoded += turn.frames_encoded - self._last.get(member, Turn()).frames_encoded
        self._last[member] = turn
        for piece, cuts_s in turn.cuts:
            self._backlog.cut(piece, cuts_s)
        for place, (piece, decoded, frames) in enumerate(turn.finished):
            del member.held[piece.entry.uri, piece.start_s]
            self._finish(piece, decoded, (self._vectors[member], place, frames))
        return self._call(member, [] if member.leaving else self._next_pieces(member, turn.room))

    def _next_pieces(self, member: Member, room: int) -> list[Piece]:
        """None while folding lags. A video whose workers keep dying goes alone, so that it takes no others along."""
        waiting, pieces = self._backlog.waiting, list[Piece]()
        if len(self._storing.waiting) > 1 or any(self._is_suspect(piece) for piece in member.held.values()):
            return pieces
        while len(pieces) < room and waiting:
            if self._is_suspect(waiting[0]):
                return pieces if pieces or member.held else [waiting.popleft()]
            pieces.extend(filter(None, [self._backlog.take()]))
        return pieces

    def _is_suspect(self, piece: Piece) -> bool:
        return self._deaths[piece.entry.uri] >= MAX_DEATHS // 2

    def _on_death(self, member: Member, error: RayError) -> None:
        self._fleet.on_death(member, error)
        self._deaths.update({piece.entry.uri for piece in member.held.values()})
        for piece in member.held.values():
            if self._deaths[piece.entry.uri] >= MAX_DEATHS:
                self._finish(piece, killed_its_workers(), None)
            else:
                self._backlog.waiting.appendleft(piece)

    def _finish(self, piece: Piece, decoded: DecodeResult, part: Part) -> None:
        if whole := self._backlog.finish(piece, decoded, part):
            self._batch_due = self._batch_due if self._batch else time.monotonic() + BATCH_S
            self._batch.append((piece.entry, *whole))
            self._batch_frames += sum(part[2] for part in whole[1] if part)
            if self._batch_frames >= FRAGMENT_FRAMES or len(self._batch) >= 2 * MAX_BATCH:
                self._close_batch()

    def _close_batch(self) -> None:
        if self._batch:
            self._storing.waiting.append(self._batch)
            self._batch, self._batch_frames = [], 0


_ENCODER: Any = ray.remote(Encoder)
