"""The phrases that contributed most to a role decision."""

from collections import Counter

import numpy as np

from rolecall.roles.features import TurnScores
from rolecall.utils.arrays import Ints

_MAX_PHRASES = 5
_PHRASE_WORDS = 3
_MIN_PHRASE_WEIGHT = 0.5  # nats


def find_top_phrases(turn_scores: TurnScores, turns: Ints, role: int) -> tuple[str, ...]:
    """Return the phrases in `turns` (indices) that `role`'s model favours most. No two have a word in common."""
    conversation = turn_scores.conversation
    score_ends = np.cumsum(conversation.lengths + 1)
    weights: dict[tuple[str, ...], float] = {}
    occurrences = Counter[tuple[str, ...]]()
    for turn in turns:
        words = conversation.words[turn]
        scores = turn_scores.word_scores[score_ends[turn] - len(words) - 1 : score_ends[turn], role].tolist()
        size = min(len(words), _PHRASE_WORDS)
        for start in range(len(words) - size + 1):
            phrase = tuple(words[start : start + size])
            occurrences[phrase] += 1
            weight = sum(scores[start : start + size])
            weights[phrase] = weights.get(phrase, 0.0) + weight / occurrences[phrase] ** 2
    selected: list[str] = []
    used_words: set[str] = set()
    for phrase in sorted(weights, key=weights.__getitem__, reverse=True):
        if len(selected) == _MAX_PHRASES or weights[phrase] < _MIN_PHRASE_WEIGHT:
            break
        if used_words.isdisjoint(phrase):
            selected.append(" ".join(phrase))
            used_words.update(phrase)
    return tuple(selected)
