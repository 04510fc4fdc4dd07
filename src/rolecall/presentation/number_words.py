"""Regex fragments for English number words, and their values."""

import re

from text_to_num import text2num

from rolecall.presentation.rewriting import Context

UNIT = r"(?:one|two|three|four|five|six|seven|eight|nine)\b"
TEEN = r"(?:ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen)\b"
TENS = r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty\b"
TWO_DIGITS = rf"(?:{TENS}(?:[ -]{UNIT})?+|{TEEN})"
"""10 to 99."""
DIGIT = rf"(?:{UNIT}|zero\b|oh?\b)"
SCALE = r"(?:hundred|thousand|[mb]illion|trillion)\b"
_BELOW_HUNDRED = rf"(?:{TWO_DIGITS}|{UNIT})"
_HUNDREDS = rf"(?:(?:{_BELOW_HUNDRED}|a)[ -]hundred\b(?: (?:and )?{_BELOW_HUNDRED})?|{_BELOW_HUNDRED})"
CARDINAL = rf"(?>(?:{_HUNDREDS}|a)(?: (?:thousand|[mb]illion)\b(?: (?:and )?{_HUNDREDS})?){{1,3}}|{_HUNDREDS}|zero\b)"
ORDINAL_UNIT = r"(?:first|second|third|fourth|fifth|sixth|seventh|eighth|ninth)\b"
NUMBER_WORD = rf"(?:{UNIT}|{TEEN}|{TENS}|{SCALE}|zero\b)"

_NUMBER = rf"(?:\b{NUMBER_WORD}|[$€£]?\d[\d.,:]*+)"
_HESITATION = r"[,:-]?(?: (?:uh|um|er|uhm)\b,?)* "
_CONNECTOR = rf"(?:(?:to|or|and|past|point|by|oh?|out of){_HESITATION})?"
_NUMBER_BEFORE = re.compile(
    rf"(?:{_NUMBER}(?<!\.){_HESITATION}{_CONNECTOR}|\b{SCALE}\.?(?: and)?\.?{_HESITATION}"
    r"|\b(?:half|quarter(?: of)?|point) )$",
    re.IGNORECASE,
)
_NUMBER_AFTER = re.compile(
    rf"{_HESITATION}{_CONNECTOR}{_NUMBER}| and a (?:half|quarter)| (?:twen|thir|for|fif|six|seven|eigh|nine)ties",
    re.IGNORECASE,
)
_NEIGHBOR_CHARACTERS = 40


def parse_cardinal(text: str) -> int | None:
    """Return the value of digits or of a CARDINAL match, or None if the words are not one number."""
    if text.isdecimal():
        return int(text)
    try:
        return int(text2num(re.sub(r"^a\b", "one", text.lower().replace("-", " ")), "en"))
    except ValueError:
        return None


def parse_digits(text: str) -> str:
    """Return the digits of space-separated DIGIT words: "oh five" -> "05"."""
    return "".join(str(parse_cardinal(word) or 0) for word in text.split())


def follows_number(context: Context) -> bool:
    """Whether the match may continue an earlier number, as in "one fifty", "two or three" and "half a million"."""
    return _NUMBER_BEFORE.search(context.before[-_NEIGHBOR_CHARACTERS:]) is not None


def precedes_number(context: Context) -> bool:
    return _NUMBER_AFTER.match(context.after) is not None
