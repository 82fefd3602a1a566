"""Find the spans of many hits. Each video's frames are read once, for all the queries that found it."""

from collections import deque
from itertools import pairwise

import numpy as np

from reelseek.arrays import SHORTEST_LENGTH, Floats, Ints, widen
from reelseek.method.spans import SPANS, find_spans
from reelseek.method.timing import frame_extents
from reelseek.parallel import single_threaded_blas
from reelseek.tracks.picture.reader import PictureReader

SIMILARITIES_AT_ONCE = 1 << 20
VIDEOS_AT_ONCE = 8192


def find_hit_spans(hits: tuple[Ints, Floats, Ints], reader: PictureReader, vectors: Floats) -> tuple[Floats, Floats]:
    """Return the spans as [hits, SPANS, 3], and the most by which a frame's cosine exceeds its familiarity, or NaN.

    The hits come sorted by key, as their keys, their videos' durations and their queries.
    """
    keys, durations_s, queries = hits
    spans, margins = np.empty((len(keys), SPANS, 3)), np.empty(len(keys))
    discount = reader.settings.method.discount

    def find_together(group: list[tuple[range, Floats, Floats]]) -> None:
        """Find the spans in videos of one length, as a call costs far more than a short video's arithmetic."""
        ranges, products, per_frame = zip(*group, strict=True)
        videos, some = np.repeat(np.arange(len(group)), list(map(len, ranges))), np.concatenate(ranges)
        squares, neighbours, familiarity, times_s = np.array(per_frame).transpose(1, 0, 2)
        lengths = np.maximum(np.sqrt(squares), SHORTEST_LENGTH)
        changes = 1 - neighbours[:, :-1] / (lengths[:, :-1] * lengths[:, 1:])
        cosines, familiar = np.concatenate(products) / lengths[videos], familiarity[videos]
        margins[some] = (cosines - familiar).max(axis=1) if reader.settings.bank else np.nan
        edges_s, repeats = frame_extents(times_s, durations_s[[own.start for own in ranges]], reader.settings.fps)
        spans[some] = find_spans(cosines - discount * familiar, changes[videos], edges_s[videos], repeats[videos])

    def read_videos(group: Ints) -> None:
        waiting, held, stored = dict[int, list[tuple[range, Floats, Floats]]](), 0, reader.familiarity(group)
        owned = dict(zip(group.tolist(), pairwise(keys.searchsorted([*group, group[-1] + 1]).tolist()), strict=True))
        for key, times_s, frames in reader.frames(group):
            per_frame, frames = np.zeros((4, len(frames))), widen(frames)
            per_frame[0], per_frame[1, :-1] = np.vecdot(frames, frames), np.vecdot(frames[:-1], frames[1:])
            per_frame[2], per_frame[3] = stored[key] if reader.settings.bank else 0, times_s
            (first, stop), step = owned[key], max(SIMILARITIES_AT_ONCE // len(frames), 1)
            for some in (range(at, min(at + step, stop)) for at in range(first, stop, step)):
                products = vectors[queries[some.start : some.stop]] @ frames.T
                waiting.setdefault(len(frames), []).append((some, products, per_frame))
                if (held := held + products.size) >= SIMILARITIES_AT_ONCE:
                    deque(map(find_together, waiting.values()), 0)
                    waiting, held = {}, 0
        deque(map(find_together, waiting.values()), 0)

    with single_threaded_blas():  # the products are small, and BLAS's idle threads would spin
        distinct = np.unique(keys)
        for at in range(0, len(distinct), VIDEOS_AT_ONCE):
            read_videos(distinct[at : at + VIDEOS_AT_ONCE])
    return spans, margins
