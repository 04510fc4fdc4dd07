"""Card, account and phone numbers.

A number is sensitive if it is long or spelled digit by digit, if it follows a cue such as "card number", or if it
continues, corrects or repeats a sensitive one. Amounts, times and measures are excluded first.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from rolecall.redaction.numerals import REPEATS, SCALES, ZEROS, is_digit, split_number_parts, to_digits
from rolecall.redaction.quantities import QUANTITY_PREPOSITIONS, find_quantity_indices
from rolecall.redaction.tokens import (
    Token,
    TokenizedTranscript,
    count_words_since,
    count_words_until,
)
from rolecall.redaction.wordlists import FILLERS, to_word_set

_CUE_PATTERN = (
    r"(?<!room )(?<!flight )(?<!train )(?<!house )(?<!page )(?<!slide )(?<!table )(?<!bus )number(?! of)"
    r"|digit|p[ .-]?i[ .-]?n|passcode|code|c[ .-]?v[ .-]?[vc2]|iban|routing|ssn"
    r"|social security|extension|expiry|expiration|expires"
    r"|(?:end|start|begin|finish)(?:s|ed|es|ing|ning)? (?:in|with)|last (?:four|4)"
    r"|(?:card|account|visa|mastercard|one) (?:\S+ ){0,2}(?:end|finish)(?:s|es|ing)"
    r"|(?:your|which|what) (?:\S+ )?(?:phone|mobile|cell|telephone|landline|id)|(?:card|account) detail|dial"
)
_LABEL_PATTERN = r"(?:card|account|phone|mobile|cell|telephone|landline|fax|id|visa|mastercard|amex)(?: is| was| it)?"
_OTHER_TOPIC_PATTERN = (
    r"balance|amount|how (?:much|many|long|old)|cost|price|total|fee|charged?|owe|paid|pay|transfer|deposit|withdraw"
    r"|limit|what time|weigh|temperature|(?<!mail )(?<!email )address|room|flight|year|since"
)
_CONNECTORS = FILLERS | to_word_set(
    "and then dash hyphen slash space dot no that's it's is was i mean followed by next again another correct"
)
_DIGIT_HOMOPHONES = to_word_set("to too for fore won ate tree free sex")

_FORMATTED = re.compile(
    r"\d\d?:\d\d|\d+\.\d\d?|\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d\d?([/.-])\d\d?\1(?:20)?\d\d|20\d\d-\d\d-\d\d"
)
_LETTER = re.compile(r"[b-hj-z]")  # "a" and "i" are words
_YEAR_OR_ROUND = re.compile(r"(?:19|20)\d\d|[1-9]\d{0,2}00+|[1-9]0")

_MAX_CUE_DISTANCE = 30
"""In words, from a cue to the number that answers it."""
_MAX_PART_DISTANCE = 8
"""In words, between two parts of one number."""
_MAX_OPEN_DISTANCE = 4
"""In words, from a number to its speaker's last word in an ongoing conversation: enough for "4471 is my"."""


@dataclass(frozen=True, slots=True)
class _Number:
    tokens: list[Token]
    parts: list[str]
    digits: str
    is_formatted: bool
    """Whether every token is written as a time, a decimal, a date or with thousands separators."""

    @property
    def first(self) -> int:
        return self.tokens[0].index

    @property
    def last(self) -> int:
        return self.tokens[-1].index


