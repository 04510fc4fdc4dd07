"""English word frequencies, which keep a common word from being replaced by a similar term.

All words are folded. Surprisal is -log P in conversational speech, in nats.
`scowl/words.txt.gz` holds the entries of Debian's wamerican-small and wbritish-small that match `[a-z]+`.
"""

import gzip
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from rolecall.language.background import load_background_model
from rolecall.utils.arrays import Floats, Ints

_DICTIONARY_PATH = Path(__file__).parent / "scowl" / "words.txt.gz"
_BASE_SURPRISAL = 7.5
_MAX_FREQUENT_SURPRISAL = 9.0
"""Frequent words count as common even if the dictionary lacks them, like "um"."""
_UNSEEN_SURPRISAL = 14.0
_ALPHABET_SIZE = 28
"""The word boundary, a to z, and one symbol for all other characters."""
_OTHER_LETTER_SURPRISAL = 2.5


def is_common_word(word: str) -> bool:
    """Return whether `word` is in the dictionary, frequent, a single character or a number."""
    is_frequent = _load_surprisals().get(word, _UNSEEN_SURPRISAL) < _MAX_FREQUENT_SURPRISAL
    return is_frequent or word in _load_dictionary() or len(word) == 1 or word.isdigit()


def is_known_word(word: str) -> bool:
    """Return whether `word` is in the dictionary or the background model, which has common first names."""
    return word in _load_dictionary() or word in _load_surprisals()


def get_frequent_words() -> list[str]:
    """Return the roughly 1,000 words that make up most conversation."""
    return [word for word, surprisal in _load_surprisals().items() if surprisal < _MAX_FREQUENT_SURPRISAL]


def get_excess_surprisal(word: str) -> float:
    """Return the nats by which `word` exceeds _BASE_SURPRISAL: 0 for "will", and about 6 for "amber"."""
    if len(word) == 1 or word.isdigit():
        return float(len(word) - 1)
    return max(min(_load_surprisals().get(word, _UNSEEN_SURPRISAL), _UNSEEN_SURPRISAL) - _BASE_SURPRISAL, 0.0)


def compute_spelling_surprisal(words: Sequence[str]) -> Floats:
    """Return -log P of each of `words` under a character trigram model of the dictionary."""
    surprisals = _compute_trigram_surprisals()[_encode_trigrams("\n".join(words))]
    starts = np.cumsum([0, *(len(word) + 1 for word in words)])[:-1]
    return np.add.reduceat(surprisals, starts) if words else np.zeros(0)


def _encode_trigrams(lines: str) -> Ints:
    """Return a trigram id for each letter and word end in `lines`. Contexts do not cross words."""
    code_points = np.frombuffer(f"\n\n{lines}\n".encode("ascii", "replace"), np.uint8)
    codes = np.full(128, _ALPHABET_SIZE - 1, np.int32)
    codes[ord("\n")], codes[ord("a") : ord("z") + 1] = 0, np.arange(1, _ALPHABET_SIZE - 1)
    letters = codes[code_points]
    contexts = letters[:-2] * (letters[1:-1] > 0) * _ALPHABET_SIZE + letters[1:-1]
    trigram_ids: Ints = contexts * _ALPHABET_SIZE + letters[2:]
    return trigram_ids


@cache
def _compute_trigram_surprisals() -> Floats:
    trigram_ids = _encode_trigrams(_read_dictionary())
    counts = np.bincount(trigram_ids, minlength=_ALPHABET_SIZE**3).reshape((_ALPHABET_SIZE,) * 3)
    bigrams = counts.sum(axis=0) + 1
    smoothed = counts + _ALPHABET_SIZE * bigrams / bigrams.sum(axis=-1, keepdims=True)
    surprisals: Floats = -np.log(smoothed / smoothed.sum(axis=-1, keepdims=True))
    surprisals[..., -1] = _OTHER_LETTER_SURPRISAL
    return surprisals.ravel()


@cache
def _read_dictionary() -> str:
    return gzip.decompress(_DICTIONARY_PATH.read_bytes()).decode()


@cache
def _load_dictionary() -> frozenset[str]:
    return frozenset(_read_dictionary().split())


@cache
def _load_surprisals() -> dict[str, float]:
    model = load_background_model()
    return dict(zip(model.vocabulary.words, (-model.to_tables()[0].score).tolist(), strict=True))
