"""The user's listed terms, in any case, spacing or hyphenation, and their near misrecognitions."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from rolecall.redaction.numerals import split_number_parts, to_digits
from rolecall.redaction.repeats import is_similar, to_key
from rolecall.redaction.tokens import Token, TokenizedTranscript
from rolecall.redaction.wordlists import HESITATIONS

_MIN_SIMILARITY = 85
_MIN_FUZZY_LETTERS = 6
_MAX_TERM_TOKENS = 24


def find_terms(transcript: TokenizedTranscript, terms: tuple[str, ...]) -> Iterator[Token]:
    keys, long_keys = _build_keys(terms)
    max_length = max(map(len, keys), default=0) + 2
    for stream in transcript.streams if keys else ():
        tokens = [token for token in stream if token.text not in HESITATIONS]
        for first in range(len(tokens)):
            for stop in range(first + 1, min(first + _MAX_TERM_TOKENS, len(tokens)) + 1):
                window = tokens[first:stop]
                key = _join_keys([token.text for token in window])
                if len(key) > max_length:
                    break
                if key in keys or key.removesuffix("s") in keys or _is_misrecognized(window, key, keys, long_keys):
                    yield from transcript.fill_gaps(window)


@lru_cache(maxsize=4)
def _build_keys(terms: tuple[str, ...]) -> tuple[frozenset[str], tuple[str, ...]]:
    """Return the keys of `terms`, and those that are long enough for an approximate match."""
    keys = frozenset(_join_keys(term.lower().replace("-", " ").split()) for term in terms) - {""}
    return keys, tuple(key for key in keys if len(key) >= _MIN_FUZZY_LETTERS and not key.isdigit())


def _join_keys(texts: Sequence[str]) -> str:
    """Concatenate the keys of `texts`, with number words as digits."""
    key, parts = "", list[str]()
    for text in (part for whole in texts for part in whole.split("-")):
        if text.isalpha() and split_number_parts(text) and text not in ("o", "oh"):
            parts.append(text)
        else:
            key, parts = key + to_digits(parts) + to_key(text), []
    return key + to_digits(parts)


def _is_misrecognized(window: list[Token], key: str, keys: frozenset[str], long_keys: tuple[str, ...]) -> bool:
    texts = [token.text for token in window]
    for offset, token in enumerate(window):
        for alternative in token.alternatives if token.is_uncertain else ():
            if _join_keys([*texts[:offset], alternative, *texts[offset + 1 :]]) in keys:
                return True
    has_rare_edges = all(token.is_uncommon or token.is_proper for token in (window[0], window[-1]))
    is_suspect = has_rare_edges and any(token.is_proper or token.is_uncertain for token in window)
    return is_suspect and is_similar(key, long_keys, _MIN_SIMILARITY)
