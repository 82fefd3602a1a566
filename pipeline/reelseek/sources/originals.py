"""Find the file behind a row of the videos table."""

from dataclasses import dataclass
from functools import lru_cache

from reelseek.errors import BadVideoError
from reelseek.sources.entries import home_uri, read_error, to_path
from reelseek.sources.fingerprints import fingerprint_video
from reelseek.storage.files import File, stat_file
from reelseek.tabular import Record


@dataclass(frozen=True)
class Original:
    file: File
    duration_s: float  # as measured when it was indexed


def find_original(video: Record) -> Original:
    """Return the file, or raise BadVideoError unless it is at hand and has the content that was indexed."""
    if video["width"] is None:
        raise BadVideoError("the index holds only this video's ready-made features")
    try:
        file = stat_file(to_path(home_uri(video["uri"], video["fingerprint"])))
        is_same = _has_content(file, video)
    except OSError as error:
        raise BadVideoError(f"the video is offline ({read_error(error)})") from error
    if not is_same and video["missing_since"]:
        raise BadVideoError("the video is offline, and another file has its path")
    if not is_same:
        raise BadVideoError("the file has changed since it was indexed")
    return Original(file, video["duration_s"])


def _has_content(file: File, video: Record) -> bool:
    """Compare by the recorded stamp, unless it is that of a later version which failed. Read the file if in doubt."""
    if not (video["index_state"] == "indexed" and video["failure_reason"]):
        if file.size != video["file_size"]:
            return False
        same_ctime = video["file_ctime_ns"] in (None, file.ctime_ns)
        if same_ctime and (file.mtime_ns, file.etag) == (video["file_mtime_ns"], video["file_etag"]):
            return True
    return bool(_fingerprint(file.path, file.size, file.mtime_ns, file.etag, file.ctime_ns) == video["fingerprint"])


@lru_cache(4096)
def _fingerprint(path: str, size: int, mtime_ns: int, etag: str | None, ctime_ns: int | None) -> str:
    return fingerprint_video(File(path, size, mtime_ns, etag, ctime_ns))
