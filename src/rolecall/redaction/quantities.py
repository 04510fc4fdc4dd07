"""Amounts, times of day and measures: numbers that are not sensitive."""

import re

from rolecall.redaction.numerals import SCALES, is_digit, split_number_parts
from rolecall.redaction.tokens import Token, TokenizedTranscript
from rolecall.redaction.wordlists import to_word_set

_UNITS = to_word_set(
    "dollar dollars buck bucks cent cents pound pounds pence quid euro euros yen rupees percent am pm a.m p.m "
    "o'clock moment minute minutes seconds hour hours day days week weeks month months year years night nights "
    "people times miles kilometers kilometres meters metres feet kilos kilograms grams milligrams mg ml degrees "
    "calories points units items words hertz digit digits"
)
_MONEY_OR_MEASURE = re.compile(r"[$£€¥].*|.*[%€°]|[\d.:]+-?(?:[ap]\.?m|k|mg|ml|kg|km|st|nd|rd|th|s|digit|year.*|day)")
QUANTITY_PREPOSITIONS = to_word_set(
    "at by about around until till from than over under only of in for within after before"
)


def find_quantity_indices(transcript: TokenizedTranscript) -> set[int]:
    """Return the word indices of numbers with a unit: "$40", "ten thirty p.m.", "a hundred and five euros"."""
    indices = set()
    for stream in transcript.streams:
        for offset, token in enumerate(stream):
            if _MONEY_OR_MEASURE.fullmatch(token.text) and len(re.findall(r"\d", token.text)) < 12:
                indices.add(token.index)
            elif token.text in _UNITS:
                indices.update(_find_number_before(stream[max(offset - 16, 0) : offset], token))
    return indices


def _find_number_before(tokens: list[Token], unit: Token) -> list[int]:
    """Return the word indices of the number before `unit`, or none if it is the end of a digit string."""
    indices: list[int] = []
    following = unit
    for token in reversed(tokens):
        parts = split_number_parts(token.text)
        if (
            token.ends_sentence
            or token.turn_index != unit.turn_index
            or not (parts or token.text in ("and", "point", "per"))
        ):
            break
        if following.text == "and" and token.text not in SCALES:
            break
        if _continues_digit_string(token, following.text if indices and following.text != "per" else ""):
            return indices if token.ends_clause else []
        indices.append(token.index)
        following = token
    return indices


def _continues_digit_string(token: Token, following: str) -> bool:
    if token.text[:1].isdigit():
        return len(re.findall(r"\d", token.text.replace(",000", ""))) > 6 or bool(following and following not in SCALES)
    return is_digit(token.text) and (is_digit(following) or following[:1].isdigit())
