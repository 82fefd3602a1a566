"""Collect an answer token by token, and end it early when the stop rule says so."""

from reelseek.grounding.model.parser import stop_reason
from reelseek.grounding.model.prompt import Prompter


class Answer:
    def __init__(self, prompter: Prompter) -> None:
        self._prompter = prompter
        self._forced: list[int] = []
        self.ids: list[int] = []  # without the end token
        self.pieces: list[str] = []  # each token's text
        self.stop_reason: str | None = None
        self.ended = False

    @property
    def forced_id(self) -> int | None:
        """Return the token that must come next, whatever the model prefers."""
        return self._forced[0] if self._forced else None

    def write(self, preferred: int) -> None:
        token = self._forced.pop(0) if self._forced else preferred
        if token in self._prompter.end_ids:
            self.ended = True
            return
        self.ids.append(token)
        self.pieces.append(self._prompter.text([token]))
        if not self.stop_reason and "]" in self.pieces[-1] and (reason := stop_reason("".join(self.pieces))):
            self.stop_reason, self._forced = reason, list(self._prompter.closing_ids)
