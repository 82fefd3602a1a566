"""Take videos out of the index for good, or let them back in."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from reelseek.errors import ReelseekError
from reelseek.indexing.rows import path_of
from reelseek.media.entries import locate, to_uri
from reelseek.media.folders import is_within
from reelseek.store.videos import REMOVED, VideoRow
from reelseek.store.writer import open_writer


def remove_videos(folder: str, targets: Sequence[str | os.PathLike[str]], undo: bool) -> list[str]:
    """Returns the URIs that changed. A target that matches nothing, or is ambiguous, stops it all."""
    with open_writer(folder) as writer:
        finder = _Finder(writer.live.rows, undo)
        found = {row.uri: row for target in targets for row in finder.find(os.fspath(target))}
        changing = [row for row in found.values() if (row.index_state == REMOVED) == undo]
        for row in changing:
            if undo:
                writer.live.drop(row.uri)
            else:  # the row stays, with its fingerprint, so that later scans know the file even if it moves
                cleared = replace(row, video_key=None, frame_count=0, moment_count=0, failure_reason=None)
                writer.live.put(replace(cleared, index_state=REMOVED, retry_next_run=False, metadata={}))
        for place in () if undo else (to_uri(locate(target)) for target in targets):  # `reprocess` must not refill it
            writer.sources = {name: source for name, source in writer.sources.items() if not is_within(name, place)}
        writer.commit()
        writer.tidy()
    return sorted(row.uri for row in changing)


class _Finder:
    def __init__(self, rows: dict[str, VideoRow], undo: bool) -> None:
        self._rows, self._undo = rows, undo
        self._by_label: dict[str, list[VideoRow]] = defaultdict(list)
        for row in rows.values():
            self._by_label[row.video_id].append(row)

    def find(self, target: str) -> list[VideoRow]:
        """A URI or path, a folder, or a video_id."""
        path = locate(target)
        if exact := self._rows.get(target) or self._rows.get(to_uri(path)):
            return [exact]
        labelled = self._by_label.get(target, [])
        inside = []
        if not labelled or os.path.exists(path):
            inside = [row for row in self._rows.values() if is_within(path_of(row), path)]
        if labelled and inside:
            raise ReelseekError(f"'{target}' is both a video_id and a folder; give {labelled[0].uri} or {path}")
        if len(labelled) > 1:
            labelled = [row for row in labelled if (row.index_state == REMOVED) == self._undo] or labelled[:1]
        if len(labelled) > 1:
            some = ", ".join(sorted(row.uri for row in labelled)[:5])
            raise ReelseekError(f"{len(labelled)} videos have the id '{target}'; name one by its path: {some}")
        if not (labelled or inside):
            raise ReelseekError(f"no video in the index has the path or id '{target}'; nothing was changed")
        return labelled or inside
