"""The actor that decodes and encodes: one pipeline, on one GPU or a few cores."""

import threading
from collections import deque
from dataclasses import dataclass, field

from reelseek.database.root import Settings
from reelseek.decoding.messages import DecodeResult
from reelseek.execution.backlog import Piece
from reelseek.execution.outcome import Frames, join_frames
from reelseek.execution.pipeline import Pipeline
from reelseek.execution.ray.actors import share_of_cores
from reelseek.execution.ray.visibility import check_index, unseen
from reelseek.tracks.picture.index_model import bind_model

TURN_S = 0.25
SHORT_FRAMES = 100


@dataclass
class Turn:
    """What an actor tells the driver. The vectors go beside it, to the object store."""

    room: int = 0  # for more pieces
    cuts: list[tuple[Piece, list[float]]] = field(default_factory=list)
    finished: list[tuple[Piece, DecodeResult, int]] = field(default_factory=list)  # with the number of frames
    frames_encoded: int = 0  # so far
    weight_under_way: float = 0.0
    complaints: dict[str, str] = field(default_factory=dict)


class Encoder:
    def __init__(self, settings: Settings, folder: str, probe_path: str, cores: int | None) -> None:
        """With no `cores` it takes one GPU's share of its node's."""
        self._settings, self._folder, self._probe_path = settings, folder, probe_path
        self._cores = cores or share_of_cores()
        self._pipeline: Pipeline | None = None
        self._waiting: deque[Piece] = deque()
        self._turn, self._vectors, self._lock = Turn(), list[Frames](), threading.Lock()
        self._idle: set[int] = set()  # the decoders' threads that have found nothing to take
        self._hungry = threading.Event()

    def exchange(self, pieces: list[Piece]) -> tuple[Turn, list[Frames]]:
        """Take new pieces, work for a moment or until a decoder has run out, and hand back what has been finished."""
        if self._pipeline is None:
            check_index(self._folder, self._probe_path)
            settings, model = bind_model(self._settings)
            self._pipeline = Pipeline(self, model, settings.fps, settings.precision, settings.method, self._cores)
            self._pipeline.run()
            return Turn(room=self._cores), []
        self._waiting.extend(pieces)
        self._hungry.wait(TURN_S)
        self._hungry.clear()
        if self._pipeline.errors:
            raise self._pipeline.errors[0]
        with self._lock:
            turn, vectors, self._turn, self._vectors = self._turn, self._vectors, Turn(), []
            # Only short pieces are held in store: a long one might keep this actor busy when all others are done.
            short = sum(frames <= SHORT_FRAMES for *_, frames in turn.finished)
            turn.room = len(self._idle) + 2 * short - len(self._waiting)
        turn.frames_encoded, turn.weight_under_way = self._pipeline.frames_encoded, self._pipeline.weight_under_way()
        turn.complaints = unseen((piece.entry, decoded) for piece, decoded, _ in turn.finished)
        return turn, vectors

    def take(self) -> Piece | None:
        with self._lock:
            if self._waiting:
                self._idle.discard(threading.get_ident())
                return self._waiting.popleft()
            if threading.get_ident() not in self._idle:
                self._idle.add(threading.get_ident())
                self._hungry.set()
            return None

    def cut(self, piece: Piece, cuts_s: list[float]) -> None:
        with self._lock:
            self._turn.cuts.append((piece, cuts_s))

    def finish(self, piece: Piece, decoded: DecodeResult, frames: Frames) -> None:
        frames = frames and [join_frames(frames)]  # a few large arrays travel far faster than many small ones
        with self._lock:
            self._turn.finished.append((piece, decoded, len(frames[0][0]) if frames else 0))
            self._vectors.append(frames)
