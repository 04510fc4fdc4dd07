"""Fit the weights of the rescoring features, minimizing expected word errors on the tuning speakers.

`python -m training.rescoring_weights` prints rolecall.adaptation.rescoring.FEATURE_WEIGHTS.
"""

from functools import cache
from itertools import product

import numpy as np

from corpora.calls import SpeakerSplit, get_recognizer, list_age_group_splits, list_speaker_splits
from rolecall.adaptation import Statistics, accumulate
from rolecall.adaptation.policy import estimate_speaker_gaussians
from rolecall.adaptation.rescoring import FEATURE_WEIGHTS, compute_rescoring_features
from rolecall.lattice import concatenate
from rolecall.lattice.forward_backward import run_forward_backward
from rolecall.lattice.paths import get_arc_scores
from rolecall.scoring import normalize_words
from training import adaptation_data

STEP_COUNT = 80
SCORE_SCALES = (2.0, 4.0)
"""The scale of path scores at the first and last step. As it rises, expected errors approach the best path's."""
WEIGHT_DECAY = 0.01
REAL_SPEECH_WEIGHT = 3
"""Multiplies the errors on speechocean, because the other difficult speech is simulated."""


def compute_edit_distances(nodes, source, target, words, reference):
    """For each node and each arc, the fewest errors of a path to its end against each prefix of `reference`."""
    columns = np.arange(len(reference) + 1)
    by_node, by_arc = np.full((nodes, len(columns)), 10**6), []
    by_node[0] = columns
    for start, end, arc_words in zip(source, target, words, strict=True):
        row = by_node[start]
        for word in arc_words:
            advanced = row + 1
            advanced[1:] = np.minimum(advanced[1:], row[:-1] + (reference != word))
            row = np.minimum.accumulate(advanced - columns) + columns
        by_arc.append(row)
        by_node[end] = np.minimum(by_node[end], row)
    return by_node, np.array(by_arc)


@cache
def compute_arc_regrets(call):
    """(arcs,): how many more errors the best path through an arc has than the best through its source."""
    lattice, reference = (
        concatenate([utterance.lattice for utterance in adaptation_data.load_utterances(call)]),
        np.array(normalize_words(call.text)),
    )
    normalized, last = [*map(normalize_words, lattice.words), []], lattice.node_count - 1
    words = [normalized[word] for word in lattice.word]
    before, through = compute_edit_distances(lattice.node_count, lattice.source, lattice.target, words, reference)
    backwards = last - lattice.target[::-1], last - lattice.source[::-1], [arc_words[::-1] for arc_words in words[::-1]]
    after = compute_edit_distances(lattice.node_count, *backwards, reference[::-1])[0][::-1, ::-1]
    return (through + after[lattice.target]).min(axis=1) - (before + after).min(axis=1)[lattice.source]


def generate_trials():
    """Yield each test call with its speaker's statistics: empty, unsupervised and supervised."""
    narrow_domain = [
        *adaptation_data.list_degraded_prompt_splits(),
        *adaptation_data.list_radio_splits("tune"),
        *adaptation_data.list_noisy_digit_splits("tune"),
    ]
    open_domain = [
        *list_speaker_splits("speechocean", "tune"),
        *list_age_group_splits("tune"),
        *adaptation_data.list_degraded_reader_splits("tune"),
        *list_speaker_splits("librispeech-test", "tune", is_degraded=True),
    ]
    one_minute = [
        SpeakerSplit(split.name, split.adaptation[:1], split.test[:3])
        for split in adaptation_data.list_both_folds(narrow_domain)
    ]
    for split in adaptation_data.list_both_folds(narrow_domain + open_domain) + one_minute:
        unsupervised = accumulate(get_recognizer(), adaptation_data.join_utterances(split.adaptation))
        supervised = adaptation_data.accumulate_references(split.adaptation)
        yield from product(split.test, (Statistics.empty(""), unsupervised, supervised))


def compute_gradient(lattice, scores, costs):
    """Return d(expected cost) / d(arc score), as the finite difference of the arc posteriors along `costs`."""

    def compute_posteriors(values):
        forward, backward, _ = run_forward_backward(
            lattice.node_count, lattice.source, lattice.target, values, log_sum=True
        )
        return np.exp(forward[lattice.source] + values + backward[lattice.target] - forward[-1])

    return (compute_posteriors(scores + 0.01 * costs) - compute_posteriors(scores)) / 0.01


def fit_weights(lattice, features, costs):
    """Run Adam in coordinates that approximately whiten `features` (arcs, len(FEATURE_WEIGHTS))."""
    values, vectors = np.linalg.eigh(np.corrcoef(features.T))
    whitening = vectors / np.sqrt(values + 0.1) @ vectors.T / features.std(axis=0)[:, None]
    features, scores = features @ whitening, get_arc_scores(lattice)
    weights, mean, square = np.zeros((3, len(FEATURE_WEIGHTS)))
    for step, score_scale in enumerate(np.linspace(*SCORE_SCALES, STEP_COUNT)):
        gradient = (
            score_scale * compute_gradient(lattice, score_scale * (scores + features @ weights), costs) @ features
        )
        gradient = 1000 * gradient / len(costs) + WEIGHT_DECAY * weights
        mean, square = 0.7 * mean + 0.3 * gradient, 0.95 * square + 0.05 * gradient**2
        weights -= 0.06 * (1.05 - step / STEP_COUNT) * mean / np.sqrt(square / (1 - 0.95 ** (step + 1)))
    return whitening @ weights


if __name__ == "__main__":
    lattices, features, costs = [], [], []
    for call, statistics in generate_trials():
        speech = adaptation_data.load_utterances(call)
        lattices += [utterance.lattice for utterance in speech]
        features += compute_rescoring_features(estimate_speaker_gaussians(speech, statistics), speech, statistics)
        costs.append(compute_arc_regrets(call) * (REAL_SPEECH_WEIGHT if call.corpus == "speechocean" else 1))
    fitted = fit_weights(concatenate(lattices), np.concatenate(features), np.concatenate(costs))
    print(dict(zip(FEATURE_WEIGHTS, fitted.round(2).tolist(), strict=True)))
