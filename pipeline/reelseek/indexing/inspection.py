"""Read what planning needs to know of new and changed files. One that cannot be read is left to fail in the run."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from reelseek.errors import BadVideoError
from reelseek.progress import Progress
from reelseek.sources.entries import Entry
from reelseek.sources.export_mark import is_export
from reelseek.sources.features import FeatureReader
from reelseek.sources.fingerprints import fingerprint_array, fingerprint_video
from reelseek.storage.addresses import is_remote
from reelseek.storage.files import File

HASHES_AT_ONCE, REQUESTS_AT_ONCE = 4, 32
EXPORT_SUFFIXES = (".mp4", ".m4v", ".mov")  # what a renamed clip still plays as


def find_exports(entries: list[Entry]) -> set[str]:
    """Return the URIs of Reelseek's own clips, among the files that were found in folders and not named."""

    def is_clip(entry: Entry) -> bool:
        with suppress(OSError):
            return is_export(entry.path, entry.size or 0)
        return False

    found = [e for e in entries if not (e.named or e.problem) and e.path.lower().endswith(EXPORT_SUFFIXES)]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        answers = (pool.map if any(is_remote(entry.path) for entry in found) else map)(is_clip, found)
        return {entry.uri for entry, answer in zip(found, answers, strict=True) if answer}


def add_fingerprints(entries: list[Entry], progress: Progress, features: bool = False) -> None:
    def read(entry: Entry) -> None:
        with suppress(OSError, BadVideoError):
            if features:
                entry.fingerprint = fingerprint_array(reader.read(entry))
            else:
                entry.fingerprint = fingerprint_video(
                    File(entry.path, entry.size or 0, entry.mtime_ns or 0, entry.etag)
                )

    total, done = sum(entry.size or 0 for entry in entries), 0
    with FeatureReader() as reader, ThreadPoolExecutor(HASHES_AT_ONCE) as pool:
        for entry, _ in zip(entries, (map if features else pool.map)(read, entries), strict=True):
            done += entry.size or 0
            progress("Comparing", done, total)
