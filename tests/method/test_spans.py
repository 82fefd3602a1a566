import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.method.spans import find_spans


def spans_of(similarities):
    spans = find_spans(np.array([similarities]), np.arange(len(similarities), dtype=float), len(similarities))[0]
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
    first, second = spans_of(similarities)
    assert first.tolist() == pytest.approx([39.5, 49.5, 0.3])
    assert second[:2].tolist() == [9.5, 14.5]


def test_five_seconds_stand_out_from_hours_of_drifting_likeness():
    similarities = 0.2 + 0.02 * np.sin(np.arange(36_000) / 500) + np.random.default_rng(0).normal(0, 0.004, 36_000)
    similarities[20_000:20_005] = 0.3
    assert spans_of(similarities)[0, :2].tolist() == [19_999.5, 20_004.5]


def test_a_still_video_is_one_span():
    assert spans_of([0.25] * 9)[:, :2].tolist() == [[0, 9]]
