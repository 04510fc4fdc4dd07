"""Turn-level role classification without speaker labels, from lexical scores, neighbouring turns and similar turns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from rolecall.language import Vocabulary
from rolecall.roles.conditional_logit import fit_conditional_logit
from rolecall.roles.conversation import QUESTION, TokenizedConversation
from rolecall.roles.features import TurnScores, expand_per_role, pool_scores
from rolecall.roles.phrases import Documents, compute_tfidf, count_phrases, sum_rows
from rolecall.utils.arrays import Floats, Ints

_CONTEXT_ITERATIONS = 4
_WINDOW_RADII = (40, 200, np.inf)  # words on either side
_NEIGHBOUR_OFFSETS = (-3, -2, -1, 1, 2, 3)
_SHORT_TURN_WORDS, _SMOOTHING_WORDS = 4, 100
_ADJACENT_GAP_SECONDS, _PAUSE_SECONDS = 0.01, 1.0
_PRIOR_LEXICAL_WEIGHTS = (0.7, 0.2, 1.0, 0.5)  # suitable for most domains


@dataclass(frozen=True, eq=False)
class TurnWeights:
    local: Floats
    """(local features,): for the turn in isolation."""
    contextual: Floats
    """(iterations, features): each iteration computes context from the previous one's probabilities."""

    def is_valid(self, role_count: int) -> bool:
        """Return whether the shapes match the features of `_TurnFeatures`."""
        local = len(_PRIOR_LEXICAL_WEIGHTS) + 2 * role_count
        context = 4 * len(_WINDOW_RADII) + 3 + 9 * len(_NEIGHBOUR_OFFSETS)
        return self.local.shape == (local,) and self.contextual.shape == (_CONTEXT_ITERATIONS, local + context)


def compute_lexical_scores(turn_scores: TurnScores, weights: TurnWeights) -> Floats:
    """Return (turns, roles) log probabilities from each turn's words alone, with a uniform role prior."""
    logits = _compute_lexical_features(turn_scores) @ weights.local[: len(_PRIOR_LEXICAL_WEIGHTS)]
    return np.asarray(scipy.special.log_softmax(logits, axis=1))


def compute_turn_probabilities(turn_scores: TurnScores, weights: TurnWeights) -> Floats:
    """Return (turns, roles) probabilities, using context."""
    context = _TurnFeatures(turn_scores)
    probabilities: Floats = scipy.special.softmax(context.local @ weights.local, axis=1)
    for iteration_weights in weights.contextual:
        probabilities = scipy.special.softmax(context.compute_features(probabilities) @ iteration_weights, axis=1)
    return probabilities


def fit_turn_weights(held_out: Sequence[TurnScores], roles: Sequence[Ints]) -> TurnWeights:
    """Fit to `held_out` conversations and their reference `roles`. Long turns weigh more, as in the error rate."""
    contexts = [_TurnFeatures(turn_scores) for turn_scores in held_out]
    reference = np.concatenate(roles)
    sample_weights = np.sqrt(np.concatenate([turn_scores.conversation.lengths for turn_scores in held_out]) + 1.0)
    sample_weights /= sample_weights.mean()
    features = [context.local for context in contexts]
    weights: Floats = np.array(_PRIOR_LEXICAL_WEIGHTS)
    fitted = []
    for _ in range(1 + _CONTEXT_ITERATIONS):
        feature_count = features[0].shape[-1]
        prior, precision = np.pad(weights, (0, feature_count - len(weights))), np.full(feature_count, 3.0)
        weights = fit_conditional_logit(np.concatenate(features), reference, sample_weights, prior, precision)
        fitted.append(weights)
        features = [
            context.compute_features(scipy.special.softmax(local @ weights, axis=1))
            for context, local in zip(contexts, features, strict=True)
        ]
    return TurnWeights(fitted[0], np.stack(fitted[1:]))


