"""Index ready-made features. There is nothing to decode or encode, so it all happens in the caller's thread."""

import time
from collections import deque

import numpy as np

from reelseek.errors import BadVideoError
from reelseek.media.entries import Entry, read_error
from reelseek.media.features import FeatureReader
from reelseek.media.fingerprints import fingerprint_array
from reelseek.media.messages import Facts
from reelseek.method.settings import Method
from reelseek.runners.outcome import Outcome, finish_video

TURN_S = 0.2


class FeatureRunner:
    frames_encoded = 0

    def __init__(self, entries: list[Entry], fps: float, method: Method, width: int | None, precision: str) -> None:
        self._waiting, self._total = deque(entries), len(entries)
        self._fps, self._method, self._width, self._precision = fps, method, width, precision
        self._reader = FeatureReader()

    def collect(self) -> list[Outcome]:
        outcomes, until = [], time.monotonic() + TURN_S
        while self._waiting and time.monotonic() < until:
            outcomes.append(self._run(self._waiting.popleft()))
        return outcomes

    def _run(self, entry: Entry) -> Outcome:
        try:
            vectors = self._reader.read(entry)
            if vectors.shape[1] != self._width:
                raise BadVideoError(f"its features are {vectors.shape[1]} wide, and the index's are {self._width}")
        except BadVideoError as error:
            return Outcome(entry, Facts(failure=str(error)))
        except OSError as error:
            return Outcome(entry, Facts(failure=read_error(error), retry=True))
        facts = Facts(fingerprint=fingerprint_array(vectors), duration_s=len(vectors) / self._fps)
        times_s = np.arange(len(vectors)) / self._fps
        return finish_video(entry, facts, times_s, vectors.astype(self._precision), self._method)

    def share_done(self) -> float:
        return 1 - len(self._waiting) / self._total

    def close(self) -> None:
        self._reader.__exit__()
