from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reelseek.tracks.picture.scanning import scan
from reelseek.tracks.picture.tables import Shard
from reelseek.tracks.ranking import Candidates, TopK, rank_videos, read_ranks


@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(1, 40), st.integers(1, 5), st.sampled_from([3, 20]))
def test_sharded_ranking_equals_a_plain_sort(seed, top, top_k, parts, count):
    rng = np.random.default_rng(seed)
    videos = [rng.integers(-2, 3, (rng.integers(1, 7), 4)).astype(np.float32) for _ in range(25)]  # ties abound
    queries, keys = rng.integers(-2, 3, (count, 4)).astype(np.float32), rng.integers(0, 25, 20)  # so do copies and gaps
    stored = rng.permutation(25)
    shards = [
        Shard(
            stored[a:b],
            np.cumsum([0, *(len(videos[k]) for k in stored[a:b])]),
            np.vstack([videos[k] for k in stored[a:b]]),
        )
        for a, b in pairwise(np.linspace(0, 25, parts + 1).astype(int))
    ]
    scan(shards, 1 << 20, board := TopK(queries, Candidates(keys), top, top_k), size=4)
    positions, scores = read_ranks(board.ranks())
    np.testing.assert_equal(read_ranks(rank_videos(queries, shards, Candidates(keys), top, top_k)), (positions, scores))
    for query, found, found_scores in zip(queries, positions, scores, strict=True):
        plain = np.array([np.sort(videos[key] @ query)[-top:].mean() for key in keys])
        assert found.tolist() == np.argsort(-plain, kind="stable")[:top_k].tolist()
        np.testing.assert_allclose(found_scores, plain[found], atol=1e-6)
