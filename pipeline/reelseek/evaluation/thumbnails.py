"""Small pictures from an indexed video. The decoder's process imports this module, so it stays light."""

from collections.abc import Sequence
from functools import partial

from reelseek.arrays import Pixels
from reelseek.errors import BadVideoError
from reelseek.media.decoder import Decoder
from reelseek.media.entries import read_error, to_path
from reelseek.media.excerpts import ExcerptRequest
from reelseek.media.framing import Framing
from reelseek.media.messages import Chunk, Facts
from reelseek.places.files import look
from reelseek.tabular import Record

SHAPE = Framing(height=144, width=256, resize_mode="longest", fill_color=255)

Thumbnail = tuple[float, Pixels]


def read_thumbnails(video: Record, times_s: Sequence[float]) -> list[Thumbnail]:
    """The pictures nearest to these times, in order of time, for a row of the videos table. Raises BadVideoError."""
    if video["width"] is None:
        raise BadVideoError("the index holds only this video's ready-made features")
    try:
        file = look(to_path(video["uri"]))
    except OSError as error:
        raise BadVideoError(f"the video is offline ({read_error(error)})") from error
    if file.size != video["file_size"]:
        raise BadVideoError("the file has changed since it was indexed")
    request = ExcerptRequest(file.path, 1.0, SHAPE, fingerprint=False, choose=partial(_choose, list(times_s)))
    with Decoder() as decoder:
        *messages, facts = decoder.decode(request)
    assert isinstance(facts, Facts)
    if not (chunks := [message for message in messages if isinstance(message, Chunk)]):
        raise BadVideoError(facts.failure or "no frame of it could be decoded")
    return [thumbnail for chunk in chunks for thumbnail in zip(chunk.times_s.tolist(), chunk.pixels, strict=True)]


def _choose(times_s: list[float], count: int, rate: float, height: int, width: int) -> tuple[list[int], Framing]:
    return sorted({min(round(time_s * rate), count - 1) for time_s in times_s}), SHAPE
