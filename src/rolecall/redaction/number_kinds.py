"""Classification of sensitive numbers as card, account or phone numbers, and the letters of IBANs and similar codes."""

import math
import re
from collections.abc import Iterator

from rolecall.redaction.config import Kind
from rolecall.redaction.numerals import split_number_parts, to_digits
from rolecall.redaction.quantities import find_quantity_indices
from rolecall.redaction.spelling import is_spelling_connector, parse_letters
from rolecall.redaction.tokens import Token, TokenizedTranscript, count_words_since

_IBAN_PATTERN = r"iban|i-ban|i ban|i b a n|eye ?ban|e-?ban|ivan number|international (?:bank )?account"
_CUE_PATTERNS = {
    Kind.PASSWORD: r"p[ .-]?i[ .-]?n|passcode|one-time code|verification code",
    Kind.CARD: r"card|visa|mastercard|amex|c[ .-]?v[ .-]?[vc2]|security code|expiry|expiration|expires",
    Kind.ACCOUNT: rf"account|routing|sort code|{_IBAN_PATTERN}",
    Kind.PHONE: r"phone|mobile|cell|cellphone|telephone|landline|fax|extension|dial|(?:contact|callback|best) number"
    r"|(?:call|ring|reach|text) (?:me|you|us|him|her)",
    Kind.NUMBER: r"social security|ssn|(?:order|reference|policy|member|customer|passport|licen[cs]e) (?:number|id)",
}
_PHONE_FORM = re.compile(r"\+.*|(?:1-)?\d{3}[-.) ]+\d{3}[-. ]\d{4}|\d{3}-\d{4}")
_IBAN_FORM = re.compile(r"[a-z]{2}\d\d[a-z\d]{11,30}")
_CARD_DIGITS = range(15, 20)
_MAX_CUE_DISTANCE = 30
_MAX_PART_DISTANCE = 4
"""In words. A number this soon after another continues it, and has its kinds."""


def classify_numbers(transcript: TokenizedTranscript, numbers: list[list[Token]]) -> Iterator[tuple[Token, Kind]]:
    """Yield each token of the sorted `numbers` with each kind that it may have, the most probable first."""
    cues = sorted(
        (index, kind) for kind, pattern in _CUE_PATTERNS.items() for index in transcript.find_phrases(pattern)
    )
    cue_indices = [index for index, _ in cues]
    known: dict[str, list[Kind]] = {}
    previous_index, previous_kinds = -math.inf, list[Kind]()
    for tokens in numbers:
        digits = to_digits([part for token in tokens for part in split_number_parts(token.text)])
        kinds = [Kind.CARD] if len(digits) in _CARD_DIGITS else []
        if transcript.get_text(tokens[-1].index + 1) in ("is", "that's"):  # "4471 is my PIN"
            kinds += [kind for index, kind in cues if 0 < index - tokens[-1].index <= 5]
        distance, since_previous = count_words_since(cue_indices, tokens[0].index), tokens[0].index - previous_index
        if distance <= min(_MAX_CUE_DISTANCE, since_previous):
            nearest = tokens[0].index - int(distance)
            sentence_start = transcript.get_sentence(nearest)[0].index
            kinds += [kind for index, kind in reversed(cues) if sentence_start <= index <= nearest]
        elif since_previous <= _MAX_PART_DISTANCE:
            kinds += previous_kinds
        if _PHONE_FORM.fullmatch(" ".join(token.written for token in tokens)):
            kinds.insert(0, Kind.PHONE)
        if not kinds and len(digits) in (10, 11) and digits.startswith("0"):  # a national trunk prefix
            kinds = [Kind.PHONE]
        if len(digits) >= 3:
            kinds += [kind for other, other_kinds in known.items() if digits in other for kind in other_kinds]
        known[digits] = previous_kinds = list(dict.fromkeys(kinds))
        previous_index = tokens[-1].index
        yield from ((token, kind) for kind in known[digits] or [Kind.NUMBER] for token in tokens)


def find_codes(transcript: TokenizedTranscript, numbers: list[list[Token]]) -> Iterator[tuple[Token, Kind]]:
    """Yield whole strings of letters and digits that contain one of `numbers`. An IBAN has the kind ACCOUNT."""
    sensitive = {token.index for tokens in numbers for token in tokens}
    cues, quantities = transcript.find_phrases(_IBAN_PATTERN), find_quantity_indices(transcript)

    def is_cued(token: Token) -> bool:
        return count_words_since(cues, token.index) <= 2 * _MAX_CUE_DISTANCE

    def is_member(token: Token) -> bool:
        if token.is_number:
            return token.index not in quantities and token.text != "oh"
        is_acronym = token.written.isupper() and token.is_uncommon and len(token.text) <= 4 and token.index not in cues
        is_article = token.text in ("a", "i") and len(transcript.get_text(token.index + 1)) != 1
        return is_acronym or (bool(parse_letters(token)) and not is_article)

    def is_connector(token: Token) -> bool:
        is_misrecognized = is_cued(token) and (token.is_uncommon or token.is_proper) and not token.ends_sentence
        return is_misrecognized or token.text in ("a", "i", "oh") or is_spelling_connector(token, transcript)

    for run in transcript.find_runs(is_member, is_connector):
        characters = "".join(parse_letters(token) or _to_characters(token) for token in run)
        if any(token.index in sensitive for token in run) and not characters.isdigit():
            is_iban = is_cued(run[0]) or _IBAN_FORM.fullmatch(characters)
            yield from ((token, Kind.ACCOUNT if is_iban else Kind.NUMBER) for token in transcript.fill_gaps(run))


def _to_characters(token: Token) -> str:
    if token.is_number and not any(map(str.isdigit, token.text)):
        return to_digits(split_number_parts(token.text))
    return re.sub(r"\W", "", token.text)
