"""Turn what the user names (files, folders, globs, manifests) into a list of videos."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from reelseek.errors import ReelseekError, UsageError
from reelseek.progress import Progress, silent
from reelseek.sources.entries import Entry, Listing, locate, to_uri
from reelseek.sources.features import FEATURE_SUFFIXES, FeatureReader
from reelseek.sources.folders import Excluder, split_glob, walk, walk_objects
from reelseek.sources.manifests import read_manifest
from reelseek.storage.addresses import is_remote, split_address
from reelseek.storage.birth import birth_ns
from reelseek.storage.clients import check_reachable
from reelseek.storage.listing import has_objects
from reelseek.tabular import TABLE_SUFFIXES, TEXT_SUFFIXES
from reelseek.tabular.reader import UNSUPPORTED_SUFFIXES

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf"),
    *(".flv", ".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".mpe", ".m2v", ".vob", ".tod", ".mxf", ".dv"),
    *(".ogv", ".ogm", ".gif", ".rm", ".rmvb", ".wtv", ".dav", ".y4m", ".h264", ".264", ".h265", ".265", ".hevc"),
}
# Sound files are opened too, so that one taken for a video is reported and does not just vanish.
AUDIO_SUFFIXES = {".mp3", ".m4a", ".ogg", ".wma", ".mka"}
_FILE_SUFFIXES = VIDEO_SUFFIXES | AUDIO_SUFFIXES | FEATURE_SUFFIXES | TEXT_SUFFIXES | TABLE_SUFFIXES


def list_sources(
    sources: Iterable[str | os.PathLike[str]],
    *,
    features: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
    into: Listing | None = None,
    here: str = "",
) -> Listing:
    """List the videos. A source that yields nothing readable goes under `problems`; a malformed manifest raises.

    `here` stands in for the working directory, in exclusions and manifests.
    """
    listing, excluded, birth_of = into or Listing(), Excluder(exclude, here), cache(birth_ns)
    with FeatureReader() as reader:
        for given in sources:
            source, kind, found = _expand(os.fspath(given), features, excluded, listing, here)
            entries: list[Entry] = []
            for entry in found:
                entry.named = kind in ("file", "manifest")
                if not is_remote(entry.path):
                    entry.folder_birth_ns = birth_of(os.path.dirname(entry.path))
                entries.extend(reader.videos_in(entry) if features else [entry])
                if len(entries) % 256 == 0:
                    progress("Scanning", len(listing.entries) + len(entries), None)
            if any(entry.size is not None for entry in entries):
                listing.scanned[source] = kind
                for entry in entries:
                    listing.add(entry)
            else:
                listing.empty.add(source)
                listing.problems.setdefault(source, _why_nothing(kind, entries, features))
    return listing


def count_passed_over(listing: Listing) -> dict[str, int]:
    """Count the other files in the scanned folders by suffix, most first."""
    total = Counter[str]()
    for counts in listing.passed_over.values():
        total.update(counts)
    return dict(total.most_common())


def _expand(
    given: str, features: bool, excluded: Excluder, listing: Listing, here: str
) -> tuple[str, str, Iterator[Entry]]:
    path, pattern = locate(given), list[str]()
    suffix, folder = os.path.splitext(path)[1].lower(), os.path.dirname(path)
    check_reachable(path)
    if remote := is_remote(path):  # what is not an object is a prefix, unless it is named like a file
        exists = bool(split_address(path)[1]) and not Entry(path, path).stat().problem
        is_folder = not exists and (given.endswith("/") or suffix not in _FILE_SUFFIXES)
    else:
        exists, is_folder = os.path.lexists(path), os.path.isdir(path)
    if not exists and re.search(r"[*?[]", given) and not (remote and "*" not in given and has_objects(path)):
        path, pattern = split_glob(path if remote else given)
    source = to_uri(os.path.join(path, *pattern))
    if pattern or is_folder:
        suffixes = FEATURE_SUFFIXES if features else VIDEO_SUFFIXES | AUDIO_SUFFIXES
        if named := pattern and re.search(r"\.\w+$", pattern[-1]):  # a glob may ask for a suffix that we do not know
            suffixes = suffixes | {named[0].lower()}
        scan = walk_objects if remote else walk
        entries = scan(path, pattern, source=source, suffixes=suffixes, excluded=excluded, listing=listing)
        return source, "glob" if pattern else "folder", entries
    if suffix in FEATURE_SUFFIXES and not features:
        raise UsageError(f"{given} holds features, not video: index it with --features")
    if suffix in TEXT_SUFFIXES | TABLE_SUFFIXES and exists:
        kind, entries = "manifest", _listed_in(path, source, listing, here)
    else:
        kind, entries = "file", iter([Entry(path, source).stat()])
    return source, kind, (entry for entry in entries if not excluded(entry.path, _below(entry.path, folder)))


def _listed_in(manifest: str, source: str, listing: Listing, here: str) -> Iterator[Entry]:
    """Read a manifest. A sidecar or document, as `index *` may name, is a source that gives nothing."""
    try:
        yield from list(read_manifest(manifest, here))
    except ReelseekError as error:
        if os.path.splitext(manifest)[1].lower() not in UNSUPPORTED_SUFFIXES | {".json"}:
            raise
        listing.problems[source] = str(error).removeprefix(manifest).lstrip(":, ")


def _below(path: str, folder: str) -> str:
    if is_remote(path) or is_remote(folder):
        return path.removeprefix(f"{folder}/")
    return os.path.relpath(path, os.path.commonpath([path, folder]))


def _why_nothing(kind: str, entries: list[Entry], features: bool) -> str:
    if not entries:
        return f"no {'features' if features else 'videos'} found"
    if kind == "file":
        return str(entries[0].problem)
    return f"none of its {len(entries)} files can be read; the first is {entries[0].uri} ({entries[0].problem})"
