from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reelseek.retrieval.ranking import rank_videos, read_ranks
from reelseek.store.vectors import Shard


@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(1, 40), st.integers(1, 5))
def test_sharded_ranking_equals_a_plain_sort(seed, top, top_k, parts):
    rng = np.random.default_rng(seed)
    videos = [rng.integers(-2, 3, (rng.integers(1, 7), 4)).astype(np.float32) for _ in range(25)]  # ties abound
    queries, keys = rng.integers(-2, 3, (3, 4)).astype(np.float32), rng.integers(0, 25, 20)  # so do copies and gaps
    stored = rng.permutation(25)
    shards = [
        Shard(
            stored[a:b],
            np.cumsum([0, *(len(videos[k]) for k in stored[a:b])]),
            np.vstack([videos[k] for k in stored[a:b]]),
        )
        for a, b in pairwise(np.linspace(0, 25, parts + 1).astype(int))
    ]
    positions, scores = read_ranks(rank_videos(queries, shards, keys, top, top_k))
    for query, found, found_scores in zip(queries, positions, scores, strict=True):
        plain = np.array([np.sort(videos[key] @ query)[-top:].mean() for key in keys])
        assert found.tolist() == np.argsort(-plain, kind="stable")[:top_k].tolist()
        np.testing.assert_allclose(found_scores, plain[found], atol=1e-6)
