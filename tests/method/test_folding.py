import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from footage import scenes
from reelseek.arrays import rescale
from reelseek.errors import BadVideoError, UsageError
from reelseek.method.ablations import ablations
from reelseek.method.bank import Bank
from reelseek.method.moments import fold_video, propagate_queries
from reelseek.method.scores import score_videos
from reelseek.method.settings import METHODS, Method, load_method
from reelseek.method.signals import boundary_signal
from reelseek.method.video import Recipe, embed_video
from reelseek.tracks.columns import to_table
from reelseek.tracks.picture.tables import picture_schemas, read_graphs, to_rows

seeds = st.integers(0, 10_000)


def propagated_score(frames, graphs, query, method):
    """The slow way: iterate this query's similarities through each graph, then agree on them frame by frame."""
    instants = []
    for graph in graphs:
        window = rescale(frames[graph.frames].astype(float))
        spans = [(a, b) for level in graph.levels for a, b in itertools.pairwise(level)]
        nodes = rescale(np.array([window[a:b].mean(axis=0) for a, b in spans]))
        links = np.eye(len(spans))
        links[graph.sources, graph.targets] = links[graph.targets, graph.sources] = graph.weights
        degree = links.sum(axis=1)
        links /= degree[:, None] if method.normalise == "row" else np.sqrt(np.outer(degree, degree))
        similarities, vectors = nodes @ query, nodes  # the vectors serve only for lengths, which no query changes
        for _ in range(80):
            similarities = method.beta * links @ similarities + (1 - method.beta) * nodes @ query
            vectors = method.beta * links @ vectors + (1 - method.beta) * nodes
        lengths = np.linalg.norm(vectors, axis=1) ** method.node_norm
        for frame in range(*graph.owned):
            over = [n for n, (a, b) in enumerate(spans) if a <= frame < b]
            shares = np.array([float(spans[n][1] - spans[n][0]) ** -method.duration for n in over])
            shares = shares / shares.sum() / lengths[over]
            instants.append(shares @ similarities[over] / np.linalg.norm(shares @ vectors[over]) ** method.moment_norm)
    return np.mean(sorted(instants)[-method.top :])


@given(seeds, st.integers(1, 150), st.sampled_from([*METHODS.values(), replace(METHODS["default"], window=40)]))
def test_folding_equals_propagating_each_query(seed, length, method):
    frames, query = scenes(seed, length), rescale(scenes(seed + 1, 1).astype(float))
    folded = list(fold_video(frames, method))
    moments = np.concatenate([part.vectors for part in folded])
    score = score_videos(query @ moments.T, np.array([0, len(moments)]), method.top)[0, 0]
    assert score == pytest.approx(propagated_score(frames, [p.graph for p in folded], query[0], method), abs=1e-9)

    video = embed_video(np.arange(length, dtype=float), frames, length, Recipe(method))
    stored = read_graphs(to_table({0: to_rows(video)["graphs"]}, picture_schemas(16, "float32")["graphs"]))
    assert score == pytest.approx(propagated_score(frames, stored, query[0], method), abs=1e-3)


@given(seeds, st.integers(1, 400), st.integers(16, 100))
def test_windows_give_every_frame_exactly_one_moment(seed, length, window):
    folded = list(fold_video(scenes(seed, length), replace(METHODS["default"], window=window)))
    assert np.concatenate([part.starts for part in folded]).tolist() == list(range(length))
    assert max(len(part.graph.frames) for part in folded) <= window
    assert all(a.graph.frames[-1] > b.graph.frames[0] for a, b in itertools.pairwise(folded))


@given(seeds, st.integers(1, 120))
def test_the_bank_shifts_a_typical_sentences_score_by_discount_and_bonus(seed, length):
    frames, bank = scenes(seed, length), Bank(rescale(scenes(seed + 1, 20) + 1))
    method = replace(METHODS["default"], window=40)
    plain, marked = (np.concatenate([part.vectors for part in fold_video(frames, method, b)]) for b in (None, bank))
    familiarity = 0.02 * np.log(np.exp(plain @ bank.sentences.T / 0.02).mean(axis=1))
    expected = method.length_bonus * np.log(length) - method.discount * familiarity
    np.testing.assert_allclose(((marked - plain) @ bank.sentences.T).mean(axis=1), expected, atol=1e-5)


@given(seeds, st.integers(1, 90), st.sampled_from(list(ablations(METHODS["default"]).values())))
def test_each_ablation_covers_the_video_and_folds(seed, length, method):
    frames, queries, bank = scenes(seed, length), rescale(scenes(seed + 1, 3)), Bank(rescale(scenes(seed + 2, 9) + 1))
    (folded,) = fold_video(frames, method, bank)
    assert {frame for span in zip(folded.starts, folded.stops, strict=True) for frame in range(*span)} == {
        *range(length)
    }
    slow = propagate_queries(frames, folded.graph, queries, method, bank)
    np.testing.assert_allclose(slow, folded.vectors @ queries.T, atol=1e-5)


@pytest.mark.parametrize("signal", ["velocity", "cosine", "novelty"])
def test_each_signal_peaks_at_a_cut(signal):
    frames = np.repeat(np.eye(2), [17, 23], axis=0)
    values, lag = boundary_signal(frames, Method(signal=signal))
    assert values.argmax() + lag == 17


def test_a_dense_graph_that_cannot_fit_is_refused():
    with pytest.raises(BadVideoError, match=r"too long for method authors-tvr.*default method takes any length"):
        list(fold_video(scenes(0, 20_000), METHODS["authors-tvr"]))


def test_a_method_takes_numpy_floats_and_names_a_wrong_setting():
    assert type(Method(beta=np.float64(0.5)).beta) is float
    for name, value in {"window": 20.0, "nested": 1, "prefix": 7, "tau": np.inf, "signal": None}.items():
        with pytest.raises(UsageError, match=f"method: {name} must be"):
            Method(**{name: value})


def test_a_method_file_overrides_its_base(tmp_path):
    (file := tmp_path / "method.json").write_text(json.dumps({"base": "paper", "beta": 0}), encoding="utf-8-sig")
    assert load_method(file) == replace(METHODS["paper"], beta=0.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"beta": 1}', "beta must be below 1"),
        ('{"beta": "high"}', "beta must be float, not 'high'"),
        ('{"beta": NaN}', "beta must be 0 or more"),
        ('{"discount": 2}', "must be at most 1"),
        ('{"top": true}', "top must be int"),
        ('{"gamma": 1}', "unknown setting gamma; the settings are signal, wavelet"),
        ('{"wavelet": "db999"}', "not a discrete wavelet"),
        ('{"overlap": "dice"}', "iou or geometric"),
        ('{"base": "best"}', "unknown base"),
        ("[1]", "one JSON object"),
        ("beta = 1", "not JSON"),
    ],
)
def test_a_wrong_method_file_names_its_fault(tmp_path, text, message):
    (file := tmp_path / "method.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_method(file)
