"""Combining several hypotheses of a clip into a better pseudo-label by word-level voting (ROVER, Fiscus 1997)."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from rolecall.language.words import normalize_word
from rolecall.lattice import EPSILON, Lattice, best_path, best_words
from rolecall.utils.arrays import Floats, Ints

_NULL_VOTE = 0.5
"""The confidence with which a hypothesis that has no word in a slot votes for none."""
_WEIGHT_SHARPNESS = 25.0
"""A hypothesis whose mean confidence is higher by 0.03 has about twice the weight."""
_MIN_RELATIVE_WEIGHT = 0.2
"""Relative to the most confident hypothesis."""
_MIN_LENGTH_FRACTION = 0.95
"""Of the longest hypothesis."""


class TokenizedWord(NamedTuple):
    """A word with its tokens, and the frame of each."""

    form: tuple[str, ...]
    """Normalised."""
    tokens: Ints
    frames: Ints
    confidence: float


def extract_tokenized_words(lattice: Lattice, speed_factor: float = 1.0) -> list[TokenizedWord]:
    """Return the best path's words. For a clip decoded at `speed_factor`, frames are mapped back to the original."""
    path = best_path(lattice)
    words = []
    for arc, word in zip(path[lattice.word[path] != EPSILON], best_words(lattice), strict=True):
        span = slice(lattice.offsets[arc], lattice.offsets[arc + 1])
        frames = np.rint(lattice.frames[span] * speed_factor).astype(np.int64)
        words.append(TokenizedWord(normalize_word(word.text), lattice.tokens[span], frames, word.confidence))
    return words


def compute_mean_confidences(hypotheses: Sequence[Sequence[TokenizedWord]]) -> Floats:
    """Return (hypotheses,). In a hypothesis much shorter than the longest, the missing words count as 0."""
    lengths = np.array([len(hypothesis) for hypothesis in hypotheses])
    sums = np.array([sum(word.confidence for word in hypothesis) for hypothesis in hypotheses])
    means: Floats = sums / np.maximum(lengths, max(_MIN_LENGTH_FRACTION * lengths.max(), 1))
    return means


def combine_hypotheses(hypotheses: Sequence[Sequence[TokenizedWord]]) -> list[TokenizedWord]:
    """Return the winning words, each with its weighted mean confidence, counting 0 where it is absent."""
    confidences = compute_mean_confidences(hypotheses)
    weights = np.exp(_WEIGHT_SHARPNESS * (confidences - confidences.max())).clip(_MIN_RELATIVE_WEIGHT)
    slots: list[list[TokenizedWord]] = []
    for hypothesis, weight in zip(hypotheses, (weights / weights.mean()).tolist(), strict=True):
        slots = _align_hypothesis(slots, [word._replace(confidence=word.confidence * weight) for word in hypothesis])
    winners = [(_select_winner(slot), len(hypotheses) - len(slot)) for slot in slots]
    return [
        word._replace(confidence=word.confidence / len(hypotheses))
        for word, null_count in winners
        if word.confidence > null_count * _NULL_VOTE
    ]


def _align_hypothesis(
    slots: list[list[TokenizedWord]], hypothesis: Sequence[TokenizedWord]
) -> list[list[TokenizedWord]]:
    """Add each word to the slot that it aligns with, or to a new slot."""
    merged = []
    for opcode in Levenshtein.opcodes(
        [_select_winner(slot).form for slot in slots], [word.form for word in hypothesis]
    ):
        old, new = slots[opcode.src_start : opcode.src_end], hypothesis[opcode.dest_start : opcode.dest_end]
        if old and new:
            merged += [[*slot, word] for slot, word in zip(old, new, strict=True)]
        else:
            merged += old or [[word] for word in new]
    return merged


def _select_winner(slot: Sequence[TokenizedWord]) -> TokenizedWord:
    """Return the first word of the form with the highest total confidence, with that total."""
    votes: dict[tuple[str, ...], float] = defaultdict(float)
    for word in slot:
        votes[word.form] += word.confidence
    best = max(slot, key=lambda word: votes[word.form])
    return best._replace(confidence=votes[best.form])
