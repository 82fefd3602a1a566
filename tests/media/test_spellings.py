from datetime import date, datetime

import pytest

from reelseek.media.spellings import AmbiguousError, typed

MAY, JUNE = date(2024, 5, 1), date(2024, 6, 13)


@pytest.mark.parametrize(
    ("texts", "separator", "expected"),
    [
        (["1,234.5", "-2", "n/a", None, "1e-3"], ",", [1234.5, -2, None, None, 0.001]),
        (["1.234,5", "3,25", "1\xa0200"], ";", [1234.5, 3.25, 1200]),
        (["3.5", "1.200"], ";", [3.5, 1.2]),
        (["1.200"], ",", [1.2]),
        (["TRUE", "false"], ",", [True, False]),
        (["01/05/2024", "13/06/2024"], ",", [MAY, JUNE]),
        (["5/1/2024", "6/13/2024"], None, [MAY, JUNE]),
        (["1 May 2024", "13 Jun 2024"], ",", [MAY, JUNE]),
        (["01.05.2024 08:30"], ";", [datetime(2024, 5, 1, 8, 30)]),
    ],
)
def test_values_are_read_as_people_spell_them(texts, separator, expected):
    assert typed(texts, separator) == expected


@pytest.mark.parametrize(
    "texts", [["007", "8"], ["+4912345"], ["1,2"], ["12e345"], ["9" * 20], ["none", "n/a"], ["1", "x"]]
)
def test_labels_stay_text(texts):
    assert typed(texts, ",") == texts


@pytest.mark.parametrize(
    ("texts", "message"), [(["01/05/2024"], "2024-05-01 or 2024-01-05"), (["1.200", "3"], "1.2 or 1200")]
)
def test_what_could_be_either_is_not_guessed(texts, message):
    with pytest.raises(AmbiguousError, match=message):
        typed(texts, ";")
