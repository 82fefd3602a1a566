"""Write hits' moments as MP4 files."""

import hashlib
import os
import re
import shutil
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory

from reelseek.decoding.decoder import Decoder
from reelseek.errors import BadVideoError
from reelseek.export.result_files import open_output
from reelseek.export.results import Clip, Hit
from reelseek.export.transcoding import write_clip
from reelseek.progress import Progress
from reelseek.sources.originals import find_original
from reelseek.storage.files import open_file, stat_file
from reelseek.tabular import Record

LABEL_BYTES = 120  # a file's name may have 255


def clip_name(video_id: str, start_s: float, end_s: float) -> str:
    """Return a name of letters, digits and a few marks that no shell, header or file system minds."""
    kept = (c if unicodedata.category(c)[0] in "LMN" else "_" for c in unicodedata.normalize("NFC", video_id))
    label = re.sub("_+", "_", "".join(kept)).encode()[:LABEL_BYTES].decode(errors="ignore").strip("_")
    return f"{label or 'video'}-{start_s:.1f}s-{end_s:.1f}s.mp4"


def export_clips(hits: Sequence[Hit], videos: Mapping[str, Record], folder: str, progress: Progress) -> list[Clip]:
    """Write the clips, given the hits' rows by URI. One that cannot be made has an `error`, and the others go on."""
    wanted = [
        (f"{rank:0{max(len(str(len(hits))), 2)}d}-{position}", hit, moment)
        for rank, hit in enumerate(hits, 1)
        for position, moment in enumerate(hit.moments, 1)
    ]
    clips: list[Clip] = []
    with Decoder() as decoder, TemporaryDirectory(prefix="reelseek-") as scratch:
        for number, hit, moment in wanted:
            progress("Writing clips", len(clips), len(wanted))
            span, draft = (moment.start_s, moment.end_s), f"{scratch}/clip.mp4"
            try:
                if hit.uri not in videos:
                    raise BadVideoError("the video is not in the index")
                decoder.run(partial(write_clip, find_original(videos[hit.uri]), *span, draft))
            except BadVideoError as error:
                clips.append(Clip(hit.uri, *span, None, str(error)))
            else:
                path = _store(draft, f"{folder}/{number}-{clip_name(hit.video_id, *span)}")
                clips.append(Clip(hit.uri, *span, path, None))
    return clips


def _store(draft: str, wished: str) -> str:
    """Copy to the first name that is free or holds the same bytes, so that nothing is overwritten or written twice."""
    for number in count(1):
        path = wished if number == 1 else f"{wished.removesuffix('.mp4')}-{number}.mp4"
        if os.path.lexists(path) and not os.path.isfile(path):
            continue
        try:
            if stat_file(path).size == stat_file(draft).size and _digest(path) == _digest(draft):
                break
        except (FileNotFoundError, NotADirectoryError):
            with open(draft, "rb") as source, open_output(path) as target:
                shutil.copyfileobj(source, target)
            break
    return path


def _digest(path: str) -> bytes:
    with open_file(path) as file:
        return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
