"""Find where in a video a query matches, from its similarity to each frame."""

import numpy as np

from reelseek.arrays import Floats

SPANS = 3
# A frame counts towards a span above a bar, set this share of the way from the video's mean similarity to its best.
# It rises with length: in a long video, minutes of faint likeness would otherwise outweigh the moment itself.
RISES, RISES_AT_S = (0.1, 0.5), (30, 180)
BLOCKED = -4.0  # lower than any gain that cosines can give


def find_spans(similarities: Floats, times_s: Floats, duration_s: float) -> Floats:
    """[queries, SPANS, 3] of start, end and score, best first; rows of NaN where there are fewer.

    `similarities` is [queries, frames]. A span is a run of frames with the largest sum above a bar.
    The best span's score is its mean similarity; a later one's lies between that and the bar, in proportion to its sum.
    """
    count, length = similarities.shape
    rows, frames = np.arange(count), np.arange(length)
    mean = similarities.mean(axis=1, dtype=np.float64)
    rise = np.interp(np.log(duration_s), np.log(RISES_AT_S), RISES)
    bar = mean + rise * (similarities.max(axis=1) - mean) - 1e-6  # so that a still video is one span
    gains = similarities - bar[:, None]
    edges_s = np.concatenate([[0], (times_s[:-1] + times_s[1:]) / 2, [duration_s]])
    spans, sums = np.full((count, SPANS, 3), np.nan), np.zeros((count, length + 1))
    for rank in range(SPANS):
        np.cumsum(gains, axis=1, out=sums[:, 1:])
        lowest = np.minimum.accumulate(sums, axis=1)
        stops = (sums - lowest).argmax(axis=1)
        starts = (sums == lowest[rows, stops][:, None]).argmax(axis=1)
        if rank == 0:
            best_lengths = np.maximum(stops - starts, 1)
        scores = bar + (sums[rows, stops] - sums[rows, starts]) / best_lengths
        found = stops > starts
        spans[found, rank] = np.stack([edges_s[starts], edges_s[stops], scores], axis=1)[found]
        gains[(frames >= starts[:, None]) & (frames < stops[:, None])] = BLOCKED
    return spans
