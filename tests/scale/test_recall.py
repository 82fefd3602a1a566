"""The shortcuts against the exact scan, on real embeddings."""

import numpy as np
import pytest
import torch

from probes import assert_same_results, snapshot
from reelseek.database import vector_index
from reelseek.tracks.picture import nearest, prefilters, scoring, searcher


def recall(found, exact):
    """Also checks that the videos that both found have the same scores and moments."""
    shares = []
    for ours, theirs in zip(found, exact, strict=True):
        true = {hit["uri"]: hit for hit in theirs}
        assert len(ours) == len(theirs)
        for hit in (hit for hit in ours if hit["uri"] in true):
            assert hit["score"] == pytest.approx(true[hit["uri"]]["score"], abs=2e-6)
            assert hit["moments"][0] == pytest.approx(true[hit["uri"]]["moments"][0], abs=2e-6)
        shares.append(np.mean([hit["uri"] in true for hit in ours]))
    return np.mean(shares)


def results(index, queries, **options):
    return index.retrieve(queries, **options)["results"].to_pylist()


def spy(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(function(*arguments)) or calls[-1])
    return calls


@pytest.mark.parametrize(
    "where", [None, "duration_s > 30", "video_id LIKE 'real%'", "video_id LIKE '%7' AND video_id LIKE 'mixed%'"]
)
def test_single_searches_find_what_the_scan_does(large, charades, monkeypatch, where):
    monkeypatch.setattr(vector_index, "PARTITION_MOMENTS", 320)
    monkeypatch.setattr(searcher, "NEAREST_FROM_MOMENTS", 1000)
    queries, used = charades[1][::30], spy(monkeypatch, searcher, "rank_nearest")
    exact = results(large, queries, where=where, exact=True)
    assert not used
    found = [results(large, query[None], where=where)[0] for query in queries]
    assert sum(ranks is not None for ranks in used) == len(queries)
    assert recall(found, exact) >= 0.98


def test_a_search_that_the_index_cannot_serve_is_scanned(large, charades, monkeypatch):
    query = charades[1][:1]
    for options in ({"where": "video_id = 'real5'"}, {"top_k": 5000}):
        assert_same_results(large.retrieve(query, **options), large.retrieve(query, exact=True, **options))
    monkeypatch.setattr(nearest, "MOMENTS_PER_HIT", 0.1)
    rounds = spy(monkeypatch, nearest, "nearest_moments")
    assert recall(results(large, query), results(large, query, exact=True)) >= 0.9
    assert len(rounds) > 1


@pytest.mark.parametrize("where", [None, "duration_s > 30"])
def test_a_batch_finds_what_the_exact_scan_does(large, charades, monkeypatch, where):
    monkeypatch.setattr(scoring, "LARGE_FROM_PRODUCTS", 0)
    monkeypatch.setenv("REELSEEK_DEVICE", "cpu")
    queries, made = charades[1][:1000], spy(monkeypatch, prefilters, "sketch_prefilter")
    exact = results(large, queries, where=where, exact=True)
    assert not made
    assert recall(results(large, queries, where=where), exact) >= 0.999
    assert isinstance(made[0], prefilters.Sketch)


def test_the_exact_scan_equals_a_plain_product(large, charades):
    queries, stored = charades[1][:100].astype(np.float64), snapshot(large)
    scores = np.hstack([np.maximum.reduceat(s.products(queries), s.bounds[:-1], 1) for s in stored.moments.shards()])
    expected = -np.sort(-scores / np.linalg.norm(queries, axis=1, keepdims=True))[:, :10]
    found = [[hit["score"] for hit in hits] for hits in results(large, queries, exact=True)]
    np.testing.assert_allclose(found, expected, atol=2e-6)


@pytest.mark.parametrize("worth", [0, 9])
def test_queries_with_nothing_in_common_lose_nothing(large, monkeypatch, worth):
    monkeypatch.setattr(scoring, "LARGE_FROM_PRODUCTS", 0)
    monkeypatch.setattr(prefilters, "WORTH", worth)
    monkeypatch.setenv("REELSEEK_DEVICE", "cpu")
    queries, made = np.random.default_rng(0).normal(size=(400, 512)), spy(monkeypatch, prefilters, "sketch_prefilter")
    assert recall(results(large, queries), results(large, queries, exact=True)) >= 0.999
    assert (made == [None]) == (worth == 0)


def test_a_cpu_without_int8_finds_as_much(large, charades, monkeypatch):
    monkeypatch.setattr(scoring, "LARGE_FROM_PRODUCTS", 0)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setenv("REELSEEK_DEVICE", "cpu")
    queries, made = charades[1][:1000], spy(monkeypatch, prefilters, "sketch_prefilter")
    assert recall(results(large, queries), results(large, queries, exact=True)) >= 0.999
    assert isinstance(made[0], prefilters.Sketch)
