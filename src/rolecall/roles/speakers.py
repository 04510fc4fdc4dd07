"""Speaker-level role scores, and detection of role switches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolecall.roles.conditional_logit import fit_conditional_logit
from rolecall.roles.features import TurnScores, expand_per_role, pool_scores
from rolecall.roles.phrases import sum_rows
from rolecall.utils.arrays import Floats, Ints

_PRIOR_LEXICAL_WEIGHTS = (1.5, 1.0, 1.0, 1.0)  # suitable for most domains
_PRIOR_SHARING_PENALTY = 3.0
_SMOOTHING_WORDS = 100
_MAX_TURN_MARGIN = 3.0  # nats that one turn can contribute to a role switch
_SWITCH_PENALTY_GRID = 7.0 * 1.25 ** np.arange(20)
_MAX_FALSE_SWITCH_RATE = 0.005


@dataclass(frozen=True, eq=False)
class SpeakerWeights:
    features: Floats
    sharing_penalty: float
    """Nats per speaker of a role after the first."""
    switch_penalty: float
    """Nats per role switch."""

    def is_valid(self, role_count: int) -> bool:
        """Return whether the shape matches `compute_speaker_features` and the penalties are non-negative."""
        shape = (len(_PRIOR_LEXICAL_WEIGHTS) + 2 * role_count,)
        return self.features.shape == shape and self.sharing_penalty >= 0 and self.switch_penalty >= 0


def compute_speaker_features(turn_scores: TurnScores, group: Ints) -> Floats:
    """Return (groups, roles, features) for `group`, (turns,): lexical scores, word share and a bias per role.

    Speaker order and channel are not features.
    """
    conversation = turn_scores.conversation
    documents = conversation.group_documents(group)
    word_counts = np.bincount(group, conversation.lengths)
    reliability = word_counts / (word_counts + _SMOOTHING_WORDS)
    phrases = turn_scores.models.speaker_phrases.score_documents(documents) * 5
    log_word_share = np.log((word_counts + _SMOOTHING_WORDS) / (word_counts + _SMOOTHING_WORDS).mean())
    columns = [
        pool_scores(sum_rows(turn_scores.additive, group, documents.document_count), word_counts),
        np.stack([phrases, phrases * reliability[:, None]], axis=2),
        expand_per_role(log_word_share, turn_scores.role_count),
        expand_per_role(np.ones(documents.document_count), turn_scores.role_count),
    ]
    return np.concatenate(columns, axis=2)


def fit_speaker_weights(held_out: Sequence[TurnScores], roles: Sequence[Ints]) -> tuple[Floats, float]:
    """Fit the feature weights and the sharing penalty, so that reference `roles` outscore single moves and swaps."""
    candidates, references = [], []
    for turn_scores, turn_roles in zip(held_out, roles, strict=True):
        speaker = turn_scores.conversation.speaker
        reference = sum_rows(np.eye(turn_scores.role_count)[turn_roles], speaker, speaker.max() + 1).argmax(axis=1)
        features = compute_speaker_features(turn_scores, speaker)
        candidates += [_compute_move_features(features, reference, index) for index in range(len(reference))]
        references.append(reference)
    bias_count = 2 * held_out[0].role_count
    prior = np.array([*_PRIOR_LEXICAL_WEIGHTS, *np.zeros(bias_count), _PRIOR_SHARING_PENALTY])
    precision = np.array([*np.full(len(_PRIOR_LEXICAL_WEIGHTS), 0.3), *np.ones(bias_count), 2.0])
    chosen = np.concatenate(references)
    weights = fit_conditional_logit(np.stack(candidates), chosen, np.full(len(chosen), 0.5), prior, precision)
    return weights[:-1], float(np.clip(weights[-1], 0, 2 * _PRIOR_SHARING_PENALTY))


def _compute_move_features(features: Floats, reference: Ints, speaker: int) -> Floats:
    """Return (choices, features + 1): the feature change if `speaker` moves to each role, or swaps with its holder.

    The last feature is the change in the number of roles in use; it is -100 for impossible swaps.
    """
    current = reference[speaker]
    speaker_counts = np.bincount(np.delete(reference, speaker), minlength=features.shape[1])
    moves = features[speaker] - features[speaker, current]
    swaps = np.column_stack([moves, np.full(len(moves), -100.0)])
    for other, role in enumerate(reference):
        if role != current:
            swaps[role] = np.append(moves[role] + features[other, current] - features[other, role], 0)
    return np.vstack([np.column_stack([moves, (speaker_counts == 0) - float(speaker_counts[current] == 0)]), swaps])


def find_role_segments(lexical_scores: Floats, speaker: Ints, switch_penalty: float) -> Ints:
    """Return each turn's role segment index. A role segment is a run of one speaker's turns in one role.

    `lexical_scores` are log probabilities, (turns, roles); `speaker` is (turns,); `switch_penalty` is in nats.
    """
    segment = np.zeros(len(speaker), np.int64)
    segment_count = 0
    for index in range(speaker.max() + 1):
        turns = np.flatnonzero(speaker == index)
        path = _decode_roles(_clip_margins(lexical_scores[turns]), switch_penalty)
        segment[turns] = segment_count + np.cumsum(np.diff(path, prepend=path[0]) != 0)
        segment_count = segment[turns[-1]] + 1
    return segment


def fit_switch_penalty(speaker_scores: Sequence[Floats]) -> float:
    """Return a penalty that gives almost no switches for single-role `speaker_scores`, each (turns, roles)."""
    switch_counts = np.zeros(len(_SWITCH_PENALTY_GRID))
    for lexical_scores in speaker_scores:
        scores = _clip_margins(lexical_scores)
        best = np.zeros((len(_SWITCH_PENALTY_GRID), scores.shape[1]))
        for row in scores:
            best = np.maximum(best, best.max(axis=1, keepdims=True) - _SWITCH_PENALTY_GRID[:, None]) + row
        switch_counts += best.max(axis=1) > scores.sum(axis=0).max() + 1e-6
    too_low = int(np.count_nonzero(switch_counts > _MAX_FALSE_SWITCH_RATE * len(speaker_scores)))
    return float(_SWITCH_PENALTY_GRID[min(too_low + 1, len(_SWITCH_PENALTY_GRID) - 1)])


def _clip_margins(lexical_scores: Floats) -> Floats:
    clipped: Floats = np.maximum(lexical_scores - lexical_scores.max(axis=1, keepdims=True), -_MAX_TURN_MARGIN)
    return clipped


def _decode_roles(scores: Floats, switch_penalty: float) -> Ints:
    """Return the Viterbi role sequence, (turns,), with `switch_penalty` per switch."""
    best = np.zeros_like(scores)
    previous = np.zeros(scores.shape[1])
    for turn, row in enumerate(scores):
        previous = best[turn] = np.maximum(previous, previous.max() - switch_penalty) + row
    path: Ints = best.argmax(axis=1)
    for turn in range(len(scores) - 2, -1, -1):
        if best[turn, path[turn + 1]] >= best[turn].max() - switch_penalty:
            path[turn] = path[turn + 1]
    return path
