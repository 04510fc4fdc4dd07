"""Repetitions of a value that was found once: by either speaker, misrecognised, or spelled."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise

from rapidfuzz import fuzz, process

from rolecall.redaction.numerals import split_number_parts, to_digits
from rolecall.redaction.quantities import find_quantity_indices
from rolecall.redaction.spelling import find_spellings
from rolecall.redaction.tokens import Token, TokenizedTranscript
from rolecall.redaction.wordlists import COMMON_WORDS, FUNCTION_WORDS, HESITATIONS

_MIN_SIMILARITY = 80
"""RapidFuzz's ratio, from 0 to 100. "Jonson" and "Johnson" have 92."""
_MIN_FUZZY_LETTERS = 4
_MIN_REPEATED_DIGITS = 3


def to_key(text: str) -> str:
    """Return `text` without case, accents, punctuation and a possessive ending."""
    return re.sub(r"['\u2019]s\W*$|[\W_]", "", unicodedata.normalize("NFKD", text.casefold()))


def is_similar(key: str, keys: Iterable[str], min_similarity: float = _MIN_SIMILARITY) -> bool:
    if len(key) < _MIN_FUZZY_LETTERS:
        return False
    return process.extractOne(key, list(keys), scorer=fuzz.ratio, score_cutoff=min_similarity) is not None


def find_repeats(
    transcript: TokenizedTranscript, found: Iterable[Token], known_words: Iterable[str] = ()
) -> Iterator[Token]:
    """Yield the tokens that repeat a word or number of `found`, one of its alternatives, or one of `known_words`."""
    tokens = sorted({token.index: token for token in found}.values(), key=lambda token: token.index)
    indices = {token.index for token in tokens}
    texts = [*known_words, *(token.text for token in tokens if token.is_proper or token.is_uncommon)]
    texts += [text for token in tokens if token.is_proper for text in token.alternatives if text not in COMMON_WORDS]
    if not tokens and not texts:
        return
    spellings = find_spellings(transcript)
    texts += [spelling.letters for spelling in spellings if spelling.tokens[0].index in indices]
    parts = {part for text in texts for part in (text, *text.split("-"))}
    keys = {key for key in map(to_key, parts) if len(key) > 1 and key not in FUNCTION_WORDS}
    yield from (token for token in transcript.tokens if _matches_key(token, keys))
    for spelling in spellings:
        if spelling.letters in keys or is_similar(spelling.letters, keys):
            yield from spelling.tokens
    pairs = {
        (first.text, second.text)
        for first, second in pairwise(tokens)
        if second.index == first.index + 1 and not {first.text, second.text} & FUNCTION_WORDS
    }
    for first, second in pairwise(transcript.tokens):
        is_pair = (first.text, second.text) in pairs and not (first.is_number and second.is_number)
        if is_pair or (first.is_uncommon and to_key(first.text + second.text) in keys):
            yield from (first, second)
    yield from _find_repeated_numbers(transcript, indices)


def _matches_key(token: Token, keys: set[str]) -> bool:
    key = to_key(token.text)
    if not (token.is_proper or token.is_uncommon):  # "Will, are you there?"
        return key in keys and token.written[:1].isupper() and token.ends_clause
    if key in keys or (token.is_proper and any(to_key(part) in keys for part in token.text.split("-"))):
        return True
    if token.is_uncertain and any(
        to_key(text) in keys for text in token.word.alternatives if text.lower() not in COMMON_WORDS
    ):
        return True
    return token.is_proper and token.is_uncommon and is_similar(key, keys)


def _find_repeated_numbers(transcript: TokenizedTranscript, found_indices: set[int]) -> Iterator[Token]:
    quantities = find_quantity_indices(transcript)
    runs = transcript.find_runs(
        lambda token: token.is_number and token.index not in quantities, lambda token: token.text in HESITATIONS
    )
    digits = [to_digits([part for token in run for part in split_number_parts(token.text)]) for run in runs]
    known = " ".join(text for run, text in zip(runs, digits, strict=True) if run[-1].index in found_indices)
    for run, text in zip(runs, digits, strict=True):
        if len(text) >= _MIN_REPEATED_DIGITS and text in known and ":" not in run[0].text:
            yield from run
