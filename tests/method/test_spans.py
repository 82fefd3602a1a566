import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.method import spans as span_finding
from reelseek.method.spans import find_spans


def spans_of(similarities, cuts=(), fps=1):
    changes = np.zeros(len(similarities) - 1)
    changes[[cut - 1 for cut in cuts]] = 0.5
    times_s, durations_s = np.arange(len(similarities)) / fps, np.array([len(similarities) / fps])
    (spans,) = find_spans(np.array([similarities]), changes[None], times_s[None], durations_s)
    return spans[~np.isnan(spans[:, 0])]


@given(st.lists(st.floats(-1, 1, width=32), min_size=1, max_size=80))
def test_spans_are_inside_the_video_apart_and_best_first(similarities):
    spans = spans_of(similarities)
    assert len(spans) >= 1
    assert (np.diff(spans[:, 2]) <= 1e-9).all()
    edges = spans[spans[:, 0].argsort(), :2].ravel()
    assert (np.diff([0, *edges, len(similarities)]) >= 0).all()
    assert (spans[:, 1] > spans[:, 0]).all()


def test_two_planted_moments_come_back_in_order_of_strength():
    similarities = np.full(60, 0.2)
    similarities[10:15], similarities[40:50] = 0.28, 0.3
    first, second = spans_of(similarities, cuts=[10, 15, 40, 50])
    assert first.tolist() == pytest.approx([39.5, 49.5, 0.3])
    assert second[:2].tolist() == [9.5, 14.5]


def test_five_seconds_stand_out_from_hours_of_drifting_likeness():
    similarities = 0.2 + 0.02 * np.sin(np.arange(36_000) / 500) + np.random.default_rng(0).normal(0, 0.004, 36_000)
    similarities[20_000:20_005] = 0.3
    assert spans_of(similarities, cuts=[20_000, 20_005])[0, :2].tolist() == [19_999.5, 20_004.5]
    assert spans_of(similarities)[0, :2].tolist() == pytest.approx([19_999.5, 20_004.5], abs=1)


def test_a_still_video_is_one_span():
    assert spans_of([0.25] * 9)[:, :2].tolist() == [[0, 9]]


@pytest.mark.parametrize("fps", [1, 4])
def test_a_span_reaches_the_cuts_around_a_shot_that_matches_only_in_its_middle(fps):
    similarities = np.repeat([0.2, 0.25, 0.3, 0.25, 0.2], np.array([12, 4, 4, 4, 12]) * fps)
    assert spans_of(similarities, [12 * fps, 24 * fps], fps)[0, :2].tolist() == [12 - 0.5 / fps, 24 - 0.5 / fps]


@given(st.integers(0, 10_000), st.integers(2, 12), st.booleans())
def test_chances_are_those_of_weighing_every_span(seed, length, anchored):
    rng = np.random.default_rng(seed)
    evidence, changes, weights = rng.normal(0, 2, length), rng.uniform(0, 0.6, length - 1), np.zeros(length)
    edges = span_finding.AT_AN_EDGE * np.array([span_finding.CHANGE_AT_ENDS, *changes, span_finding.CHANGE_AT_ENDS])
    for start, stop in itertools.combinations(range(length + 1), 2):
        within = span_finding.WITHIN * changes[start : stop - 1].sum()
        if not anchored or start <= evidence.argmax() < stop:
            weights[start:stop] += np.exp(evidence[start:stop].sum() + edges[start] + edges[stop] + within)
    (chances,) = span_finding._chances(evidence[None], changes[None], np.array([anchored]))
    np.testing.assert_allclose(chances, weights / weights.max())


def test_a_faint_stretch_of_a_long_video_does_not_outweigh_its_best_moment():
    similarities = np.full(3600, 0.05)
    similarities[100:160], similarities[3000:3005] = 0.13, 0.15
    assert spans_of(similarities, [3000, 3005])[:2, :2].tolist() == [[2999.5, 3004.5], [99.5, 159.5]]


@given(st.integers(0, 10_000), st.integers(20, 400), st.integers(1, 8))
def test_a_stark_moment_keeps_its_edges_among_cuts_everywhere(seed, length, width):
    rng = np.random.default_rng(seed)
    similarities, start = rng.normal(0, 0.04, length), rng.integers(1, length - width)
    similarities[start : start + width] = 0.95
    changes, times_s = rng.uniform(0.8, 1.2, (1, length - 1)), np.arange(float(length))[None]
    ((best, *_),) = find_spans(similarities[None], changes, times_s, np.array([length]))
    assert best[:2].tolist() == [start - 0.5, start + width - 0.5]
