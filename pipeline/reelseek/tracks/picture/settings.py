"""Hold the picture track's settings."""

from dataclasses import dataclass
from typing import TypeVar

from reelseek.method.settings import METHODS, Method


@dataclass(frozen=True)
class Settings:
    """Records how the picture's vectors were made."""

    model: str | None = None
    model_digest: str | None = None
    fps: float = 1.0
    method: Method = METHODS["default"]
    width: int | None = None
    precision: str = "float16"  # of frames; more if they came ready-made
    bank: str | None = None  # its name; none unless the method uses one and the model is known

    def __str__(self) -> str:
        return f"model {self.model or 'unnamed'}, fps {self.fps:g}, method {self.method.name}"

    def has_frames_of(self, other: "Settings") -> bool:
        return (self.model_digest, self.fps) == (other.model_digest, other.fps)


AnySettings = TypeVar("AnySettings", bound=Settings)  # changing the settings of a track gives a track
