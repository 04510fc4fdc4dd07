"""Scaling a term's boost by its phonetic similarity to the words that it would replace.

In unclear speech, a boost is enough to insert almost any short word. A term that was spoken, however, leaves a near
miss in the unbiased hypothesis: "Zarelta" for Xarelto, "Kissy" for Casey.
"""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from rolecall.asr.decoding.biasing import BiasingTrie, compute_word_boosts, fold_text
from rolecall.lattice import EPSILON, Lattice, best_path, get_path_words, posteriors

_SIMILARITY_RANGE = (0.3, 0.6)
"""The similarities at which a term keeps none and all of its boost."""
_CLEAR_POSTERIOR = 0.8
"""If the mean posterior of the unbiased words is below this, all boosts shrink in proportion."""
_PRIOR_WORD_COUNT = 10
"""Smooths that mean, because a window with one rare word has a low posterior without being unclear."""
_FREQUENT_WORD_PENALTY = 3.0
"""Nats subtracted for replacing frequent words, which are probably correct whatever their similarity."""
_MIN_OVERLAP = 0.4
_PHONETIC_RULES = {"ph": "f", "c[hk]": "k", "x": "ks", "c(?=[eiy])|z": "s", "[cq]": "k", "[h ]": "", "[aeiouy]+": "a"}


def discount_boosts(lattice: Lattice, trie: BiasingTrie) -> Lattice:
    """Reduce the boosts in `lattice.language` of terms that are dissimilar to the unbiased best path.

    A term that won by more than the beam threshold has no competing arc left, and so keeps its boost.
    """
    if not len(trie.nodes) or not lattice.language.any():
        return lattice
    unbiased = replace(lattice, language=np.zeros_like(lattice.language))
    path = best_path(unbiased)
    path = path[lattice.word[path] != EPSILON]
    posterior_sum = posteriors(unbiased)[path].sum() + _PRIOR_WORD_COUNT * _CLEAR_POSTERIOR
    max_fraction = min(posterior_sum / (len(path) + _PRIOR_WORD_COUNT) / _CLEAR_POSTERIOR, 1)
    boosts, durations = compute_word_boosts(trie, lattice.tokens, lattice.offsets), lattice.end - lattice.start
    language = lattice.language.copy()
    for arc in np.flatnonzero(boosts):
        overlap = np.minimum(lattice.end[path], lattice.end[arc]) - np.maximum(lattice.start[path], lattice.start[arc])
        replaced_arcs = path[overlap > _MIN_OVERLAP * np.minimum(durations[path], durations[arc])]
        term = fold_text(lattice.words[lattice.word[arc]])
        replaced = fold_text(" ".join(get_path_words(lattice, replaced_arcs)))
        if term.split() != replaced.split():
            fraction = np.interp(compute_phonetic_similarity(term, replaced), _SIMILARITY_RANGE, (0, max_fraction))
            penalty = _FREQUENT_WORD_PENALTY * all(len(word) == 1 or word in trie.frequent for word in replaced.split())
            language[arc] -= boosts[arc] - max(fraction * boosts[arc] - penalty, 0)
    return replace(lattice, language=language)


@lru_cache(maxsize=1024)
def compute_phonetic_similarity(first: str, second: str) -> float:
    """Return the normalized Levenshtein similarity, from 0 to 1, of two folded texts' phonetic keys."""
    from rapidfuzz.distance import Levenshtein  # most transcriptions have no terms

    return Levenshtein.normalized_similarity(_to_phonetic_key(first), _to_phonetic_key(second))


def _to_phonetic_key(text: str) -> str:
    """Keep the approximate consonants, with "a" for each vowel run: "casey" and "kissy" both give "kasa"."""
    for pattern, replacement in _PHONETIC_RULES.items():
        text = re.sub(pattern, replacement, text)
    return re.sub(r"(.)\1+", r"\1", text)
