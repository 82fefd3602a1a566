"""Write videos' vectors as Lance fragments. Workers do this without the lease: only a commit makes them count."""

from dataclasses import dataclass

import pyarrow as pa

from reelseek.database.tables import Fragment, write_fragment
from reelseek.method.video import EmbeddedVideo
from reelseek.tracks.picture.tables import to_tables, vector_schemas

FRAGMENT_FRAMES = 40_000  # at 512 values each, a shard that upkeep has no need to merge


@dataclass(frozen=True, slots=True)
class Written:
    """What a video's row needs to know of its content."""

    key: int
    frame_count: int
    moment_count: int

    @classmethod
    def of(cls, key: int, video: EmbeddedVideo) -> "Written":
        return cls(key, len(video.times_s), len(video.moments))


@dataclass(frozen=True)
class Target:
    folder: str
    names: dict[str, str]  # of the tables to write, by role
    width: int
    precision: str

    def schemas(self) -> dict[str, pa.Schema]:
        return {role: s for role, s in vector_schemas(self.width, self.precision).items() if role in self.names}

    def write(self, videos: dict[int, EmbeddedVideo]) -> dict[str, Fragment]:
        """One fragment per table, so that no video is split."""
        tables = to_tables(videos, self.schemas())
        return {role: write_fragment(self.folder, self.names[role], table) for role, table in tables.items()}
