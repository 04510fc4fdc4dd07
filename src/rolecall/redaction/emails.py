"""E-mail addresses: written, spoken with "at" and "dot", or spelled."""

import re
from collections.abc import Iterator

from rolecall.redaction.numerals import split_number_parts
from rolecall.redaction.spelling import is_letter_example
from rolecall.redaction.tokens import (
    Token,
    TokenizedTranscript,
    count_words_since,
    count_words_until,
)
from rolecall.redaction.wordlists import FILLERS, FUNCTION_WORDS, to_word_set

_CUE_PATTERN = r"e-?mail|mail"
_PROVIDER = re.compile(r"g-?mail|hotmail|yahoo|outlook|icloud|aol|proton(?:mail)?|comcast|btinternet|gmx")
_TOP_LEVEL_DOMAINS = to_word_set(
    "com org net edu gov co io uk us ca au de fr es it nl ie in nz eu info biz me ai ac mail nhs"
)
_DOTTED = re.compile(r"\w[\w+-]*[._][\w.+-]*[^\W\d_]{2}[\w.]*|[^\W\d_]{2,}[._]\w+")
_FUSED_ADDRESS = re.compile(r"(?!www\.|http)[\w-]+[._][\w-]{4,}\.[a-z.]+")
"""An address whose "at" was misrecognised or deleted, such as "ann.leeatexample.com"."""
_SPELLED = re.compile(r"[^\W_]|[^\W\d_](?:[-.][^\W_])+")
_SEPARATORS = to_word_set("dot period point underscore dash hyphen plus")
_SPELLING_AIDS = to_word_set("double capital lowercase uppercase")
_STOP_WORDS = to_word_set(
    "is it's its that's was be to on at the my your our his her their and or it that this me us you them i have use "
    "email e-mail mail address sure please send sent said got not but we are am if of with from look looking online "
    "website site available found find more out thanks thank hi hello"
)

_MAX_CUE_DISTANCE = 40
"""Words after a mention of e-mail, or after an address, within which parts of an address are detected."""
_MAX_PLAIN_WORDS = 4
"""On each side of the "at": words that are not letters, numbers or separators."""


def find_email_addresses(transcript: TokenizedTranscript, *, is_ongoing: bool = False) -> Iterator[Token]:
    """With `is_ongoing`, also the last content words after a mention of e-mail, since a domain may follow."""
    cues = transcript.find_phrases(_CUE_PATTERN)
    for token in transcript.list_last_tokens(2 * _MAX_PLAIN_WORDS) if is_ongoing else ():
        if (
            token.text not in FUNCTION_WORDS | _STOP_WORDS
            and count_words_since(cues, token.index) <= _MAX_CUE_DISTANCE / 2
        ):
            yield token
    addresses = []
    for stream in transcript.streams:
        for offset, token in enumerate(stream):
            is_cued = count_words_since(cues, token.index) <= _MAX_CUE_DISTANCE
            texts = [previous.text for previous in stream[max(offset - 3, 0) : offset + 1]]
            if "@" in token.text or _ends_domain(texts, is_cued):
                addresses += _extract_address(stream, offset, is_cued)
    yield from addresses
    indices = sorted(token.index for token in addresses)
    for run in transcript.find_runs(_is_fragment, lambda token: token.text in FILLERS or token.text in _SPELLING_AIDS):
        first = run[0].index
        since = min(count_words_since(cues, first), count_words_since(indices, first))
        if min(since, 4 * count_words_until(indices, first)) <= _MAX_CUE_DISTANCE:
            yield from _extract_fragment(run, transcript)


