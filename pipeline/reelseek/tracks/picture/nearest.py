"""Find one query's best videos through the vector index, and score them exactly."""

import numpy as np

from reelseek.arrays import Floats, Ints
from reelseek.database.vector_index import nearest_moments
from reelseek.tracks.picture.moments import Moments
from reelseek.tracks.picture.scanning import scan
from reelseek.tracks.ranking import Candidates, TopK

MOMENTS_PER_HIT = 100
WIDENING = 8
MAX_MOMENTS = 100_000
SLACK = 0.4  # over the root of the width: several times the error in the index's scores


def rank_nearest(
    query: Floats, moments: Moments, candidates: Candidates, share: float, top: int, top_k: int
) -> Ints | None:
    """Return [1, k] ranks among the indexed shards, a `share` of which is candidates; None if only a scan can tell."""
    count, enough = round(MOMENTS_PER_HIT * max(top_k, 10) / share), 3 * top_k + 10
    while count <= MAX_MOMENTS and len(candidates) > top_k:
        addresses, estimates = nearest_moments(moments.dataset, moments.segments, query, count, share)
        keys = moments.keys_at(addresses)
        wanted = candidates.among(keys)
        firsts = wanted[np.sort(np.unique(keys[wanted], return_index=True)[1])]  # each video's best, best first
        if len(firsts) >= top_k:
            # With `top` above 1, a video's best moment only bounds its score, and says nothing of who cannot win.
            least = estimates[firsts[top_k - 1]] - SLACK / len(query) ** 0.5 if top == 1 else -np.inf
            if len(firsts) >= enough or estimates[-1] < least:
                best = TopK(query[None], candidates, top, top_k)
                scan(moments.videos_at(addresses[firsts[estimates[firsts] >= least][:enough]]), 0, best)
                return best.ranks()
        if len(addresses) < count:
            break
        count *= WIDENING
    return None
