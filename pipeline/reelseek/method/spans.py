"""Find where in a video a query matches, from its similarity to each frame and from where the picture changes."""

import numpy as np

from reelseek.arrays import Floats, Ints

SPANS = 3
# A frame counts towards a span above a threshold, this share of the way from the video's mean similarity to its best.
# It rises with length: in a long video, minutes of faint likeness would otherwise outweigh the moment itself.
RISES, RISES_AT_S = (0.25, 0.55), (30, 180)
ANCHORED_FROM_S = 180  # a video this long has so many faint stretches that its best span must hold its best frame
# A span's log-odds add up these:
PER_SECOND = 2.5  # times the gain over the threshold, as a share of the distance from the mean to the best...
FAINT = 0.015  # ...and this, so that a video with no clear best gives little evidence
CLEAR = 0.1  # but of no more than this, so that a stark contrast outweighs any cut
AT_AN_EDGE, WITHIN = 5.0, -0.5  # times the change between frames there
CHANGE_AT_ENDS = 0.25  # a video begins and ends with a cut
LIKELY = 0.2  # of the likeliest frame's chance of being in the span


def find_spans(similarities: Floats, changes: Floats, edges_s: Floats, repeats: Floats) -> Floats:
    """Return [hits, SPANS, 3] of start, end and score, best first; rows of NaN where there are fewer.

    Each argument has a row for each hit. `similarities` is [hits, frames], and `changes` lie between the frames.
    `edges_s` and `repeats` come from `frame_extents`: a frame that stays long counts as many.
    The best span holds the frames that are likely to be in the moment, and its score is its mean similarity. A later
    one is the run with the largest sum above the threshold in what remains, and its score lies between the threshold
    and the score before it, in proportion to that sum.
    """
    count, length = similarities.shape
    hits, frames, durations_s, total = np.arange(count), np.arange(length), edges_s[:, -1], repeats.sum(axis=1)
    mean = np.vecdot(similarities, repeats) / total
    height = np.maximum(similarities.max(axis=1) - mean, 0)
    threshold = mean + np.interp(np.log(durations_s), np.log(RISES_AT_S), RISES) * height
    gains = (similarities - threshold[:, None]) * repeats
    weight = PER_SECOND * np.minimum(durations_s / total, 1) / np.minimum(height + FAINT, CLEAR)
    anchors = np.where(durations_s >= ANCHORED_FROM_S, similarities.argmax(axis=1), -1)
    wanted = (_chances(gains * weight[:, None], changes, anchors) - LIKELY) * repeats
    blocked = -1 - 2 * height * total  # more than any run can gain
    spans, scores = np.full((count, SPANS, 3), np.nan), np.full(count, np.inf)
    for rank in range(SPANS):
        starts, stops = best_runs(gains - 1e-6 * repeats if rank else wanted)
        inside = (frames >= starts[:, None]) & (frames < stops[:, None])
        if rank == 0:
            best_lengths = repeats.sum(axis=1, where=inside)
        scores = np.minimum(scores, threshold + gains.sum(axis=1, where=inside) / best_lengths)
        found = stops > starts
        spans[found, rank] = np.stack([edges_s[hits, starts], edges_s[hits, stops], scores], axis=1)[found]
        np.copyto(gains, blocked[:, None], where=inside)
    return spans


def best_runs(gains: Floats) -> tuple[Ints, Ints]:
    """Return each row's half-open run with the largest sum. It is empty if no gain is positive."""
    sums = _sums_before(gains)
    lowest = np.minimum.accumulate(sums, axis=1)
    stops = (sums - lowest).argmax(axis=1)
    return (sums == lowest[np.arange(len(sums)), stops][:, None]).argmax(axis=1), stops


def _chances(evidence: Floats, changes: Floats, anchors: Ints) -> Floats:
    """Return each frame's chance of being in the span, over the likeliest frame's.

    Log-odds are a term for the start plus a term for the stop, so two running sums weigh every possible span.
    Only the spans that hold a row's anchor frame count, unless that is -1.
    """
    ends = np.full(len(changes), CHANGE_AT_ENDS)
    edges = AT_AN_EDGE * np.column_stack([ends, changes, ends])
    crossed, sums = WITHIN * _sums_before(changes), _sums_before(evidence)
    begun = np.logaddexp.accumulate(edges[:, :-1] - crossed - sums[:, :-1], axis=1)
    unfinished = np.logaddexp.accumulate((edges[:, 1:] + crossed + sums[:, 1:])[:, ::-1], axis=1)[:, ::-1]
    anchored = anchors >= 0
    for terms in (begun, unfinished) if anchored.any() else ():
        at_best = np.take_along_axis(terms, anchors[:, None], axis=1)
        np.minimum(terms, at_best, out=terms, where=anchored[:, None])
    odds = begun + unfinished
    return np.exp(odds - odds.max(axis=1, keepdims=True))


def _sums_before(values: Floats) -> Floats:
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums
