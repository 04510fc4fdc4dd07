"""Values that are dictated character by character: telephone numbers, postal codes, other numbers, and spellings."""

import re
from itertools import accumulate, pairwise

from rolecall.presentation.number_words import (
    DIGIT,
    SCALE,
    TENS,
    TWO_DIGITS,
    UNIT,
    follows_number,
    parse_cardinal,
    parse_digits,
    precedes_number,
)
from rolecall.presentation.rewriting import Context, define_rule

_GROUP = rf"(?:(?:double|triple)[ -]{DIGIT}|{UNIT} hundred\b(?! and)|{TWO_DIGITS}|{DIGIT}|\(\d{{3}}\)|\d++(?![.,:]\d))"
"""One or more digits that are said as a unit."""
_GROUP_PATTERN = re.compile(rf"(?<!\w){_GROUP}", re.IGNORECASE)
_FIRST_GROUP = rf"(?!oh?[,.]){_GROUP}"
_US_STATES = (
    "Alabama|Alaska|Arizona|Arkansas|California|Colorado|Connecticut|Delaware|Florida|Georgia|Hawaii|Idaho|Illinois"
    "|Indiana|Iowa|Kansas|Kentucky|Louisiana|Maine|Maryland|Massachusetts|Michigan|Minnesota|Mississippi|Missouri"
    "|Montana|Nebraska|Nevada|Hampshire|Jersey|Mexico|York|Carolina|Dakota|Ohio|Oklahoma|Oregon|Pennsylvania"
    "|Rhode Island|Tennessee|Texas|Utah|Vermont|Virginia|Washington|Wisconsin|Wyoming"
)
_CUE = re.compile(
    rf"\b(?:(?P<postal>(?:zip|post(?:al)?) ?code|zip|(?:{_US_STATES})(?=[,.]? $))"
    r"|(?P<phone>(?:(?:tele|cell)?phone|mobile|cell|fax|call ?back|contact)(?: number)?"
    r"|(?:call|reach|text) (?:me|us|you))"
    r"|(?P<social_security>social(?: security)?(?: number)?|SSN)|(?P<card>card(?: number)?)"
    r"|(?P<other>(?:account|member(?:ship)?|reference|order|policy|confirmation|routing|tracking|claim|case|serial"
    r"|invoice|customer|ticket|booking|licen[cs]e|passport|NHS) number|account|ID|code|pin|extension|digits)"
    r"|(?P<unspecified>number))\b",
    re.IGNORECASE,
)
_MAX_CUE_SENTENCES = 3
"""A cue applies to this many sentences, starting with its own."""
_LAYOUTS: dict[str | None, tuple[tuple[int, ...], ...]] = {
    None: ((3, 3, 4), (1, 3, 3, 4)),
    "unspecified": ((3, 3, 4), (1, 3, 3, 4)),
    "phone": ((3, 3, 4), (1, 3, 3, 4), (3, 4), (11,)),
    "postal": ((5,), (5, 4)),
    "social_security": ((3, 2, 4),),
    "card": ((4, 4, 4, 4), (4, 6, 5)),
}
"""By cue, the lengths of the hyphen-separated parts of each conventional form."""
_MIN_DIGITS, _MIN_UNCUED_DIGITS, _MIN_PUNCTUATED_DIGITS, _MAX_HOUSE_DIGITS = 3, 4, 5, 5
_STREET = re.compile(r"(?: [A-Z0-9]\w*){1,3} (?i:street|st|avenue|ave|road|rd|drive|lane|boulevard|way|court|place)\b")
_LETTER = r"(?-i:[A-Z])\b(?!')"
_POSTCODE = re.compile(r"([A-Z]{1,2}\d[A-Z\d]?)(\d[A-Z]{2})|([A-Z]\d[A-Z])(\d[A-Z]\d)")
"""The United Kingdom's, and Canada's."""


def _find_cue(context: Context) -> str | None:
    """Return the kind of identifier that was named last, as the name of a group of _CUE."""
    text = f"{context.previous_turn} {context.before}"
    cues = [cue for cue in _CUE.finditer(text) if len(re.findall(r"[.?!] ", text[cue.end() :])) < _MAX_CUE_SENTENCES]
    specific_cues = [cue for cue in cues if cue.lastgroup != "unspecified"] or cues
    return specific_cues[-1].lastgroup if specific_cues else None


def _parse_group(group: str) -> str:
    first_word, _, rest = group.lower().replace("-", " ").partition(" ")
    if first_word in ("double", "triple"):
        return parse_digits(rest) * (2 if first_word == "double" else 3)
    return group.strip("()") if group.strip("()").isdecimal() else str(parse_cardinal(group) or 0)


def _parse_groups(text: str) -> list[str]:
    return [_parse_group(group) for group in _GROUP_PATTERN.findall(text)]


def _is_counting(groups: list[str]) -> bool:
    """Whether `groups` are an arithmetic progression, as in counting, estimating ("two three four") or stuttering."""
    return len({int(second[-18:]) - int(first[-18:]) for first, second in pairwise(groups)}) == 1


def _is_part_of_quantity(context: Context) -> bool:
    return bool(
        re.search(rf"\b(?:{SCALE}(?: and)?|point) $", context.before, re.IGNORECASE)
        or re.match(rf" (?:{SCALE}|point\b)", context.after, re.IGNORECASE)
    )


