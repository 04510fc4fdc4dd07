"""Times of day, dates and years."""

import re

from text_to_num import alpha2digit

from rolecall.presentation.number_words import (
    CARDINAL,
    NUMBER_WORD,
    ORDINAL_UNIT,
    TEEN,
    TENS,
    TWO_DIGITS,
    UNIT,
    follows_number,
    parse_cardinal,
    precedes_number,
)
from rolecall.presentation.rewriting import WORD_END, Context, define_rule

MERIDIEM = r"(?:[ap]\. ?m\b\.?|[ap] ?m\b(?! I\b)|p ?m\b|(?-i:AM)\b)"
_HOUR = rf"(?P<hour>{UNIT}|ten\b|eleven\b|twelve\b|1[0-2]|0?[1-9])"
_PAIR = rf"(?:(?:oh?|zero)[ -]{UNIT}|{TWO_DIGITS})"
"""The minutes of a time, or the last two digits of a year."""
_MINUTE = rf"(?P<separator>[:.,]? |[:.-]|(?<=\d)(?=\d\d ?{MERIDIEM}))(?P<minute>{_PAIR}|[0-5]\d)"
_TIME_PREPOSITION = re.compile(r"\b(?:at|until|till|by|from|to|for|around|about|before|after|is|it's|are) $", re.I)
_TIME_TOPIC = re.compile(
    r"\b(?:\w+day|tomorrow|tonight|morning|afternoon|evening|appointment|o'clock|hours are|opens?|close[sd]?|what time"
    r"|[ap]\.m|(?-i:[AP]M))\b",
    re.IGNORECASE,
)
_DAY_PERIOD = re.compile(r" (?:in the (?:morning|afternoon|evening)|at night|tonight|tomorrow|o'clock)\b", re.I)
_PLURAL_OR_UNIT = re.compile(
    r" (?:(?!(?:was|is|as|has|this|his)\b)[a-z]+s|percent|people|euro|dollar|each|[A-Z]\w+ St\w*)\b"
)

_MONTH = r"(?-i:January|February|March|April|May|June|July|August|September|October|November|December)"
_DAY = (
    rf"(?:(?:twenty|thirty)[ -])?{ORDINAL_UNIT}"
    r"|(?:ten|eleven|twelf|(?:thir|four|fif|six|seven|eigh|nine)teen|twentie|thirtie)th"
)
_YEAR = rf"(?P<century>nineteen|twenty|eighteen)[ -](?P<pair>{_PAIR})"
_AFTER_MONTH = re.compile(rf"\b{_MONTH} (?:the )?$")
_BEFORE_MONTH = re.compile(rf" (?:of )?{_MONTH}\b")
_AFTER_DATE = re.compile(rf"\b{_MONTH}(?: (?:the )?\d\d?(?:st|nd|rd|th)?)?(?:,| of)? $")
_YEAR_CUE = re.compile(r"\b(?:in|since|year|born|(?:summer|winter|spring|fall|autumn|end|class) of) $", re.I)


def _parse_pair(text: str) -> int:
    return parse_cardinal(re.sub(r"(?i)^(?:oh?|zero)[ -]", "", text)) or 0


def _format_clock(match: re.Match[str], context: Context) -> str | None:
    """Return h:mm for the _HOUR and optional _MINUTE of `match`, or None if they may be other numbers."""
    hour = parse_cardinal(match["hour"]) or 0
    if not match["minute"]:
        is_continuation = re.search(rf"(?:\b{NUMBER_WORD}|\b\d\d?|\boh)[,:]? $", context.before, re.IGNORECASE)
        return None if is_continuation else f"{hour}:00"
    minute = _parse_pair(match["minute"])
    is_hour_range = match["separator"].endswith(" ") and minute <= 12 and minute - hour in (0, 1)  # "ten, eleven"
    is_larger_hour = hour < 10 and re.search(rf"\b{TENS} $", context.before, re.IGNORECASE)
    return None if minute >= 60 or is_hour_range or is_larger_hour else f"{hour}:{minute:02}"


@define_rule(rf"{_HOUR}(?:{_MINUTE})?(?: o'clock)?(?:(?P<attached>(?<=\d){MERIDIEM})|,?(?= {MERIDIEM}{WORD_END}))")
def format_time(match: re.Match[str], context: Context) -> str | None:
    clock = _format_clock(match, context)
    return f"{clock} {match['attached']}" if clock and match["attached"] else clock


@define_rule(rf"(?<=\d:\d\d ){MERIDIEM}\.?")
def format_meridiem(match: re.Match[str], context: Context) -> str:
    return f"{match[0][0].lower()}.m."


@define_rule(_HOUR + _MINUTE)
def format_time_without_meridiem(match: re.Match[str], context: Context) -> str | None:
    """Without a cue, "twelve fifty" may be a price."""
    sentence = re.split(r"[.?!] ", context.before)[-1] + match[0] + re.split(r"[.?!] ", context.after)[0]
    is_introduced = _TIME_PREPOSITION.search(context.before) and _TIME_TOPIC.search(sentence)
    is_answer = not context.before and re.search(r"\bwhat time\b", context.previous_turn, re.IGNORECASE)
    is_time = match["separator"] == ": " or is_introduced or is_answer or _DAY_PERIOD.match(context.after)
    is_quantity = _PLURAL_OR_UNIT.match(context.after) or re.match(rf",? (?:{NUMBER_WORD}|\d)", context.after)
    is_price = re.search(r"\b(?:price|cost|fee|pay|paid|charge|balance|total|bill|rate|sell|sold)", sentence, re.I)
    is_split = match["separator"] in (". ", ", ")
    return _format_clock(match, context) if is_time and not (is_quantity or is_price or is_split) else None


@define_rule(rf"{_HOUR}(?= o'clock\b)")
def format_full_hour(match: re.Match[str], context: Context) -> str | None:
    return None if follows_number(context) else str(parse_cardinal(match["hour"]))


@define_rule(_DAY)
def format_ordinal_day(match: re.Match[str], context: Context) -> str | None:
    is_date = _AFTER_MONTH.search(context.before) or _BEFORE_MONTH.match(context.after)
    return str(alpha2digit(match[0].lower().replace("-", " "), "en", threshold=0)) if is_date else None


@define_rule(rf"(?:{TEEN}|(?:twenty|thirty)(?:[ -]{UNIT})?|{UNIT})(?=,? (?:{_YEAR}|two thousand|\d{{4}})\b)")
def format_cardinal_day(match: re.Match[str], context: Context) -> str | None:
    is_year_start = re.fullmatch(r"nineteen|twenty", match[0], re.IGNORECASE) and not context.after.startswith(",")
    is_date = _AFTER_MONTH.search(context.before) and not is_year_start
    return str(parse_cardinal(match[0])) if is_date else None


@define_rule(rf"{_YEAR}|(?=two thousand){CARDINAL}")
def format_year(match: re.Match[str], context: Context) -> str | None:
    is_cued = _AFTER_DATE.search(context.before) or _YEAR_CUE.search(context.before)
    if not is_cued or _PLURAL_OR_UNIT.match(context.after) or precedes_number(context):
        return None
    if match["century"]:
        return f"{parse_cardinal(match['century'])}{_parse_pair(match['pair']):02}"
    year = parse_cardinal(match[0])
    return str(year) if year and year < 2100 else None
