"""Search tokens: one form for a phrase, however it was said, recognised or typed.

Every digit is a token, so "880-576-7196", "8805767196" and "eight eighty, five seven six..." are the same sequence.
A `Bond` records which digits belong together, so that "82" is not found inside "$182".
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from rolecall.language.words import normalize_word

FILLERS = frozenset({"uh", "um", "er", "ah", "eh"})
"""Tokens that may interrupt a phrase."""


class Bond(IntEnum):
    """How a token is attached to the previous one, which decides whether a match may begin or end between them."""

    NONE = 0
    CODE = 1
    """Inside a digit sequence, such as a telephone number."""
    VALUE = 2
    """Inside a quantity or a negative contraction."""


class Token(NamedTuple):
    text: str
    first_word: int
    last_word: int
    """`first_word` and `last_word` index the written words that the token came from."""
    bond: Bond = Bond.NONE


class _Part(NamedTuple):
    """A normalised word or a run of digits."""

    text: str
    word: int
    is_final: bool
    """Whether punctuation follows it."""
    is_code: bool


_SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
    " eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {name: value for value, name in enumerate(_SMALL_NUMBERS.split(" "))} | {
    name: 10 * value for value, name in enumerate(_TENS.split(" "), 2)
}
_DIGIT_WORDS = frozenset(name for name, value in _VALUES.items() if value < 10)
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_CARDINALS = {
    normalize_word(f"{value}th")[-1]: name for name, value in _VALUES.items() if 0 < value <= 30
}  # "third" -> "three"
_REPEAT_COUNTS = {"double": 2, "triple": 3, "treble": 3}
_CURRENCIES = {"$": ("dollars", "cents"), "£": ("pounds", "pence"), "€": ("euros", "cents")}
_CURRENCY_UNITS = frozenset(unit for unit, _ in _CURRENCIES.values())
_PLURALS = {"dollar": "dollars", "pound": "pounds", "euro": "euros", "cent": "cents", "bucks": "dollars"}
_MONTH = re.compile("january|february|march|april|may|june|july|august|september|october|november|december")
_MIN_CODE_DIGITS = 5
_MAX_QUANTITY_DIGITS = 12

_MASK = re.compile(r"\[(?:[A-Z]+|redacted)\]")
_NUMERAL = re.compile(
    r"""(?P<spoken>(?<![\d/])(?:1/[234]|2/3|3/4)(?![\d/])|\d{1,4}(?:st|nd|rd|th|'?s)\b)
      | (?P<code>\(?\d+\)?(?:[-.]\d+){2,}|\d{3}-\d{4})
      | (?P<hour>\d\d?):(?P<minute>\d\d)(?!\d)
      | (?P<currency>[$£€])?(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(?P<decimals>\d+))?(?P<suffix>[$£€])?""",
    re.VERBOSE | re.ASCII,
)
_COMBINING_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED_CHARACTER = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])")
_CONTRACTION = re.compile(r"(.+?)(n't|'(?:s|m|re|ve|ll|d))")
_CLITICS = {"n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}
_COPULA_SUBJECT = re.compile("it|that|what|there|here|he|she|who|where|how|when|name|number")
_EXPANSIONS = {
    "can't": ("can", "n't"),
    "cannot": ("can", "n't"),
    "won't": ("will", "n't"),
    "let's": ("let", "us"),
    "gonna": ("going", "to"),
    "wanna": ("want", "to"),
    "gotta": ("got", "to"),
    "email": ("e", "mail"),
}


def tokenize(words: Sequence[str]) -> list[Token]:
    """Return the tokens of consecutive written `words`."""
    parts = _normalize_context(
        [_Part(text, index, *flags) for index, word in enumerate(words) for text, *flags in _split_word(word)]
    )
    tokens: list[Token] = []
    index, follows_digit = 0, False
    while index < len(parts):
        part = parts[index]
        digits, end = _read_number(parts, index)
        if digits:
            is_digit = len(digits) == 1 or part.text in _REPEAT_COUNTS
            bond = Bond.CODE if follows_digit and is_digit else Bond.NONE
            for digit in digits:
                tokens.append(Token(digit, part.word, parts[end - 1].word, bond))
                bond = Bond.CODE if part.is_code or is_digit else Bond.VALUE
            follows_digit = is_digit and not parts[end - 1].is_final
        else:
            text, bond = ("not", Bond.VALUE) if part.text == "n't" else (part.text, Bond.NONE)
            tokens.append(Token(text, part.word, part.word, bond))
            follows_digit = False
        index = end
    return tokens


@lru_cache(maxsize=1 << 16)
def _split_word(word: str) -> tuple[tuple[str, bool, bool], ...]:
    """Return the `text`, `is_final` and `is_code` of each part of one written word."""
    if mask := _MASK.match(word):
        return ((mask[0].lower(), True, False),)
    if word.rstrip(".,") in _CURRENCIES:
        return ((word[0], len(word) > 1, False),)
    text = unicodedata.normalize("NFKC", _COMBINING_ACCENT.sub("", unicodedata.normalize("NFD", word))).lower()
    parts: list[tuple[str, bool]] = []
    offset = 0
    for numeral in _NUMERAL.finditer(text):
        parts += [(part, False) for part in _split_letters(text[offset : numeral.start()])]
        parts += _split_numeral(numeral)
        offset = numeral.end()
    parts += [(part, False) for part in _split_letters(text[offset:])]
    has_punctuation = text.endswith(tuple(".,;?!"))
    return tuple(
        (part, has_punctuation and index == len(parts), is_code) for index, (part, is_code) in enumerate(parts, 1)
    )


def _split_letters(text: str) -> Iterator[str]:
    for word in normalize_word(_UNSPACED_CHARACTER.sub(r" \1 ", text)):
        if word in _EXPANSIONS:
            yield from _EXPANSIONS[word]
        elif contraction := _CONTRACTION.fullmatch(word):
            stem, clitic = contraction.groups()
            yield stem
            if clitic == "'s":
                yield "is" if _COPULA_SUBJECT.fullmatch(stem) else clitic
            else:
                yield clitic if clitic == "n't" else _CLITICS[clitic]
        else:
            yield word


def _split_numeral(numeral: re.Match[str]) -> list[tuple[str, bool]]:
    """Return the `text` and `is_code` of each part of a `_NUMERAL` match."""
    if numeral["spoken"]:
        return [(word, False) for word in normalize_word(numeral[0])]
    if numeral["code"]:
        return [(group, True) for group in re.findall(r"\d+", numeral[0])]
    if numeral["hour"]:
        return [(text, False) for text in (str(int(numeral["hour"])), numeral["minute"]) if text != "00"]
    whole, decimals = numeral["whole"], numeral["decimals"] or ""
    texts = [whole.replace(",", ""), *["point", decimals] * bool(decimals)]
    if symbol := numeral["currency"] or numeral["suffix"]:
        unit, subunit = _CURRENCIES[symbol]
        if len(decimals) == 2:
            texts = [texts[0], unit, *[decimals.lstrip("0"), subunit] * (decimals != "00")]
        else:
            texts.append(unit)
    is_code = len(texts) == 1 and whole.isdigit() and len(whole) >= _MIN_CODE_DIGITS and not whole.endswith("000")
    return [(text, is_code) for text in texts]


def _normalize_context(parts: list[_Part]) -> list[_Part]:
    """Rewrite the words that have several forms next to a number: "oh", "o'clock", "a m", "March third", "9.30 am"."""
    result: list[_Part] = []
    texts = [*(part.text for part in parts), "", "", ""]
    index = 0
    while index < len(parts):
        part, text, following = parts[index], texts[index], texts[index + 1 : index + 4]
        previous = result[-1].text if result else ""
        follows_number = _is_number(previous)
        index += 1
        if text in ("oh", "o"):
            continues_digits = follows_number and (
                _is_digit(following[0]) or (not (part.is_final or result[-1].is_final) and following[0] in ("oh", "o"))
            )
            ends_digits = len(result) > 1 and all(_is_digit(other.text) and not other.is_final for other in result[-2:])
            if continues_digits or ends_digits or all(map(_is_digit, following[:2])):
                text = "zero"
        elif text in _CARDINALS and any(
            _MONTH.fullmatch(other.text) for other in result[-2 if follows_number else -1 :]
        ):
            text = _CARDINALS[text]
        elif text == "and" and previous in _CURRENCY_UNITS and _is_number(following[0]) and "cents" in following:
            continue
        elif text in _CURRENCIES:
            text = _CURRENCIES[text][0]
            if following[0].isdigit():  # "$ 82" is said with the unit last
                result.append(parts[index])
                part, index = parts[index], index + 1
        elif follows_number:
            if text == "o'clock" or (text == "point" and following[1] in ("am", "pm")):
                index += following[0] == "00"
                continue
            if text in ("a", "p") and following[0] == "m":
                text, index = f"{text}m", index + 1
            elif text in _CURRENCY_UNITS and following[0] in _SCALES and parts[index - 2].word == part.word:
                result.append(parts[index])  # "$2 million" is said with the unit last
                part, index = parts[index], index + 1
            text = _PLURALS.get(text, text)
        result.append(part if text == part.text else part._replace(text=text))
    return result


def _is_digit(text: str) -> bool:
    return text in _DIGIT_WORDS or (len(text) == 1 and text.isdigit())


def _is_number(text: str) -> bool:
    return text in _VALUES or text in _SCALES or text.isdigit()


def _read_number(parts: list[_Part], start: int) -> tuple[str, int]:
    """Return the digits of the number at `start` and the index after it, or "" and `start + 1` if there is none."""
    text, following = parts[start].text, _get_text(parts, start + 1)
    if text in _REPEAT_COUNTS and (_is_digit(following) or following in ("oh", "o")):
        return str(_VALUES.get(following, following if following.isdigit() else 0)) * _REPEAT_COUNTS[text], start + 2
    if text.isdigit() and (following not in _SCALES or len(text) > _MAX_QUANTITY_DIGITS):
        return text, start + 1
    if text in _SCALES:
        return _read_cardinal(parts, start, 1)
    if (text == "a" or text.isdigit()) and following in _SCALES:
        return _read_cardinal(parts, start + 1, 1 if text == "a" else int(text))
    return _read_cardinal(parts, start, 0) if text in _VALUES else ("", start + 1)


def _read_cardinal(parts: list[_Part], start: int, group: int) -> tuple[str, int]:
    """Read the longest cardinal at `start`. `group` is the multiplier of a scale word at `start`."""
    total, index = 0, start
    value_limit, scale_limit = 100, 10**_MAX_QUANTITY_DIGITS  # exclusive bounds on the next word's value
    while index == start or (index < len(parts) and not parts[index - 1].is_final):
        text, following = parts[index].text, _get_text(parts, index + 1)
        follows_scale = index > start and parts[index - 1].text in _SCALES
        if text in _VALUES and _VALUES[text] < value_limit:
            if index > start and (text == "zero" or (follows_scale and _is_digit(text) and _is_digit(following))):
                break  # "eight hundred five five five" is 800 555
            group += _VALUES[text]
            value_limit = 10 if _VALUES[text] >= 20 else 0
        elif text == "hundred" and 0 < group < 100:
            group, value_limit = group * 100, 100
        elif text != "hundred" and text in _SCALES and group and _SCALES[text] < scale_limit:
            total, group, value_limit, scale_limit = total + group * _SCALES[text], 0, 100, _SCALES[text]
        elif not (text == "and" and follows_scale and _VALUES.get(following)):
            break
        index += 1
    return str(total + group), index


def _get_text(parts: list[_Part], index: int) -> str:
    return parts[index].text if index < len(parts) else ""
