"""English verbalisation of numerals."""

import re

_BELOW_TWENTY = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = ((10**12, "trillion"), (10**9, "billion"), (10**6, "million"), (1000, "thousand"), (100, "hundred"))
_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_CURRENCIES = {"$": ("dollar", "cents"), "£": ("pound", "pence"), "€": ("euro", "cents")}
_FRACTIONS = {"1/2": "half", "1/3": "one third", "2/3": "two thirds", "1/4": "quarter", "3/4": "three quarters"}
_MAX_QUANTITY_DIGITS = 15  # longer numerals are read digit by digit

_NUMERAL = re.compile(
    r"""(?P<code>(?:\d{3}-){1,2}\d{3}[1-9](?!\d)|\d{3}-\d{3}-\d{4}|(?:\d-){2,}\d(?!\d))
      | (?P<hour>\d{1,2}):(?P<minute>\d\d)(?!\d)
      | (?<!/)(?P<fraction>1/[234]|2/3|3/4)(?![\d/])
      | (?P<currency>[$£€])?(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(?P<decimals>\d+))?
        (?P<suffix>(?:st|nd|rd|th|'?s)\b)?""",
    re.VERBOSE,
)


def spell_numerals(text: str) -> str:
    """Replace each number, time and price in lower-case `text` with its spoken form."""
    return _NUMERAL.sub(lambda match: f" {_spell_match(match)} ", text)


def _spell_match(match: re.Match[str]) -> str:
    if match["code"]:
        return _spell_digits(match["code"].replace("-", ""))
    if match["hour"]:
        return f"{_spell_cardinal(int(match['hour']))} {_spell_digit_pair(int(match['minute']))}"
    if match["fraction"]:
        return _FRACTIONS[match["fraction"]]
    whole, decimals, suffix = match["whole"], match["decimals"], match["suffix"]
    if match["currency"]:
        return _spell_price(whole, decimals, *_CURRENCIES[match["currency"]])
    if decimals:
        return f"{_spell_quantity(whole)} point {_spell_digits(decimals)}"
    if suffix in ("s", "'s"):
        return re.sub("y$", "ie", _spell_unitless(whole)) + "s"
    if suffix:
        *first, last = _spell_quantity(whole).split()
        return " ".join([*first, _ORDINALS.get(last, re.sub("y$", "ie", last) + "th")])
    return _spell_unitless(whole)


def _spell_price(whole: str, decimals: str | None, unit: str, cents: str) -> str:
    if decimals and len(decimals) != 2:
        return f"{_spell_quantity(whole)} point {_spell_digits(decimals)} {unit}s"
    words = f"{_spell_quantity(whole)} {unit}{'' if whole == '1' else 's'}"
    return f"{words} {_spell_cardinal(int(decimals))} {cents}" if decimals and int(decimals) else words


def _spell_unitless(numeral: str) -> str:
    """Spell a number with no unit, which may be a year or an account number."""
    if "," in numeral or len(numeral) > _MAX_QUANTITY_DIGITS:
        return _spell_quantity(numeral)
    value = int(numeral)
    if numeral.startswith("0") or (value > 2099 and value % 100):
        return _spell_digits(numeral)
    if 1100 <= value < 2000 or 2010 <= value <= 2099:
        return f"{_spell_cardinal(value // 100)} {_spell_digit_pair(value % 100) or 'hundred'}"
    return _spell_cardinal(value)


def _spell_digit_pair(value: int) -> str:
    """Spell the minutes of a time, or the last two digits of a year."""
    if value == 0:
        return ""
    return f"oh {_BELOW_TWENTY[value]}" if value < 10 else _spell_cardinal(value)


def _spell_quantity(numeral: str) -> str:
    digits = numeral.replace(",", "")
    return _spell_digits(digits) if len(digits) > _MAX_QUANTITY_DIGITS else _spell_cardinal(int(digits))


def _spell_digits(digits: str) -> str:
    return " ".join(_BELOW_TWENTY[int(digit)] for digit in digits)


def _spell_cardinal(value: int) -> str:
    if value < 20:
        return _BELOW_TWENTY[value]
    if value < 100:
        head, remainder = _TENS[value // 10 - 2], value % 10
    else:
        size, name = next(scale for scale in _SCALES if value >= scale[0])
        head, remainder = f"{_spell_cardinal(value // size)} {name}", value % size
    return f"{head} {_spell_cardinal(remainder)}" if remainder else head