def _apply_layout(text: str, cue: str | None) -> str | None:
    """Return the digits of `text` in a conventional form for `cue`, if they have its length and grouping."""
    groups = _parse_groups(text)
    digits, is_dictated = "".join(groups), 2 * sum(len(group) == 1 for group in groups) > len(groups)
    phrases = ["".join(_parse_groups(phrase)) for phrase in re.split(r"[,.] ", text)]
    phrase_ends = set(accumulate(map(len, phrases)))
    is_repeated = any(len(first) >= _MIN_DIGITS and first == second for first, second in pairwise(phrases))
    for layout in _LAYOUTS.get(cue, ()):
        ends = list(accumulate(layout))
        if ends[-1] != len(digits) or (layout[0] == 1 and digits[0] != "1"):
            continue
        is_grouped = set(ends) <= set(accumulate(map(len, groups)))
        if cue in (None, "unspecified"):
            is_grouped_numeral = tuple(map(len, groups)) == layout and "," not in text
            is_accepted = is_grouped and (is_grouped_numeral or (is_dictated and not _is_counting(groups)))
        else:
            is_accepted = len(groups) > 1 or cue == "phone"
        if is_accepted and (phrase_ends <= set(ends) or not is_repeated):
            return "-".join(digits[start:end] for start, end in pairwise([0, *ends]))
    return None


@define_rule(rf"{_FIRST_GROUP}(?:(?:[,.]? |-){_GROUP})*")
def format_conventional_number(match: re.Match[str], context: Context) -> str | None:
    """Join digits across punctuation, which the recogniser puts at any pause, if they form one known value."""
    text = match[0]
    is_ambiguous = re.search(rf"\b{TENS}[,.] {UNIT}", text, re.IGNORECASE)  # 25, or 205
    if is_ambiguous or _is_part_of_quantity(context) or _STREET.match(context.after):
        return None
    if formatted := _apply_layout(text, _find_cue(context)):
        return formatted
    groups = _parse_groups(text)
    is_single_digits = all(len(group) == 1 for group in groups) and not _is_counting(groups)
    is_expected = re.search(rf"\b(?:address|{''.join(groups)})\b", f"{context.previous_turn} {context.before}")
    is_list = text.count(",") >= len(groups) - 1 and not is_expected
    is_zip_code = len(groups) == _MIN_PUNCTUATED_DIGITS and is_single_digits and not is_list and "." not in text
    return "".join(groups) if is_zip_code else None


@define_rule(rf"{_GROUP}(?:[ -]{_GROUP})+")
def format_digit_string(match: re.Match[str], context: Context) -> str | None:
    """Join a run of digits that has no punctuation."""
    text, cue = match[0], _find_cue(context)
    groups = _parse_groups(text)
    if len(groups) < 2 or _is_part_of_quantity(context) or re.search(r"(?i)hundred|^\d+(?:-\d+)+$", text):
        return None
    digits, has_numerals = "".join(groups), re.search(r"\d\d", text)
    if _STREET.match(context.after):
        is_ambiguous = re.search(rf"(?i){TENS}$", text) and re.match(r" \w+(?:st|nd|rd|th) ", context.after)
        return None if has_numerals or is_ambiguous or len(digits) > _MAX_HOUSE_DIGITS else digits
    if formatted := _apply_layout(text, cue):
        return formatted
    if has_numerals or len(digits) < _MIN_DIGITS:
        return None
    is_single_digits = not re.search(rf"(?i)\b{TWO_DIGITS}", text)
    is_quantity = re.match(r" [a-z]", context.after) and len(digits) < _MIN_UNCUED_DIGITS
    if cue and not is_quantity:
        has_free_length = cue in ("other", "unspecified")
        is_accepted = is_single_digits or (has_free_length and len(groups) >= _MIN_DIGITS and not _is_counting(groups))
    else:
        is_interjection = re.match(r"(?i)oh? ", text) and len(digits) <= _MIN_UNCUED_DIGITS
        is_accepted = is_single_digits and not (is_quantity or is_interjection or _is_counting(groups))
    return digits if is_accepted else None


@define_rule(r"\d{3}\.\d{3}\.\d{4}")
def format_dotted_phone_number(match: re.Match[str], context: Context) -> str:
    return match[0].replace(".", "-")


@define_rule(rf"(?-i:[A-Z]{{1,2}}\d{{0,2}}[A-Z]?)\b(?:(?:,? |-)(?:(?-i:[A-Z\d]{{1,3}})\b(?!')|{TWO_DIGITS}|{DIGIT}))+")
def format_postcode(match: re.Match[str], context: Context) -> str | None:
    characters = re.sub(
        rf"\b(?:{TWO_DIGITS}|{DIGIT}(?<!\b(?-i:O)))", lambda word: _parse_group(word[0]), match[0], flags=re.I
    )
    postcode = _POSTCODE.fullmatch(re.sub(r"\W", "", characters))
    is_delimited = not follows_number(context) and not precedes_number(context)
    if postcode and is_delimited and _find_cue(context) == "postal":
        return " ".join(filter(None, postcode.groups()))
    return None


@define_rule(rf"{_LETTER}(?:(?:[,.]? |-)(?!(?-i:[IA] [a-z])){_LETTER}){{2,}}")
def format_spelling(match: re.Match[str], context: Context) -> str | None:
    """With punctuation between them, letters may be a list or initials, unless they spell a word of the context."""
    letters = re.findall(r"\w", match[0])
    text = f"{context.previous_turn} {context.before} {context.after}"
    is_spelling = re.search(rf"\b(?:spel[lt]|{''.join(letters)}\b)", text, re.IGNORECASE)
    is_stutter = len(set(letters)) == 1
    return "-".join(letters) if not is_stutter and (is_spelling or not re.search("[,.]", match[0])) else None
