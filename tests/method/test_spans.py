import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.method import spans as span_finding
from reelseek.method.spans import find_spans
from reelseek.method.timing import frame_extents


def spans_of(similarities, cuts=(), fps=1, edges_s=None):
    """`edges_s` gives the frames' times and then the duration, if they are not steady."""
    changes = np.zeros(len(similarities) - 1)
    changes[[cut - 1 for cut in cuts]] = 0.5
    edges_s = np.arange(len(similarities) + 1) / fps if edges_s is None else np.array(edges_s, float)
    (spans,) = find_spans(
        np.array([similarities]), changes[None], *frame_extents(edges_s[None, :-1], edges_s[-1:], fps)
    )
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
    (chances,) = span_finding._chances(evidence[None], changes[None], np.array([evidence.argmax() if anchored else -1]))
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
    ((best, *_),) = find_spans(similarities[None], changes, *frame_extents(times_s, np.array([length]), 1))
    assert best[:2].tolist() == [start - 0.5, start + width - 0.5]


@given(st.sampled_from([10, 23.976, 25, 29.97, 60]), st.sampled_from([0.1, 0.5, 1, 2, 3, 7, 10]), st.integers(1, 3000))
def test_edges_lie_midway_at_any_constant_rate(rate, fps, count):
    shown_s = (np.arange(count + 1) / rate).round(3)
    times_s = shown_s[np.unique(np.floor((shown_s[:-1] + 0.0006) * fps), return_index=True)[1]]
    (edges_s,), (repeats,) = frame_extents(times_s[None], shown_s[-1:], fps)
    assert edges_s.tolist() == [0, *(times_s[:-1] + times_s[1:]) / 2, shown_s[-1]] and (repeats == 1).all()


@pytest.mark.parametrize("length_s", [1.2, 1.5, 1.9, 2, 5])
def test_a_steady_slideshow_has_its_own_edges(length_s):
    edges_s = np.arange(13)[None] * length_s
    assert frame_extents(edges_s[:, :-1], edges_s[:, -1], 1)[0].tolist() == edges_s.tolist()


def test_a_pause_in_moving_video_has_exact_edges_and_leaves_the_others_midway():
    edges_s, cuts = [*range(21), 20.4, *range(30, 51)], [5, 9, 21, 22]
    for frames, span in ((slice(21, 22), [20.4, 30]), (slice(5, 9), [4.5, 8.5])):
        similarities = np.full(42, 0.1)
        similarities[frames] = 0.3
        assert spans_of(similarities, cuts, edges_s=edges_s)[0, :2].tolist() == span


def test_two_minutes_of_a_weaker_picture_do_not_join_the_moment():
    spans = spans_of([0.2, 0.25, 0.22, 0.2, 0.2], edges_s=[0, 60, 70, 190, 200, 201])
    assert spans[0].tolist() == pytest.approx([60, 70, 0.25])


@given(st.lists(st.tuples(st.floats(-1, 1, width=32), st.sampled_from([2, 3.5, 60, 1e6])), min_size=1, max_size=30))
def test_spans_of_held_frames_are_apart_and_end_where_frames_do(frames):
    similarities, lengths_s = zip(*frames, strict=True)
    spans = spans_of(similarities, edges_s=(edges_s := np.cumsum([0, *lengths_s])))
    bounds_s = spans[spans[:, 0].argsort(), :2].ravel()
    assert len(spans) and set(bounds_s) <= set(edges_s) and (np.diff(bounds_s) >= 0).all()