def find_sensitive_numbers(transcript: TokenizedTranscript, *, is_ongoing: bool = False) -> list[list[Token]]:
    """Return the tokens of each sensitive number, in order.

    With `is_ongoing`, these include a number near the end that is no amount or time, since more digits may follow.
    """
    cues, labels, other_topics = map(transcript.find_phrases, (_CUE_PATTERN, _LABEL_PATTERN, _OTHER_TOPIC_PATTERN))
    sensitive: list[_Number] = []
    remaining: list[_Number] = []
    for number in _parse_numbers(transcript, cues):
        since_cue = count_words_since(cues, number.first)
        is_requested = since_cue <= min(_MAX_CUE_DISTANCE, count_words_since(other_topics, number.first))
        is_labelled = count_words_since(labels, number.first) == 1 and count_words_since(other_topics, number.first) > 6
        is_direct = since_cue <= 3 or is_labelled or _is_named_after(number, transcript, cues)
        is_answer = (is_requested or is_direct) and _can_answer_cue(number, transcript, is_direct)
        is_open = is_ongoing and number.tokens[-1] in transcript.list_last_tokens(_MAX_OPEN_DISTANCE)
        is_answer |= is_open and not (_is_quantity(number, transcript) or number.digits == "1")
        (sensitive if is_answer or _has_identifier_form(number) else remaining).append(number)
    while related := _find_related(remaining, sensitive, transcript, other_topics):
        sensitive += [remaining.pop(index) for index in reversed(related)]
    sensitive.sort(key=lambda number: number.first)
    return [list(transcript.fill_gaps(_extend_edges(number, transcript))) for number in sensitive]


def _parse_numbers(transcript: TokenizedTranscript, cues: list[int]) -> list[_Number]:
    # Directly after "card number", "$41.11" is four digits that the recogniser formatted as an amount.
    answers = {cue + 1 + (transcript.get_text(cue + 1) == "is") for cue in cues}
    quantities = find_quantity_indices(transcript) - {index for index in answers if "$" in transcript.get_text(index)}

    def is_member(token: Token) -> bool:
        is_number = bool(split_number_parts(token.text))
        return is_number and token.index not in quantities and not _is_interjection(token, transcript)

    def is_connector(token: Token) -> bool:
        return token.text in _CONNECTORS or len(token.text) <= 1 or _is_misrecognized_digit(token, transcript)

    numbers = []
    for run in transcript.find_runs(is_member, is_connector):
        parts = [part for token in run for part in split_number_parts(token.text)]
        if len(parts) > 1 or not (parts[0] in ZEROS or parts[0] in REPEATS or parts[0] in SCALES):  # "thanks a million"
            is_formatted = all(_FORMATTED.fullmatch(token.text) for token in run)
            numbers.append(_Number(run, parts, to_digits(parts), is_formatted))
    return numbers


def _is_interjection(token: Token, transcript: TokenizedTranscript) -> bool:
    """Whether `token` is an "oh" that starts a turn and is not followed by a number."""
    starts_turn = token.index == 0 or transcript.tokens[token.index - 1].turn_index != token.turn_index
    following = transcript.tokens[token.index + 1 : token.index + 2]
    in_turn = [other.text for other in following if other.turn_index == token.turn_index]
    precedes_word = any(not split_number_parts(text) and text not in ("uh", "um") for text in in_turn)
    return token.text == "oh" and starts_turn and precedes_word


def _is_misrecognized_digit(token: Token, transcript: TokenizedTranscript) -> bool:
    """Whether `token` is a homophone such as "to" between digits, or any word inside a longer digit string."""
    neighbors = [transcript.get_text(token.index + offset) for offset in (-1, 1, -2, 2)]
    is_spelled = [is_digit(text) or text in REPEATS or text in _DIGIT_HOMOPHONES for text in neighbors]
    in_string = any(is_spelled[2:]) and token.text not in QUANTITY_PREPOSITIONS | {"or"} and not token.ends_sentence
    return all(is_spelled[:2]) and (token.text in _DIGIT_HOMOPHONES or in_string)


def _has_identifier_form(number: _Number) -> bool:
    """Whether the length and form of `number` rule out an amount or a time."""
    length = len(number.digits)
    if number.is_formatted:
        return len(number.tokens) == 1 and length >= 9 and not number.digits.endswith("000")
    if all(part in ZEROS or _YEAR_OR_ROUND.fullmatch(part) for part in number.parts):
        return length > 12
    is_single = [is_digit(part) or part in REPEATS for part in number.parts]
    spelled_count = sum(one and other for one, other in pairwise(is_single))
    if any(part in SCALES for part in number.parts):
        return spelled_count >= 3
    if any(part.isdigit() for part in number.parts):
        unformatted = [token.text for token in number.tokens if not _FORMATTED.fullmatch(token.text)]
        count = len(to_digits([part for text in unformatted for part in split_number_parts(text)]))
        return (
            count >= 5 or (count == 4 and (spelled_count >= 2 or number.digits[0] == "0")) or (count > 2 and length > 8)
        )
    return length >= 9 or (length >= 7 and any(is_single)) or (length >= 5 and spelled_count >= 2) or spelled_count >= 3


