import warnings

import numpy as np
import pytest

import reelseek
from reelseek import UsageError
from reelseek.encoders.text import TextEncoder
from reelseek.search import searcher, service
from reelseek.tracks import registry
from reelseek.tracks.search import Matches


class Planted:
    """A track that finds the query "red" in some videos, and can read no other."""

    def __init__(self, **scores):
        self.scores = scores

    def check(self, queries):
        pass

    def search(self, queries, videos, candidates, options, executor):
        names = {row: videos["video_id"][row].as_py() for row in candidates.rows}
        scores = {row: self.scores[name] for row, name in names.items() if name in self.scores}
        asked = [number for number, text in enumerate(queries.texts or []) if text == "red"]
        pairs = [(number, row, score, [(1, 2, score)]) for number in asked for row, score in scores.items()]
        return Matches.of(pairs, options.top_k)


@pytest.fixture
def both(index, monkeypatch):
    def with_planted(snapshot):
        (made := searcher.Searcher(snapshot)).tracks["planted"] = Planted(b=5.0, c=-5.0)
        return made

    monkeypatch.setitem(registry.TRACKS, "planted", None)
    monkeypatch.setattr(service, "Searcher", with_planted)
    return reelseek.Index(index.path)


def test_a_video_takes_the_score_and_spans_of_its_best_track(both):
    by_picture = [hit for hit in both.search("red", in_tracks="picture") if hit.video_id != "b"]
    first, *rest = both.search("red")
    assert (first.video_id, first.score, first.weak) == ("b", 5, None)
    assert [(moment.start_s, moment.end_s) for moment in first.moments] == [(1, 2)]
    assert rest == by_picture
    assert both.search("red", top_k=2) == [first, rest[0]]
    assert both.search("red", where="video_id != 'b'") == by_picture


def test_a_track_may_give_few_videos_or_none(both, monkeypatch):
    monkeypatch.setattr(searcher, "QUERIES_AT_ONCE", 3)
    table = both.retrieve(["dog", "red", "cat", "red"], in_tracks=["planted"])
    assert [[hit["video_id"] for hit in hits] for hits in table["results"].to_pylist()] == [[], ["b", "c"]] * 2
    assert both.search(np.ones(32), in_tracks=["planted"]) == []
    assert both.search(np.ones(32)) == both.search(np.ones(32), in_tracks=["picture"])


def test_ranking_pairs_equals_a_plain_sort():
    rng = np.random.default_rng(0)
    pairs = [(*map(int, rng.integers(0, 9, 2)), float(rng.integers(-3, 3)), []) for _ in range(150)]
    best = {(query, row): score for query, row, score, _ in sorted(pairs)}
    ranked = sorted((query, -score, row) for (query, row), score in best.items())
    expected = [pair for query in range(9) for pair in [pair for pair in ranked if pair[0] == query][:4]]
    matches = Matches.of(pairs, 4)
    assert list(zip(matches.queries, -matches.scores, matches.rows, strict=True)) == expected


def test_wrong_options_are_refused_before_ray_is_asked(both, monkeypatch):
    monkeypatch.delattr(service, "open_executor")
    for queries, options, message in (
        (["red"], {"in_tracks": ["speech"]}, "no track 'speech'; the tracks are picture, planted"),
        (["red"], {"in_tracks": []}, "at least one track"),
        (["red"], {"where": "nonsense > 1"}, "wrong filter"),
    ):
        with pytest.raises(UsageError, match=message):
            both.retrieve(queries, ray="local", **options)
    with pytest.raises(reelseek.ReelseekError, match="5 wide"):
        both.retrieve(np.ones((1, 5)), ray="local")
    with pytest.raises(TypeError, match="topk"):
        both.search("red", topk=3)
    with pytest.raises(TypeError, match="top_k"):
        both.evaluate("labels.jsonl", top_k=3)


def test_a_sentence_is_encoded_once_and_its_cut_is_told_every_time(index, monkeypatch):
    encoded, encode = [], TextEncoder.encode
    monkeypatch.setattr(TextEncoder, "encode", lambda *given: encoded.append(given[1]) or encode(*given))
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        index.search(sentence := "only here " * 30)
        index.explain(sentence)
    assert (len(encoded), [warning.category for warning in told]) == (1, [reelseek.QueryCutWarning] * 2)
