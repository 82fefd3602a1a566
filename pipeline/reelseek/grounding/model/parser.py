"""Read intervals from the model's text, and tell which tokens wrote each."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from reelseek.errors import ReelseekError
from reelseek.grounding.intervals import MAX_CANDIDATES, Interval, distinct, overlap

MAX_PAIRS = 40
DUPLICATE_PATIENCE = 3

_DECODER = json.JSONDecoder(parse_int=float)
_GAP = re.compile(r"[\s,]*")
_REGION = re.compile(r"[\[\],]|[^\s\[\],]+")


@dataclass(frozen=True)
class Parsed:
    status: str
    error_code: str | None
    candidates: list[Interval] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)  # each candidate's position among the pairs written
    extent: tuple[int, int] = (0, 0)  # the characters that hold those pairs, from the outer bracket on

    @property
    def valid(self) -> bool:
        return self.status != "invalid"


def parse(text: str, duration_s: float, forced_close: bool = False) -> Parsed:
    """Read the intervals. Pairs that are out of range or reversed are dropped, never clamped or swapped."""
    found = [(match.start(), *_json_at(text, match.start())) for match in re.finditer(r"\[", text)]
    arrays = [(start, value, end) for start, value, end in found if _fault(value) is None]
    if len(arrays) == 1:
        start, value, end = arrays[0]
        parsed = _filter([(a, b) for a, b in value], duration_s, (start, end))
    else:
        parsed = Parsed("invalid", "ambiguous_multiple_payloads" if arrays else _diagnose(text))
    code = parsed.error_code
    if forced_close and not parsed.candidates:
        status, code = "forced_close_boundary_normalization", "forced_close_trailing_separator"
    elif code == "truncated_output":
        status = "truncated_prefix_salvage"
    else:
        return parsed
    pairs, (start, end) = _leading_pairs(text)
    if not pairs:
        return parsed
    rescued = _filter(pairs, duration_s, (start, end))
    if not rescued.valid:
        return rescued if forced_close else parsed
    if _json_at(text[:end] + "]", start)[0] is None:
        raise ReelseekError(f"the model's pairs are not a JSON array: {text[start:end][:80]}")
    return Parsed(status, code, rescued.candidates, rescued.sources, rescued.extent)


def stop_reason(text: str) -> str | None:
    """Say why the array must now be closed for the model, if it must. Call it after each token with a `]`."""
    if isinstance(_whole_json(text), list):
        return None
    pairs, _ = _leading_pairs(text)
    firsts = distinct(pairs)
    if len(firsts) >= MAX_CANDIDATES:
        return "max_unique_candidates"
    if len(pairs) >= MAX_PAIRS:
        return "max_total_candidates"
    return "duplicate_patience" if pairs and len(pairs) - 1 - firsts[-1] >= DUPLICATE_PATIENCE else None


def owned_tokens(pieces: Sequence[str], parsed: Parsed) -> list[list[int]]:
    """List each candidate's tokens. A token joins the one region that it overlaps most, and the leftmost on a tie."""
    regions: list[tuple[Interval, int | None]] = []
    depth, pair = 0, -1
    for match in _REGION.finditer("".join(pieces), *parsed.extent):
        if match[0] == "[":
            depth += 1
            pair += depth == 2
        regions.append((match.span(), pair if depth == 2 else None))
        depth -= match[0] == "]"
    owned: dict[int | None, list[int]] = {source: [] for source in parsed.sources}
    for index, span in enumerate(pairwise(accumulate(map(len, pieces), initial=0))):
        touched = [(overlap(span, at), owner) for at, owner in regions if at[0] < span[1] and span[0] < at[1]]
        characters, owner = max(touched, key=lambda region: region[0], default=(0, None))
        if characters and owner in owned:
            owned[owner].append(index)
    return list(owned.values())


def _json_at(text: str, start: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, -1


def _whole_json(text: str) -> Any:
    """Return the value that is all of the text, or Ellipsis."""
    value, end = _json_at(text.strip(), 0)
    return value if end == len(text.strip()) else ...


def _fault(value: Any) -> str | None:
    """Name what keeps a JSON value from being an array of pairs."""
    if not isinstance(value, list):
        return "non_list_root"
    for item in value:
        if not isinstance(item, list) or len(item) != 2:
            return "non_pair_span"
        if not all(isinstance(number, float) for number in item):
            return "non_numeric_boundary"
        if not all(map(math.isfinite, item)):
            return "non_finite_boundary"
    return None


def _diagnose(text: str) -> str | None:
    if not text.strip():
        return "empty_output"
    if (value := _whole_json(text)) is not ...:
        return _fault(value)
    return "truncated_output" if text.count("[") > text.count("]") else "invalid_json"


def _leading_pairs(text: str) -> tuple[list[Interval], tuple[int, int]]:
    start = text.find("[")
    pairs: list[Interval] = []
    end = start + 1
    while start >= 0 and (gap := _GAP.match(text, end)):
        value, after = _json_at(text, gap.end())
        if _fault([value]):
            break
        pairs.append((value[0], value[1]))
        end = after
    return pairs, (start, end)


def _filter(pairs: list[Interval], duration_s: float, extent: tuple[int, int]) -> Parsed:
    faults = ["reversed_boundary" if a >= b else "out_of_range" if a < 0 or b > duration_s else None for a, b in pairs]
    valid = [index for index, fault in enumerate(faults) if not fault]
    sources = [valid[index] for index in distinct([pairs[index] for index in valid])]
    code = next(filter(None, faults), None)
    status = "strict" if code is None else "duration_filter" if sources else "invalid"
    return Parsed(status, code, [pairs[index] for index in sources], sources, extent)
