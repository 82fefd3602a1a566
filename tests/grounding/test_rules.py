"""Properties of the parser, NMS, metrics and windows."""

import json
from contextlib import suppress
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.errors import ReelseekError
from reelseek.grounding.intervals import iou, survivors
from reelseek.grounding.model.parser import owned_tokens, parse, stop_reason
from reelseek.grounding.scoring.metrics import query_metrics
from reelseek.grounding.windows import windows_for

interval = st.tuples(st.integers(0, 80), st.integers(1, 20)).map(lambda pair: (pair[0] / 2, sum(pair) / 2))
scraps = st.sampled_from(["[", "]", "[[", "],[", "]]", ",", " ", "1", "2.5", "-", "e", "NaN", '"', "true", "[3,4]"])


@given(st.lists(scraps, max_size=30), st.booleans())
def test_any_text_gives_only_sound_intervals(pieces, forced):
    text = "".join(pieces)
    assert stop_reason(text) in (None, "duplicate_patience")
    with suppress(ReelseekError):
        parsed = parse(text, 10, forced)
        assert all(0 <= start < end <= 10 for start, end in parsed.candidates)
        assert len(owned_tokens(pieces, parsed)) == len(set(parsed.candidates))


@given(st.lists(interval, min_size=1, max_size=8, unique=True), st.sampled_from([None, 2]), st.data())
def test_each_pair_owns_its_characters_wherever_the_text_is_cut(intervals, indent, data):
    text = json.dumps(intervals, indent=indent)
    text = text[: data.draw(st.integers(text.index("]") + 1, len(text)))]
    parsed = parse(text, 100)
    spelled = ["".join(text[place] for place in places) for places in owned_tokens(list(text), parsed)]
    assert [tuple(json.loads(pair)) for pair in spelled] == parsed.candidates == intervals[: text.count("]")]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("[[1,NaN]]", "non_finite_boundary"),
        (f"[[1,{'9' * 5000}]]", "non_finite_boundary"),
        ("[[true,2]]", "non_numeric_boundary"),
        ("null", "non_list_root"),
        ("[" * 1500, "truncated_output"),
    ],
    ids=lambda value: value[:20],
)
def test_odd_answers_are_named(text, code):
    assert (parse(text, 10).valid, parse(text, 10).error_code) == (False, code)


def test_a_rescue_that_is_not_json_fails():
    with pytest.raises(ReelseekError, match="not a JSON array"):
        parse("[[1,2] [3,4],[5", 10)


@given(st.lists(interval, max_size=30))
def test_nms_keeps_exactly_those_clear_of_earlier_survivors(candidates):
    kept = survivors(candidates)
    assert all(iou(candidates[a], candidates[b]) <= 0.3 for a, b in combinations(kept, 2))
    for dropped in set(range(len(candidates))) - set(kept):
        assert any(iou(candidates[dropped], candidates[place]) > 0.3 for place in kept if place < dropped)


@given(st.lists(interval, min_size=1, max_size=5), st.lists(interval, max_size=5))
def test_tiou_equals_a_count_of_half_seconds(chosen, truth):
    ours, theirs = ({tick for a, b in each for tick in range(int(2 * a), int(2 * b))} for each in (chosen, truth))
    assert query_metrics(chosen, truth)["tiou"] == pytest.approx(len(ours & theirs) / len(ours | theirs))
    assert query_metrics(chosen, chosen)["etf1"] == 1


def test_the_set_protocol_stretches_nothing_and_gives_no_credit_for_nothing():
    chosen, truth = [(0, 3), (2, 8)], [(0, 3)]
    assert [query_metrics(chosen, truth, p)["occurrence_recall_05"] for p in ("omtg", "set")] == [0, 1]
    assert [query_metrics([], [], p)["etf1"] for p in ("omtg", "set")] == [1, 0]
    assert "tiou" not in query_metrics(chosen, truth, "set")


@given(st.floats(385, 20_000), st.lists(st.tuples(st.floats(0, 0.99), st.floats(1, 900)), min_size=1, max_size=3))
def test_windows_fit_the_model_and_hold_every_moment(duration_s, places):
    moments = [(at * duration_s, min(at * duration_s + length, duration_s)) for at, length in places]
    windows = windows_for(moments, duration_s)
    assert all(0 <= start < end <= duration_s and end - start == pytest.approx(384) for start, end in windows)
    for start, end in moments:
        assert all(any(a <= t <= b for a, b in windows) for t in (start, (start + end) / 2, end))
        assert end - start > 256 or any(a <= start and end <= b for a, b in windows)
