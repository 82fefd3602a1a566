"""Read a column of numbers, with the decimal mark and digit groups that it uses."""

import re
from collections.abc import Sequence

Numbers = dict[str, int | float]  # by their text

_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("\xa0\u202f\u2019\u2212", "  '-")


def read_numbers(texts: Sequence[str], separator: str) -> Numbers | None:
    """Read all of the texts, or none. The file's separator tells which decimal marks it may use."""
    with_point = _read_all(texts, ".", ", '")
    if separator == "," or (with_point is not None and separator != ";"):
        return with_point
    with_comma = _read_all(texts, ",", ". '")
    if with_point is None or with_comma is None:
        return with_point or with_comma
    for text in texts:
        if with_point[text] != with_comma[text]:
            raise ValueError(
                f"'{text}' could mean {with_point[text]} or {with_comma[text]}; "
                "write numbers with a decimal point in a comma-separated file"
            )
    return with_point


def are_labels(numbers: Numbers) -> bool:
    """Tell whether two different texts, such as 1.1 and 1.10, would become one number. 2 and 2.0 do not differ."""
    stored = float if any(isinstance(number, float) for number in numbers.values()) else int
    digits_of: dict[float, str] = {}
    for text, number in numbers.items():
        digits = str(int(number)) if number == int(number) else re.sub(r"\D", "", text).lstrip("0")
        if "e" not in text.lower() and digits_of.setdefault(stored(number), digits) != digits:
            return True
    return False


def _read_all(texts: Sequence[str], point: str, groups: str) -> Numbers | None:
    """Read all texts or none. A leading zero or plus, or great length, marks a label: 007, or a telephone number."""
    whole = rf"(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}([{groups}]\d{{3}}){{1,5}})"
    number = re.compile(rf"-?({whole}([eE][-+]\d\d?)?|{whole}?[{point}]\d+([eE][-+]?\d\d?)?)", re.ASCII)
    to_python, numbers = str.maketrans(point, ".", groups), Numbers()
    for text in texts:
        if not number.fullmatch(plain := text if text.isascii() else text.translate(_ASCII)):
            return None
        plain = plain.translate(to_python)
        numbers[text] = int(plain) if plain.lstrip("-").isdigit() else float(plain)
    return numbers
