"""Read small pictures from an indexed video."""

from collections.abc import Sequence
from functools import partial

from reelseek.arrays import Pixels
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.framing import Framing
from reelseek.decoding.ranges import read_stills
from reelseek.sources.originals import find_original
from reelseek.tabular import Record

SHAPE = Framing(height=144, width=256, resize_mode="longest", fill_color=255)

Thumbnail = tuple[float, Pixels]


def read_thumbnails(video: Record, times_s: Sequence[float]) -> list[Thumbnail]:
    """Return the pictures on screen at these times, for a row of the videos table. Raises BadVideoError."""
    work = partial(read_stills, find_original(video), list(times_s), SHAPE)
    with Decoder() as decoder:
        return decoder.run(work)
