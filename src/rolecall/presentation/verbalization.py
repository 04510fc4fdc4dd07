"""Spelling out the numerals that the recogniser wrote."""

import re

from rolecall.language.numerals import spell_numerals
from rolecall.presentation.dates import MERIDIEM
from rolecall.presentation.rewriting import Context, define_rule


@define_rule(rf"(?P<hour>\d\d?)[.:](?P<minute>\d\d)(?:(?P<attached>{MERIDIEM})|(?= {MERIDIEM}))")
def spell_time(match: re.Match[str], context: Context) -> str:
    clock = spell_numerals(f"{match['hour']}:{match['minute']}")
    return _match_sentence_case(f"{clock} {match['attached'] or ''}", context)


@define_rule(
    r"(?P<numeral>[$€£]?\d+(?:[,.:]\d+|(?:-\d+){2,}|(?<=\d{3})-\d{4})*+(?:st|nd|rd|th|s)?)"
    r"(?P<scale> (?:thousand|[mb]illion|trillion))?(?P<percent>%)?"
)
def spell_numeral(match: re.Match[str], context: Context) -> str | None:
    numeral, scale = match["numeral"].lower(), match["scale"] or ""
    if numeral.count(".") > 1 or re.search(r",(?!\d{3}\b)", numeral):  # a version, or a list
        return None
    if "-" in numeral:
        text = " ".join(map(spell_numerals, numeral.replace("-", "")))
    elif scale and not numeral[0].isdecimal():
        currency = spell_numerals(f"{numeral[0]}2").split()[-1]
        text = f"{spell_numerals(numeral[1:])}{scale} {currency}"
    else:
        text = spell_numerals(numeral) + scale + (" o'clock" if re.fullmatch(r"\d\d?:00", numeral) else "")
    if re.search(r"[^a-z' ]", text, re.IGNORECASE):
        return None
    return _match_sentence_case(text + (" percent" if match["percent"] else ""), context)


def _match_sentence_case(text: str, context: Context) -> str:
    text = " ".join(text.split())
    is_sentence_start = re.search(r"(?:^|(?<!\.m)[.?!] )$", context.before)
    return text[0].upper() + text[1:] if is_sentence_start else text
