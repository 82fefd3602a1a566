"""Give a reader the index as one root names it."""

from functools import cached_property

import pyarrow as pa

from reelseek.database.root import VIDEOS, Root, TableVersion
from reelseek.database.tables import open_table
from reelseek.database.track_tables import StoredTrack
from reelseek.database.videos import read_videos


class Snapshot:
    """Holds one commit. It writes nothing and never changes, so any thread may read it."""

    def __init__(self, folder: str, root: Root) -> None:
        self.folder, self.root = folder, root
        self.tracks = {name: StoredTrack(folder, record) for name, record in root.tracks.items()}

    @cached_property
    def videos(self) -> pa.Table:
        version = self.root.catalog.get(VIDEOS)
        return read_videos(open_table(self.folder, TableVersion(VIDEOS, version)) if version else None)
