"""A list of terms, the spellings that the model might emit for each, and their boosts."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rolecall.asr.decoding.biasing import EMPTY_TRIE, BiasingTrie, build_biasing_trie, fold_text
from rolecall.language.words import normalize
from rolecall.vocabulary.word_frequency import (
    compute_spelling_surprisal,
    get_excess_surprisal,
    get_frequent_words,
    is_common_word,
)

RARE_WORD_BOOST_SCALE = 0.45
"""Scales a rare word's spelling surprisal, which the model's internal language model penalizes."""
COMMON_WORD_BOOST_SCALE = 0.7
"""Scales a common word's excess surprisal."""
MAX_BOOST = 20.0
"""Nats. A larger boost would insert the term into unrelated speech."""
LIST_SIZE_PENALTY = 1.7
"""Each term of a long list is less likely: boosts fall by this * log(term count / _UNPENALIZED_TERM_COUNT) nats."""
_UNPENALIZED_TERM_COUNT = 200
_MIN_RARE_WORD_LENGTH = 4
_MAX_BOOSTED_LENGTH = 48
"""Characters. Only the rare words of a longer phrase are boosted."""
_MAX_JOINED_LENGTH = 12
"""Characters. The model does not emit a longer phrase as one word."""
_BOUNDARIES = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=[^\W\d])|(?<=[^\W\d])(?=\d)")
_ACRONYM = re.compile(r"\b[A-Z]{2,5}\b")
_SPOKEN_SYMBOLS = str.maketrans({"+": " plus ", "#": " sharp ", "@": " at "})


class TermList:
    """Terms in the user's spelling. Of two with the same folded form, the first is output."""

    def __init__(self, terms: Iterable[str] = ()) -> None:
        self.terms = dict.fromkeys(terms)
        self.spellings: dict[str, str] = {}
        """Maps each folded spelling to its term."""
        self._words: dict[str, list[str]] = {}
        self._tries: dict[tuple[str, ...], BiasingTrie] = {}
        for term in [*self.terms, *_find_rare_words(self.terms)]:
            spellings = _list_spellings(term)
            for spelling in spellings:
                if spelling and spelling not in self.spellings:
                    self.spellings[spelling], self._words[spelling] = term, spellings[0].split()
        self.max_word_count = 1 + max((spelling.count(" ") for spelling in self.spellings), default=0)

    def with_terms(self, terms: Sequence[str]) -> TermList:
        return _get_cached_term_list((*self.terms, *terms)) if terms else self

    def get_biasing_trie(self, pieces: Sequence[str]) -> BiasingTrie:
        """Return the cached trie for a tokenizer with these `pieces`."""
        if not self.terms:
            return EMPTY_TRIE
        if (key := tuple(pieces)) not in self._tries:
            self._tries[key] = build_biasing_trie(self._compute_boosts(), key, get_frequent_words())
        return self._tries[key]

    def _compute_boosts(self) -> dict[str, float]:
        size_penalty = LIST_SIZE_PENALTY * math.log(max(len(self.terms) / _UNPENALIZED_TERM_COUNT, 1))
        word_boosts = _compute_word_boosts(list({word for words in self._words.values() for word in words}))
        return {
            spelling: min(sum(word_boosts[word] for word in words), MAX_BOOST) - size_penalty
            for spelling, words in self._words.items()
            if len(spelling) <= _MAX_BOOSTED_LENGTH
        }


def get_term_list(terms: Iterable[str]) -> TermList:
    """Return a cached `TermList` of `terms`, so that its biasing trie is built once."""
    return _get_cached_term_list(tuple(terms))


@lru_cache(maxsize=4)
def _get_cached_term_list(terms: tuple[str, ...]) -> TermList:
    return TermList(terms)


def _find_rare_words(terms: Iterable[str]) -> list[str]:
    """Return the rare words of phrases, which also occur alone: a surname, or a drug without its dose."""
    words = [word for term in terms if " " in term for word in term.split() if len(word) >= _MIN_RARE_WORD_LENGTH]
    return [word for word in words if word[0].isalpha() and word[-1].isalnum() and not is_common_word(fold_text(word))]


def _list_spellings(term: str) -> list[str]:
    """Return folded variants: split at case and digit changes (first), as typed, joined, spelled out, verbalized."""
    is_plain = all(word.isalpha() and word[1:].islower() for word in term.split())
    if is_plain and (len(term) > _MAX_JOINED_LENGTH or " " not in term):
        return [fold_text(term)]
    verbalized = term.translate(_SPOKEN_SYMBOLS)
    separated = _BOUNDARIES.sub(" ", verbalized)
    spelled_out = _ACRONYM.sub(lambda match: " ".join(match[0]), separated)
    forms = [separated, verbalized, fold_text(verbalized).replace(" ", ""), spelled_out]
    if "&" in term or any(map(str.isdigit, term)):
        forms.append(" ".join(normalize(separated)))
    return [fold_text(form).strip() for form in forms]


def _compute_word_boosts(words: Sequence[str]) -> dict[str, float]:
    """Return each word's boost in nats, before the list size penalty."""
    rare_boosts = zip(words, (RARE_WORD_BOOST_SCALE * compute_spelling_surprisal(words)).tolist(), strict=True)
    return {
        word: COMMON_WORD_BOOST_SCALE * get_excess_surprisal(word) if is_common_word(word) else boost
        for word, boost in rare_boosts
    }
