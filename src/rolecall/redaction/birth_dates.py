"""Dates of birth: a date that is requested or named as one, a complete date long ago, and repetitions of these."""

import re
from collections.abc import Iterator
from datetime import date

from rolecall.redaction.numerals import ZEROS, split_number_parts, to_digits
from rolecall.redaction.quantities import find_quantity_indices
from rolecall.redaction.tokens import (
    Token,
    TokenizedTranscript,
    count_words_since,
    count_words_until,
)
from rolecall.redaction.wordlists import FILLERS, MONTHS, to_word_set

_CUE_PATTERN = r"birth|birthday|birthdate|date-of-birth|born|dob|d\.o\.b|d o b"
_VERIFICATION_PATTERN = r"(?:confirm|verify|check) (?:\S+ ){0,3}(?:detail|identity)|for security"
_OTHER_TOPIC_PATTERN = (
    r"appointment|book(?:ing|ed)?|due|deliver(?:y|ed)?|schedule|since|start(?:ed)?|how (?:much|many|long)"
)
_MONTHS = MONTHS | to_word_set("jan feb mar apr jun jul aug sep sept oct nov dec")
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth"
)
_DAYS = {word: str(day) for day, word in enumerate(_ORDINALS.split(), 1)} | {"thirtieth": "30"}
_CONNECTORS = FILLERS | to_word_set("the of in and slash dash dot stroke year it's that's no i mean")
_AMBIGUOUS_WORDS = ZEROS | to_word_set("may first second one double")
_COPULAS = to_word_set("is was that's which")
_NUMERIC_DATE = re.compile(r"\d\d?([/.-])\d\d?\1(\d\d|\d{4})|(\d{4})-\d\d-\d\d")

_MAX_CUE_DISTANCE = 40
"""In words. A name is often requested and given along with the date."""
_MAX_PART_DISTANCE = 10
_MAX_DATE_DIGITS = 8
_MIN_AGE_YEARS = 13
"""A complete date at least this long ago is a date of birth even without a cue."""


def find_birth_dates(transcript: TokenizedTranscript, *, is_ongoing: bool = False) -> Iterator[Token]:
    """With `is_ongoing`, also a day of a month that ends a speaker's words, since a year may follow."""
    cues, other_topics = transcript.find_phrases(_CUE_PATTERN), transcript.find_phrases(_OTHER_TOPIC_PATTERN)
    verifications = transcript.find_phrases(_VERIFICATION_PATTERN)
    sensitive: list[Token] = []
    known_keys: set[tuple[str, str]] = set()
    answer_indices: list[int] = []
    for run in _find_date_runs(transcript):
        first, last = run[0].index, run[-1].index
        since_cue, since_other = count_words_since(cues, first), count_words_since(other_topics, first)
        keys = _get_date_keys(run)
        since_answer = count_words_since(answer_indices, first)
        max_cue_distance = min(_MAX_CUE_DISTANCE, since_other + _MAX_PART_DISTANCE)
        is_requested = since_cue < since_answer and since_cue <= max_cue_distance
        continues_answer = since_answer <= min(_MAX_PART_DISTANCE, since_other) and _is_part_of_date(run, transcript)
        is_named_after = count_words_until(cues, last) <= 6 and transcript.get_text(last + 1) in _COPULAS
        is_verification = count_words_since(verifications, first) <= min(_MAX_CUE_DISTANCE, since_other)
        min_age_years = 0 if is_verification else _MIN_AGE_YEARS
        is_plausible = any(_is_plausible_birth_date(part, min_age_years) for part in _list_date_candidates(run))
        is_plausible |= is_ongoing and bool(keys) and run[-1] in transcript.list_last_tokens(1)
        if is_requested or continues_answer or is_named_after or is_plausible or keys & known_keys:
            sensitive += transcript.fill_gaps(run)
            known_keys |= keys
            if continues_answer or keys or len(to_digits(_split_date_parts(run))) >= 4:
                answer_indices = sorted([*answer_indices, *(token.index for token in run)])
    return iter(sensitive)


def _find_date_runs(transcript: TokenizedTranscript) -> list[list[Token]]:
    """Return the runs of months, ordinals and numbers, excluding quantities and times of day."""
    quantity_indices = find_quantity_indices(transcript)

    def is_member(token: Token) -> bool:
        if token.text in _MONTHS or _parse_ordinal(token.text):
            return True
        return bool(split_number_parts(token.text)) and token.index not in quantity_indices and ":" not in token.text

    return [
        run
        for run in transcript.find_runs(is_member, lambda token: token.text in _CONNECTORS)
        if any(token.text not in _AMBIGUOUS_WORDS for token in run)
        or len({token.text for token in run} - ZEROS) > 1
        or transcript.get_text(run[0].index - 1) in ("in", "of")
    ]


def _list_date_candidates(run: list[Token]) -> list[list[Token]]:
    """Return `run` and, if it has too many digits for one date, each part of it that could be one."""
    if len(to_digits(_split_date_parts(run))) <= _MAX_DATE_DIGITS:
        return [run]
    lengths = range(1, _MAX_DATE_DIGITS + 1)
    return [run[first : first + length] for first in range(len(run)) for length in lengths]


def _is_part_of_date(run: list[Token], transcript: TokenizedTranscript) -> bool:
    """Whether `run` is an isolated month, day or year, unlike "2 tickets" or "at 5"."""
    if any(token.text in _MONTHS or _parse_ordinal(token.text) for token in run):
        return True
    is_isolated = run[-1].ends_clause or len(to_digits(_split_date_parts(run))) >= 4
    return is_isolated and transcript.get_text(run[0].index - 1) not in ("at", "for", "by", "or")


def _parse_ordinal(text: str) -> str:
    """Return the digits of "third", "twenty-third" or "23rd", and "" for any other word."""
    if match := re.fullmatch(r"(\d\d?)(?:st|nd|rd|th)", text):
        return match[1]
    tens, _, unit = text.rpartition("-")
    return {"twenty": "2", "thirty": "3"}.get(tens, "") + _DAYS[unit] if unit in _DAYS else ""


def _split_date_parts(run: list[Token]) -> list[str]:
    return [part for token in run for part in split_number_parts(_parse_ordinal(token.text) or token.text)]


def _get_date_keys(run: list[Token]) -> set[tuple[str, str]]:
    """Return (month, number) pairs, which match a repetition of the date in any word order."""
    months = [token.text[:3] for token in run if token.text in _MONTHS]
    return {(month, to_digits([part])) for month in months for part in _split_date_parts(run) if part not in ZEROS}


def _is_plausible_birth_date(run: list[Token], min_age_years: int) -> bool:
    """Whether `run` has a day, a month and a year, and the year is at least `min_age_years` ago."""
    year = ""
    for token in run:
        if numeric := _NUMERIC_DATE.fullmatch(token.text):
            year = numeric[2] or numeric[3]
    digits = to_digits(_split_date_parts(run))
    if any(token.text in _MONTHS for token in run) or sum(bool(_parse_ordinal(token.text)) for token in run) > 1:
        if re.fullmatch(r"\d{1,4}(?:19|20)\d\d", digits):
            year = digits[-4:]
        elif re.fullmatch(r"\d\d?[4-9]\d", digits) and len(to_digits(_split_date_parts(run[-2:]))) >= 2:
            year = digits[-2:]
    if not year:
        return False
    age = date.today().year - int(year)
    return min_age_years <= (age % 100 if len(year) == 2 else age) <= (90 if len(year) == 2 else 110)