def _can_answer_cue(number: _Number, transcript: TokenizedTranscript, is_direct: bool) -> bool:
    if is_direct and transcript.get_text(number.first - 1) not in QUANTITY_PREPOSITIONS - {"in"}:
        return len(number.digits) >= 3
    return len(number.digits) >= 3 and not _is_quantity(number, transcript)


def _is_quantity(number: _Number, transcript: TokenizedTranscript) -> bool:
    is_time_or_decimal = number.is_formatted and len(number.tokens) == 1 and len(number.digits) <= 4
    return is_time_or_decimal or transcript.get_text(number.first - 1) in QUANTITY_PREPOSITIONS


def _is_named_after(number: _Number, transcript: TokenizedTranscript, cues: list[int]) -> bool:
    """Whether a cue follows `number`, as in "4471 is my PIN"."""
    return transcript.get_text(number.last + 1) in ("is", "are", "that's") and count_words_until(cues, number.last) <= 5


def _find_related(
    remaining: list[_Number], sensitive: list[_Number], transcript: TokenizedTranscript, other_topics: list[int]
) -> list[int]:
    """Return the indices into `remaining` of numbers near a sensitive one, or that repeat 3 or more of its digits."""
    indices = sorted(token.index for number in sensitive for token in number.tokens)
    known_digits = " ".join(number.digits for number in sensitive)
    related = []
    for index, number in enumerate(remaining):
        since, until = count_words_since(indices, number.first), count_words_until(indices, number.last)
        follows = since <= min(_MAX_PART_DISTANCE, count_words_since(other_topics, number.first))
        precedes = until <= min(_MAX_PART_DISTANCE / 2, count_words_until(other_topics, number.last))
        is_near = follows or (precedes and len(number.digits) > 1)
        is_adjacent = is_near and not _is_quantity(number, transcript) and not _is_count(number, transcript)
        repeats = len(number.digits) >= 3 and number.digits in known_digits and not number.is_formatted
        if is_adjacent or (repeats and not number.digits.endswith("00")):
            related.append(index)
    return related


def _is_count(number: _Number, transcript: TokenizedTranscript) -> bool:
    """Whether `number` is a small number within a sentence: "2 tickets", "the other one", "3 or 4"."""
    if len(number.digits.lstrip("0")) > 2:
        return False
    ends_clause = number.tokens[-1].ends_clause or transcript.get_text(number.last + 1) in _CONNECTORS | {"at", "not"}
    return not ends_clause or transcript.get_text(number.first - 1) in ("the", "that", "this", "which", "other", "or")


def _extend_edges(number: _Number, transcript: TokenizedTranscript) -> list[Token]:
    """Return the tokens of `number`, adjacent letters and misrecognised digits, and the word after a final "double"."""
    tokens = list(number.tokens)
    if number.parts[-1] in REPEATS and not tokens[-1].ends_clause:
        tokens.append(transcript.tokens[number.last + 1])
    for edge, neighbors in (
        (number.tokens[0], transcript.list_preceding(number.first)),
        (number.tokens[-1], transcript.list_following(number.last)),
    ):
        for token in neighbors:
            is_digit_alternative = token.is_uncertain and any(map(is_digit, token.alternatives))
            is_last_digit = token.text in _DIGIT_HOMOPHONES and token.index == number.last + 1 and token.ends_clause
            is_misrecognized = (
                (is_digit_alternative or is_last_digit) and is_digit(edge.text) and not edge.ends_sentence
            )
            if token.turn_index != edge.turn_index or not (_LETTER.fullmatch(token.text) or is_misrecognized):
                break
            tokens.append(token)
    return sorted(tokens, key=lambda token: token.index)
