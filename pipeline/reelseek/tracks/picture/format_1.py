"""Supply each frame's familiarity, which an index of format 1 may lack. Its migration stores them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from reelseek.arrays import Floats, Ints, rescale, run_bounds, widen
from reelseek.tracks.picture.reader import PictureReader
from reelseek.tracks.picture.tables import FAMILIARITY, FAMILIARITY_COLUMN


class Format1Reader(PictureReader):
    def familiarity(self, keys: Sequence[int] | Ints) -> dict[int, Floats]:
        found = super().familiarity(keys) if FAMILIARITY in self.tables["graphs"].schema.names else {}
        return found | self._computed([key for key in keys if key not in found])

    def with_familiarity(self, graphs: pa.Table) -> pa.Table:
        """Return some whole videos' rows of `graphs`, with the column filled in."""
        keys = graphs["video_key"].to_numpy()
        found, firsts = self._computed(np.unique(keys)), set(run_bounds(keys).tolist())
        values = [
            found[key] if row in firsts and key in found else np.zeros(0, np.float32)
            for row, key in enumerate(keys.tolist())
        ]
        graphs = graphs.select([name for name in graphs.column_names if name != FAMILIARITY])
        return graphs.append_column(FAMILIARITY_COLUMN, pa.array(values, FAMILIARITY_COLUMN.type))

    def _computed(self, keys: Sequence[int] | Ints) -> dict[int, Floats]:
        if not (bank := self.bank) or "frames" not in self.tables:  # a repair may find that table lost
            return {}
        return {key: bank.familiarity(rescale(widen(frames))) for key, _, frames in self.frames(keys)}
