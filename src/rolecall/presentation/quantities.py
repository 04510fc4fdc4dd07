"""Amounts of money, percentages, decimals and cardinals."""

import re

from rolecall.presentation.number_words import (
    CARDINAL,
    DIGIT,
    ORDINAL_UNIT,
    TENS,
    follows_number,
    parse_cardinal,
    parse_digits,
    precedes_number,
)
from rolecall.presentation.rewriting import Context, define_rule

_MIN_NUMERAL = 10
"""A smaller number without a unit stays a word."""
_MIN_GROUPED_NUMERAL = 10_000
"""A smaller number without a currency has no thousands separator, because it may be a year."""
_CURRENCY_SYMBOLS = {"dollar": "$", "euro": "€", "pounds sterling": "£"}
_QUANTITY = (
    rf"(?:(?P<numeral>\d{{1,3}}(?:,\d{{3}}){{1,4}}|[1-9]\d{{0,14}}|0)(?P<decimals>\.\d+)?"
    rf"|(?P<cardinal>{CARDINAL})(?: point(?P<fraction>(?: {DIGIT})++))?)(?P<scale> [mb]illion)?"
)
_ROUND_MILLIONS = re.compile(r"((?:(?!illion).)+)( [mb]illion)", re.IGNORECASE)
_ORDINAL_OR_FRACTION = re.compile(rf"[ -](?:{ORDINAL_UNIT}|(?:hundred|thousand|million)ths?\b|odd\b|something\b)", re.I)
_MEASUREMENT_UNIT = re.compile(r" (?:degrees?|(?:milli|centi|kilo|micro)?(?:gram|met|lit)\w+|kilos?|mg|ml|mm|cm|kg)\b")


def _format_quantity(match: re.Match[str], min_grouped: int) -> str | None:
    """Return the numeral for the _QUANTITY in `match`. Values from `min_grouped` get thousands separators."""
    whole, scale = match["cardinal"] or match["numeral"].replace(",", ""), match["scale"] or ""
    if not match["fraction"] and not scale and (millions := _ROUND_MILLIONS.fullmatch(whole)):
        whole, scale = millions.groups()
    if (value := parse_cardinal(whole)) is None:
        return None
    decimals = f".{parse_digits(match['fraction'])}" if match["fraction"] else match["decimals"] or ""
    return f"{value:{',' if value >= min_grouped else ''}}{decimals}{scale.lower()}"


@define_rule(
    rf"{_QUANTITY}[ -](?P<currency>dollar|euro|pounds sterling)s?(?:,?(?: and)? (?P<cents>{CARDINAL}|\d\d?) cents?)?"
)
def format_money(match: re.Match[str], context: Context) -> str | None:
    amount = _format_quantity(match, min_grouped=1000)
    has_unlabelled_cents = re.match(rf" (?:{CARDINAL}|\d+)\b(?! [a-z])", context.after)  # "twelve dollars fifty"
    if amount is None or follows_number(context) or has_unlabelled_cents or re.search(r"\.\d$", amount):
        return None  # one decimal is not a conventional price: "12.5 euros"
    if match["cents"]:
        cents = parse_cardinal(match["cents"])
        if cents is None or cents >= 100 or not amount.replace(",", "").isdecimal():
            return None
        amount += f".{cents:02}"
    return _CURRENCY_SYMBOLS[match["currency"].lower()] + amount


@define_rule(rf"{_QUANTITY} per ?cent")
def format_percentage(match: re.Match[str], context: Context) -> str | None:
    amount = _format_quantity(match, _MIN_GROUPED_NUMERAL)
    return None if amount is None or follows_number(context) else f"{amount}%"


@define_rule(_QUANTITY)
def format_cardinal(match: re.Match[str], context: Context) -> str | None:
    words = match["cardinal"]
    if not words or follows_number(context) or precedes_number(context):
        return None
    is_name = words[0].isupper() and context.before.rstrip()[-1:].isalpha()  # "Ocean's Eleven"
    is_idiom = re.fullmatch(r"a \w+", match[0], re.IGNORECASE) or (
        match[0].lower().startswith("one point") and context.before.lower().endswith("at ")
    )
    is_incomplete = _ORDINAL_OR_FRACTION.match(context.after) and re.search(f"(?:{TENS}|and|red)$", words, re.I)
    is_small = (parse_cardinal(words) or 0) < _MIN_NUMERAL and not match["fraction"]
    if is_name or is_incomplete or ((is_idiom or is_small) and not _MEASUREMENT_UNIT.match(context.after)):
        return None
    return _format_quantity(match, _MIN_GROUPED_NUMERAL)