def _ends_domain(texts: list[str], is_cued: bool) -> bool:
    """Whether the last of up to four words ends something like "example.com" or "at example dot shop"."""
    third, _, before, text = ["", "", "", *texts][-4:]
    if "." in text:
        return text.rpartition(".")[2] in _TOP_LEVEL_DOMAINS or (before == "at" and bool(_DOTTED.fullmatch(text)))
    if text in ("com", "org", "net", "edu", "gov"):
        return before in ("dot", "period", "point") or bool(_PROVIDER.fullmatch(before))
    if before == "dot":
        return text in _TOP_LEVEL_DOMAINS or ((is_cued or third == "at") and text not in _STOP_WORDS)
    return (is_cued and before == "at" and bool(_PROVIDER.fullmatch(text))) or "".join(texts) in ("dotcom", "dotorg")


def _extract_address(stream: list[Token], last: int, is_cued: bool) -> list[Token]:
    """Return the address that ends at `stream[last]`. Without a cue, a domain with no local part is a web site."""
    text = stream[last].text
    if "@" in text:
        is_whole = stream[last].starts_sentence and not text.startswith("@") and stream[last - 1].is_number
        first = last if is_whole else _find_name_start(stream, last, needs_name=text.startswith("@"))
        return stream[first : last + 1 + text.endswith("@")]
    first = _find_name_start(stream, last, needs_name=True)
    has_provider = any(_PROVIDER.search(token.text) for token in stream[first : last + 1])
    is_mail = is_cued or has_provider or bool(_FUSED_ADDRESS.fullmatch(text))
    if first > 1 and [token.text for token in stream[first - 2 : first + 1]] == ["at", "the", "rate"]:
        first -= 1
    if first and stream[first - 1].text == "at":
        name_start = _find_name_start(stream, first - 1, needs_name=True)
        if is_mail or name_start < first - 1:
            return stream[name_start : last + 1]
    return stream[first : last + 1] if is_mail else []


def _find_name_start(stream: list[Token], offset: int, needs_name: bool) -> int:
    """Return the offset of the name that ends at `offset`. Unless `needs_name`, only joined words extend it."""
    first = offset
    remaining_count = _MAX_PLAIN_WORDS if needs_name else 0
    for previous in range(offset - 1, max(offset - 80, -1), -1):
        token, following = stream[previous], stream[first].text
        if token.text in FILLERS:
            continue
        is_joined = following in _SEPARATORS or token.text in _SEPARATORS or _is_spelling_aid(stream, previous)
        if not (is_joined or _is_fragment(token)):
            is_isolated = previous == 0 or stream[previous - 1].ends_clause or stream[previous - 1].text in _STOP_WORDS
            is_boundary = token.ends_sentence or token.turn_index != stream[first].turn_index
            if token.text in _STOP_WORDS or not remaining_count or (is_boundary and first < offset and not is_isolated):
                break
            remaining_count -= 1
        first = previous
    return first


def _is_spelling_aid(stream: list[Token], offset: int) -> bool:
    """Whether the token is a word other than the letter in "B as in bravo", "B for bravo" or "double B"."""
    return stream[offset].text in _SPELLING_AIDS or is_letter_example(stream[max(offset - 3, 0) : offset + 1])


def _is_fragment(token: Token) -> bool:
    text = token.text
    return text in _SEPARATORS or bool(_SPELLED.fullmatch(text) or _DOTTED.fullmatch(text) or split_number_parts(text))


def _extract_fragment(run: list[Token], transcript: TokenizedTranscript) -> Iterator[Token]:
    """Yield `run` if it is an isolated part of an address: three or more letters, or "john dot smith"."""
    letter_count = sum(len(re.findall(r"[^\W\d_]", token.text)) for token in run if _SPELLED.fullmatch(token.text))
    letter_count -= sum(token.text in ("a", "i", "a.m", "p.m") for token in run)
    separators = [token for token in run if token.text in ("dot", "underscore")]
    if letter_count >= 3 or separators or any(_DOTTED.fullmatch(token.text) for token in run):
        yield from transcript.fill_gaps(run)
        for separator in separators:
            neighbors = transcript.tokens[max(separator.index - 1, 0) : separator.index + 2]
            yield from (token for token in neighbors if token.turn_index == separator.turn_index)
