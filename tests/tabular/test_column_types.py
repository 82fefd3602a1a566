import random
from datetime import UTC, date, datetime, timedelta

import pytest

from reelseek.tabular.column_types import typed

MAY, JUNE = date(2024, 5, 1), date(2024, 6, 13)
AT_EIGHT = datetime(2024, 5, 1, 8, tzinfo=UTC)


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
        (["1.5", "2.50", "2", "2.0", "1,200", "1200", ".5", "1.5E0"], ",", [1.5, 2.5, 2, 2, 1200, 1200, 0.5, 1.5]),
        (["5/13/2019 3:05 PM", "5/1/24"], ",", [datetime(2019, 5, 13, 15, 5), datetime(2024, 5, 1)]),
        (["2024-05-01", "2024-06-13 08:00", "unknown"], ",", [datetime(2024, 5, 1), datetime(2024, 6, 13, 8), None]),
        (["2024-05-01", "13-Jun-24", "Wednesday, May 1st, 2024", "2024年6月13日"], None, [MAY, JUNE, MAY, JUNE]),
        (["5/13/69"], ",", [date(1969, 5, 13)]),
        (["2024:05:01 08:30:00", "Wed May  1 08:30:00 2024"], ",", [datetime(2024, 5, 1, 8, 30)] * 2),
        (["1 May 2024 10:00 UTC+2", "5/1/2024 8:00 GMT", "5/13/2024"], ",", [*[AT_EIGHT] * 2, datetime(2024, 5, 13)]),
        ([1.5, "n/a"], None, [1.5, None]),
    ],
)
def test_values_are_read_as_people_spell_them(texts, separator, expected):
    assert typed(texts, separator) == expected


@pytest.mark.parametrize(
    "texts",
    [
        ["007", "8"],
        ["+4912345"],
        ["1,2"],
        ["12e345"],
        ["9" * 20],
        ["none", "n/a"],
        ["1", "x"],
        ["1.1", "1.10"],
        ["1.2.3", "1.2.10"],
        ["May", "June"],
        ["10:30"],
        ["0.1", "0.10000000000000000001"],
        ["2024-05-01", "2024-05-01 Beach"],
        ["2024-05-01", "cats", "dogs"],
    ],
)
def test_labels_stay_text(texts):
    assert typed(texts, ",") == texts


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/05/2024"], "2024-05-01 or 2024-01-05"),
        (["1.200", "3"], "1.2 or 1200"),
        (["5/1/24 3:05 PM"], "2024-01-05 15:05:00 or 2024-05-01"),
        (["01-05-2024"], "could mean"),
        (["13/5/2024", "5/14/2024"], "'13/5/2024' has the day first, and '5/14/2024' the month"),
        (["5/13/2024", "last spring"], "'last spring' is not a date"),
        (["13/01/2024", "31/02/2024"], "'31/02/2024' is not a date"),
        (["2024-05-01 10:00 CST"], "time zone CST"),
    ],
)
def test_what_could_be_either_is_not_guessed(texts, message):
    with pytest.raises(ValueError, match=message):
        typed(texts, ";")


@pytest.mark.parametrize(
    "day", ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%-m/%-d/%y", "%d.%m.%y", "%m-%d-%Y", "%d-%b-%y", "%A, %B %-d, %Y"]
)
@pytest.mark.parametrize("clock", [" %H:%M:%S", " %-I:%M:%S %p", ", %-I:%M:%S\u202f%p"])
def test_dates_come_back_from_any_usual_spelling(day, clock):
    chance = random.Random(0)
    moments = [datetime(1970, 1, 1) + timedelta(seconds=chance.randrange(55 * 365 * 86_400)) for _ in range(60)]
    assert typed([moment.strftime(day + clock) for moment in moments], ",") == moments
    assert typed([moment.strftime(day) for moment in moments], ",") == [moment.date() for moment in moments]
