"""Conversion of spoken and written English numbers to digit strings."""

import re
from collections.abc import Sequence
from functools import lru_cache

_UNDER_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
ZEROS = frozenset({"oh", "o", "nought", "naught", "nil"})
_VALUES = {
    **{word: str(value) for value, word in enumerate(_UNDER_TWENTY.split())},
    **{word: f"{value}0" for value, word in enumerate(_TENS, 2)},
    **dict.fromkeys(ZEROS, "0"),
    "niner": "9",
}
REPEATS = {"double": 2, "triple": 3, "treble": 3, "quadruple": 4}
SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9}  # powers of ten


def is_digit(part: str) -> bool:
    return len(_VALUES.get(part, part)) == 1 and (part in _VALUES or part.isdigit())


@lru_cache(maxsize=4096)
def split_number_parts(word: str) -> tuple[str, ...]:
    """Return the numerals or number words in a lower-case `word`: two for "twenty-five", none for "hello"."""
    if numerals := re.findall(r"\d+", word):
        return tuple(numerals)
    parts = re.split(r"[-,.]", word)
    return tuple(parts) if all(part in _VALUES or part in REPEATS or part in SCALES for part in parts) else ()


def to_digits(parts: Sequence[str]) -> str:
    """Convert number parts to digits: "double five twenty one" is 5521, and "two thousand five" is 2005."""
    digits = ""
    repeat_count = 1
    placeholder_count = 0  # trailing zeros that the next part may overwrite
    for part in parts:
        if part in REPEATS:
            repeat_count, placeholder_count = REPEATS[part], 0
        elif part in SCALES:
            digits = (digits or "1") + "0" * SCALES[part]
            placeholder_count = SCALES[part]
        else:
            value = _VALUES.get(part, part) * repeat_count
            overwrites = part in _VALUES and value != "0" and len(value) <= placeholder_count
            digits = (digits[: -len(value)] if overwrites else digits) + value
            repeat_count, placeholder_count = 1, int(part in _TENS)
    return digits
