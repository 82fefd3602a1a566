"""Turn what the user names (files, folders, globs, manifests) into a list of videos."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from reelseek.errors import UsageError
from reelseek.media.entries import Entry, Listing, local_path, to_uri
from reelseek.media.features import FEATURE_SUFFIXES, FeatureReader
from reelseek.media.folders import Excluder, split_glob, walk
from reelseek.media.manifests import read_manifest
from reelseek.progress import Progress, silent
from reelseek.tabular import TABLE_SUFFIXES, TEXT_SUFFIXES

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf"),
    *(".flv", ".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".mpe", ".m2v", ".vob", ".tod", ".mxf", ".dv"),
    *(".ogv", ".ogm", ".gif", ".rm", ".rmvb", ".wtv", ".dav", ".y4m", ".h264", ".264", ".h265", ".265", ".hevc"),
}
# Sound files are opened too, so that one taken for a video is reported and does not just vanish.
AUDIO_SUFFIXES = {".mp3", ".m4a", ".ogg", ".wma", ".mka"}


def list_sources(
    sources: Iterable[str | os.PathLike[str]],
    *,
    features: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> Listing:
    """A source that yields nothing readable is listed under `problems`. A malformed manifest raises."""
    listing, excluded = Listing(), Excluder(exclude)
    with FeatureReader() as reader:
        for given in sources:
            source, kind, found = _expand(os.fspath(given), features, excluded, listing.problems)
            entries: list[Entry] = []
            for entry in found:
                entries.extend(reader.videos_in(entry) if features else [entry])
                if len(entries) % 256 == 0:
                    progress("Scanning", len(listing.entries) + len(entries), None)
            if any(entry.size is not None for entry in entries):
                listing.scanned[source] = kind
                for entry in entries:
                    listing.add(entry)
            else:
                listing.problems.setdefault(source, _why_nothing(kind, entries, features))
    return listing


def _expand(
    given: str, features: bool, excluded: Excluder, problems: dict[str, str]
) -> tuple[str, str, Iterator[Entry]]:
    path, pattern = local_path(given), list[str]()
    suffix, folder = os.path.splitext(path)[1].lower(), os.path.dirname(path)
    if not os.path.lexists(path) and re.search(r"[*?[]", given):
        path, pattern = split_glob(given)
    source = to_uri(os.path.join(path, *pattern))
    if pattern or os.path.isdir(path):
        suffixes = FEATURE_SUFFIXES if features else VIDEO_SUFFIXES | AUDIO_SUFFIXES
        if named := pattern and re.search(r"\.\w+$", pattern[-1]):  # a glob may ask for a suffix that we do not know
            suffixes = suffixes | {named[0].lower()}
        entries = walk(path, pattern, source=source, suffixes=suffixes, excluded=excluded, problems=problems)
        return source, "glob" if pattern else "folder", entries
    if suffix in FEATURE_SUFFIXES and not features:
        raise UsageError(f"{given} holds features, not video: index it with --features")
    if suffix in TEXT_SUFFIXES | TABLE_SUFFIXES and os.path.exists(path):
        kind, entries = "manifest", read_manifest(path)
    else:
        kind, entries = "file", iter([Entry(path, source).look()])
    return source, kind, (entry for entry in entries if not excluded(entry.path, _below(entry.path, folder)))


def _below(path: str, folder: str) -> str:
    return os.path.relpath(path, os.path.commonpath([path, folder]))


def _why_nothing(kind: str, entries: list[Entry], features: bool) -> str:
    if not entries:
        return f"no {'features' if features else 'videos'} found"
    if kind == "file":
        return str(entries[0].problem)
    return f"none of its {len(entries)} files can be read; the first is {entries[0].uri} ({entries[0].problem})"