class _TurnFeatures:
    """One conversation's features, (turns, roles, features)."""

    def __init__(self, turn_scores: TurnScores) -> None:
        conversation = turn_scores.conversation
        length = np.log1p(conversation.lengths)
        biases = [expand_per_role(values, turn_scores.role_count) for values in (np.ones(len(length)), length / 2)]
        self.local = np.concatenate([_compute_lexical_features(turn_scores), *biases], axis=2)
        self._window_features = _compute_window_features(turn_scores)
        self._neighbour_features = [_compute_neighbour_features(conversation, offset) for offset in _NEIGHBOUR_OFFSETS]
        self._reliability = np.sqrt(conversation.lengths)[:, None]
        vocabulary = Vocabulary.from_sentences(conversation.words)
        counts = count_phrases(Documents.from_sentences(conversation.words), vocabulary)
        _, phrase, frequency = np.unique(counts.phrase, return_inverse=True, return_counts=True)
        idf = 1 + np.log(len(conversation) / frequency[phrase])
        self._tfidf = counts._replace(phrase=phrase, value=compute_tfidf(counts, idf))

    def compute_features(self, probabilities: Floats) -> Floats:
        centered = probabilities - 1 / probabilities.shape[1]
        columns = [self.local, self._window_features, self._compute_similarity_features(probabilities)]
        # A role that dominates all turns indicates topic bias more often than a single-role conversation.
        dominance = (self._reliability**2 * centered).sum(axis=0) / ((self._reliability**2).sum() + _SMOOTHING_WORDS)
        columns.append(np.broadcast_to(4 * dominance[:, None], (*centered.shape, 1)))
        # Some transcripts alternate strictly and others split turns; the lag-1 autocorrelation distinguishes them.
        persistence = (centered[1:] * centered[:-1]).sum() / ((centered**2).sum() + 1)
        for offset, relations in zip(_NEIGHBOUR_OFFSETS, self._neighbour_features, strict=True):
            conditions = np.column_stack([relations, relations[:, 0] * persistence * 3])
            columns.append(np.roll(centered, -offset, axis=0)[:, :, None] * conditions[:, None, :])
        return np.concatenate(columns, axis=2)

    def _compute_similarity_features(self, probabilities: Floats) -> Floats:
        """Average other turns' roles by cosine similarity, because speakers repeat their own words and fillers."""
        turn, phrase, value = self._tfidf
        centered = probabilities - probabilities.mean(axis=0)
        votes = np.hstack([centered * self._reliability, np.ones_like(self._reliability)])
        weighted_votes = value[:, None] * votes[turn]
        from_others = sum_rows(weighted_votes, phrase, len(phrase))[phrase] - weighted_votes
        received = sum_rows(value[:, None] * from_others, turn, len(votes))
        mean_vote = received[:, :-1] / (received[:, -1:] + 1)
        return np.stack([mean_vote, mean_vote * np.log1p(self._reliability)], axis=2) * 3


def _compute_lexical_features(turn_scores: TurnScores) -> Floats:
    words = turn_scores.conversation.lengths[:, None] + 1
    language, phrases = turn_scores.language, turn_scores.phrases
    return np.stack([language / words**0.5, language / words**0.25, phrases * 2, phrases * np.log(words)], axis=2)


def _compute_window_features(turn_scores: TurnScores) -> Floats:
    """Pool the scores around each turn, which captures the dominant speaker and the topic bias."""
    conversation = turn_scores.conversation
    positions = conversation.positions
    local = np.column_stack([turn_scores.additive, conversation.lengths])
    cumulative = np.vstack([np.zeros_like(local[:1]), np.cumsum(local, axis=0)])
    columns = []
    for radius in _WINDOW_RADII:
        first, last = np.searchsorted(positions, [positions - radius, positions + radius])
        window_sums = cumulative[last] - cumulative[first] - local
        scores = pool_scores(window_sums[:, :-1], window_sums[:, -1])
        columns += [scores, scores * np.log1p(conversation.lengths)[:, None, None] / 2]
    return np.concatenate(columns, axis=2)


def _compute_neighbour_features(conversation: TokenizedConversation, offset: int) -> Floats:
    """Return (turns, conditions) relating each turn to the one at `offset`; 0 where that is out of range."""
    index = np.arange(len(conversation))
    neighbour = np.clip(index + offset, 0, len(index) - 1)
    earlier, later = np.minimum(index, neighbour), np.maximum(index, neighbour)
    is_long = conversation.lengths > _SHORT_TURN_WORDS
    is_question = np.array([turn[-1:] == [QUESTION] for turn in conversation.tokens])
    gap = conversation.start[later] - conversation.end[earlier]
    exists = neighbour == index + offset
    timing = [np.isfinite(gap), gap < -_ADJACENT_GAP_SECONDS, abs(gap) <= _ADJACENT_GAP_SECONDS, gap > _PAUSE_SECONDS]
    conditions = np.column_stack([exists, is_long[neighbour], is_long, is_question[earlier], *timing])
    return np.where(exists[:, None], conditions, 0.0)
