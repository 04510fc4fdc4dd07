"""The scoring interface, `(state, label) -> (score, state)`, of n-gram models and beam search scorers."""

from typing import Any, NamedTuple

import numpy as np

from rolecall.utils.arrays import Floats, Ints, compiled


class Automaton(NamedTuple):
    """A deterministic weighted automaton with back-off arcs. Scores are natural logs; state 0 is the root."""

    first: Ints
    """int32 (states + 1,): a state's arcs are `first[state]:first[state + 1]`, sorted by label."""
    label: Ints
    """int32 (arcs,)"""
    score: Floats
    """float32 (arcs,)"""
    target: Ints
    """int32 (arcs,)"""
    backoff: Ints
    """int32 (states,): the next state when no arc matches the label."""
    backoff_score: Floats
    """float32 (states,): the score of backing off. At the root, the score of an unmatched label."""
    start: int


@compiled
def follow_label(automaton: Automaton, state: int, label: int) -> tuple[float, int]:
    """Return the score of `label` from `state`, including any back-off, and the next state."""
    score = 0.0
    while True:
        low, high = automaton.first[state], automaton.first[state + 1]
        end = high
        while low < high:
            middle = (low + high) >> 1
            if automaton.label[middle] < label:
                low = middle + 1
            else:
                high = middle
        if low < end and automaton.label[low] == label:
            return score + automaton.score[low], int(automaton.target[low])
        score += automaton.backoff_score[state]
        if state == 0:
            return score, 0
        state = automaton.backoff[state]


@compiled
def follow_sequences(automaton: Automaton, states: Ints, labels: Ints, offsets: Ints) -> tuple[Floats, Ints]:
    """From each `states[i]`, follow `labels[offsets[i]:offsets[i + 1]]`.

    `states` and `labels` are int32, `offsets` int64. Returns the (labels,) scores and the (states,) final states.
    """
    scores = np.empty(len(labels), np.float64)
    final_states = np.empty(len(states), np.int32)
    for sequence in range(len(states)):
        state: Any = np.int64(states[sequence])
        for position in range(offsets[sequence], offsets[sequence + 1]):
            scores[position], state = follow_label(automaton, state, labels[position])
        final_states[sequence] = state
    return scores, final_states


def follow_labels(automaton: Automaton, states: Ints, labels: Ints) -> tuple[Floats, Ints]:
    """Apply `follow_label` elementwise to `states` and `labels`."""
    offsets = np.arange(len(states) + 1, dtype=np.int64)
    return follow_sequences(automaton, states.astype(np.int32), labels.astype(np.int32), offsets)
