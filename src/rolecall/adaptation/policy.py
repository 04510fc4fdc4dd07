"""The default adaptation: the methods depend on the amount of speech, and the weight on the model's uncertainty."""

from collections.abc import Sequence

import numpy as np

from rolecall.adaptation.accumulation import RHO, accumulate_labelled, compute_word_posteriors, get_model_id
from rolecall.adaptation.cascade import estimate
from rolecall.adaptation.gaussians import Gaussians, load_baseline
from rolecall.adaptation.methods import GlobalMllr, Map, Method, TreeMllr
from rolecall.adaptation.rescoring import apply, independent
from rolecall.adaptation.statistics import Statistics
from rolecall.asr import AsrModel
from rolecall.asr.utterance import Utterance
from rolecall.utils.arrays import Floats

_UNCERTAINTY_RANGE = (0.04, 0.08)
"""The mean(1 - posterior) at weight 0 and at weight 1. Clear speech has about 0.01."""
_MIN_WORDS_FOR_UNCERTAINTY = 20
_MIN_WORDS_TO_ACCUMULATE = 100
"""A recording with fewer words, or under a tenth of the stored count, gains too little to justify the time."""
_MIN_STORED_WORDS = 50
"""With fewer, the Gaussians are nearly speaker-independent, and only trade insertions for deletions."""
_MIN_TREE_MLLR_FRAMES = 2000


def adapt(
    recognizer: AsrModel, utterances: Sequence[Utterance], stored: Statistics | None = None, min_weight: float = 0.0
) -> list[Utterance]:
    """Rescore one speaker's English `utterances`, using their own statistics and the speaker's `stored` ones.

    They are returned unchanged if the uncertainty is low and `min_weight` is 0, if there is too little speech, or if
    `recognizer` does not have the default weights. `stored` is ignored if it has another `model_id`.
    """
    if stored is not None and stored.model_id != get_model_id(recognizer):
        stored = None
    adapted, posteriors = list(utterances), compute_word_posteriors(utterances)
    weight = max(compute_rescoring_weight(posteriors, stored), min_weight)
    if weight and recognizer.identity == load_baseline().recognizer_identity:
        adapted = _cross_adapt(adapted, posteriors, stored or Statistics.empty(get_model_id(recognizer)), weight)
    return adapted


def _cross_adapt(
    utterances: list[Utterance], posteriors: list[Floats], stored: Statistics, weight: float
) -> list[Utterance]:
    """Rescore each of two folds with the other's statistics, because a word would otherwise reinforce itself."""
    if sum(map(len, posteriors)) < max(_MIN_WORDS_TO_ACCUMULATE, stored.word_count / 10):
        return _rescore(utterances, stored, weight) if stored.word_count >= _MIN_STORED_WORDS else utterances
    folds = utterances[::2], utterances[1::2]
    fold_statistics = [
        accumulate_labelled(stored.model_id, fold, posteriors[index::2], RHO, fold) for index, fold in enumerate(folds)
    ]
    for index, fold in enumerate(folds):
        utterances[index::2] = _rescore(fold, stored + fold_statistics[1 - index], weight)
    return utterances


def compute_rescoring_weight(posteriors: Sequence[Floats], stored: Statistics | None) -> float:
    """Map the larger of the current and the `stored` mean(1 - posterior) from _UNCERTAINTY_RANGE to [0, 1]."""
    word_count = sum(map(len, posteriors))
    uncertainties = [0.0]
    if word_count >= _MIN_WORDS_FOR_UNCERTAINTY:
        uncertainties.append(1 - sum(float(values.sum()) for values in posteriors) / word_count)
    if stored is not None and stored.word_count >= _MIN_WORDS_FOR_UNCERTAINTY:
        uncertainties.append(stored.uncertainty)
    return float(np.interp(max(uncertainties), _UNCERTAINTY_RANGE, (0, 1)))


def select_methods(statistics: Statistics) -> list[Method]:
    """Return the longest sequence of methods that the frame count of `statistics` supports."""
    frame_count = statistics.counts.sum()
    if not frame_count:
        return []
    tree: list[Method] = [TreeMllr()] if frame_count >= _MIN_TREE_MLLR_FRAMES else []
    return [GlobalMllr(), *tree, Map()]


def estimate_speaker_gaussians(utterances: Sequence[Utterance], statistics: Statistics) -> Gaussians:
    return estimate(independent(utterances, statistics), statistics, select_methods(statistics))


def _rescore(utterances: Sequence[Utterance], statistics: Statistics, weight: float) -> list[Utterance]:
    return apply(estimate_speaker_gaussians(utterances, statistics), utterances, statistics, weight)
