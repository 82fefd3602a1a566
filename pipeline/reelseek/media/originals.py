"""Find the file behind a row of the videos table."""

from dataclasses import dataclass

from reelseek.errors import BadVideoError
from reelseek.media.entries import read_error, to_path
from reelseek.places.files import File, look
from reelseek.tabular import Record


@dataclass(frozen=True)
class Original:
    file: File
    duration_s: float  # as measured when it was indexed


def find_original(video: Record) -> Original:
    """Raises BadVideoError unless the file is at hand, and of the size that was indexed."""
    if video["width"] is None:
        raise BadVideoError("the index holds only this video's ready-made features")
    try:
        file = look(to_path(video["uri"]))
    except OSError as error:
        raise BadVideoError(f"the video is offline ({read_error(error)})") from error
    if file.size != video["file_size"]:
        raise BadVideoError("the file has changed since it was indexed")
    return Original(file, video["duration_s"])
