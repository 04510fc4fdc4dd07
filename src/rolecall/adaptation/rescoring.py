"""Lattice rescoring with speaker-dependent features of each token and the frame that emitted it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolecall.adaptation.candidates import TokenCandidates
from rolecall.adaptation.gaussians import Gaussians, load_baseline
from rolecall.adaptation.statistics import COUNT_STEP, Statistics
from rolecall.asr.utterance import Utterance
from rolecall.lattice import Lattice, posteriors
from rolecall.lattice.confidence import get_normalized_word_ids
from rolecall.utils.arrays import Floats, Ints

FEATURE_WEIGHTS = {
    "speech": 0.24,  # -log P(blank | frame) under the Gaussians
    "gaussian": 0.17,  # log P(token | frame) under the Gaussians
    "posterior": 0.22,  # the lattice's P(token at frame), summed over casings and contexts
    "count_ratio": 0.9,  # log(the speaker's count of the token / its expected count in their lattices)
    "similarity": 2.95,  # squared cosine to the speaker's mean for the token, in the intermediate layer
}
"""Nats per unit of each feature. training/rescoring_weights.py fits them to minimize expected word errors."""
_IS_MEAN_CENTRED = np.array([name != "speech" for name in FEATURE_WEIGHTS])
"""Features that choose between tokens are centred on their mean, or they would also insert or delete words."""
_USES_GAUSSIANS = np.isin(list(FEATURE_WEIGHTS), ["speech", "gaussian"])
_GAUSSIAN_SCALE_CURVE = (-4.0, -1.0), (0.1, 1.0)
"""Maps the mean log posterior of the lattice's tokens to a scale, so that ill-fitting Gaussians count less."""
_MIN_LOG_POSTERIOR = -12.0
_MAX_SPEECH_SCORE = 8.0
_TEMPERATURE = 10.0
"""The dimensions are not independent, so the unscaled likelihoods are far too sharp."""
_PRIOR_COUNT = 0.5
_SAME_START_SECONDS = 0.1


def independent(utterances: Sequence[Utterance], statistics: Statistics) -> Gaussians:
    """Return the speaker-independent Gaussians of the common tokens and those in `utterances` and `statistics`."""
    baseline = load_baseline()
    is_needed = np.zeros(len(baseline.tied_tokens), np.bool_)
    is_needed[baseline.common_tokens] = is_needed[statistics.tokens] = True
    for utterance in utterances:
        is_needed[baseline.tied_tokens[utterance.lattice.tokens]] = True
    return baseline.gaussians.select_tokens(np.flatnonzero(is_needed))


def apply(
    gaussians: Gaussians, utterances: Sequence[Utterance], statistics: Statistics | None = None, weight: float = 1.0
) -> list[Utterance]:
    """Return `utterances` with `weight` times the weighted rescoring features added to each arc's `acoustic`.

    If `statistics` is None, the "count_ratio" and "similarity" features are zero.
    """
    weights = weight * np.array(list(FEATURE_WEIGHTS.values()))
    features = compute_rescoring_features(gaussians, utterances, statistics)
    return [
        replace(utterance, lattice=replace(utterance.lattice, acoustic=utterance.lattice.acoustic + by_arc @ weights))
        for utterance, by_arc in zip(utterances, features, strict=True)
    ]


def compute_rescoring_features(
    gaussians: Gaussians, utterances: Sequence[Utterance], statistics: Statistics | None
) -> list[Floats]:
    """Return (arcs, len(FEATURE_WEIGHTS)) per utterance: bounded token features, summed over each arc's tokens."""
    sums, total, count = [], np.zeros(len(FEATURE_WEIGHTS)), 1e-9
    for utterance in utterances:
        candidates = TokenCandidates.from_lattice(utterance.lattice)
        features = _compute_candidate_features(gaussians, statistics, utterance, candidates)
        by_arc = candidates.sum_by_arc(np.column_stack([features, np.ones(len(features))]), len(utterance.lattice.word))
        sums.append(_average_over_spellings(utterance.lattice, by_arc))
        total, count = total + candidates.posteriors @ features, count + float(candidates.posteriors.sum())
    means = total / count
    gaussian_scale = np.interp(means[list(FEATURE_WEIGHTS).index("gaussian")], *_GAUSSIAN_SCALE_CURVE)
    scales = np.where(_USES_GAUSSIANS, gaussian_scale, 1)
    return [scales * (arc_features[:, :-1] - arc_features[:, -1:] * _IS_MEAN_CENTRED * means) for arc_features in sums]


def _average_over_spellings(lattice: Lattice, values: Floats) -> Floats:
    """Average `values` (arcs, columns) over the arcs with the same normalized word and start time.

    Case, punctuation and numeral formatting are inaudible, so rescoring must not choose among them.
    """
    forms = get_normalized_word_ids(lattice)
    order = np.lexsort((lattice.start, forms))
    is_later = np.diff(lattice.start[order], prepend=0) > _SAME_START_SECONDS
    starts_group = (np.diff(forms[order], prepend=-2) != 0) | is_later
    group_starts, weights = np.flatnonzero(starts_group), posteriors(lattice)[order, None] + 1e-12
    means = np.add.reduceat(weights * values[order], group_starts) / np.add.reduceat(weights, group_starts)
    averaged = np.empty(values.shape)
    averaged[order] = means[np.cumsum(starts_group) - 1]
    return averaged


def _compute_candidate_features(
    gaussians: Gaussians, statistics: Statistics | None, utterance: Utterance, candidates: TokenCandidates
) -> Floats:
    """Return (candidates, len(FEATURE_WEIGHTS))."""
    baseline, tokens = load_baseline(), candidates.tokens
    frames, rows = np.unique(candidates.frames, return_inverse=True)
    log_posteriors = _compute_log_posteriors(gaussians, baseline.project_final(utterance.encoder_output, frames))
    columns = {
        "speech": np.minimum(-log_posteriors[rows, -1], _MAX_SPEECH_SCORE),
        "gaussian": np.maximum(log_posteriors[rows, gaussians.get_rows(tokens)], _MIN_LOG_POSTERIOR),
        "posterior": candidates.posteriors,
    }
    if statistics is not None and len(statistics.tokens):
        intermediate = baseline.project_intermediate(utterance.encoder_output, frames)
        counts = _look_up_rows(tokens, statistics.tokens, statistics.counts)
        expected_counts = COUNT_STEP * _look_up_rows(tokens, statistics.lattice_tokens, statistics.expected_counts)
        columns["count_ratio"] = np.log((counts + _PRIOR_COUNT) / (expected_counts + _PRIOR_COUNT)).clip(-3, 3)
        token_sums = _look_up_rows(tokens, statistics.tokens, statistics.intermediate_sums)
        columns["similarity"] = _compute_squared_cosines(intermediate[rows], token_sums)
    return np.column_stack([columns.get(name, np.zeros(len(tokens))) for name in FEATURE_WEIGHTS])


def _compute_log_posteriors(gaussians: Gaussians, features: Floats) -> Floats:
    """Return (frames, tokens): log P(token | frame)."""
    joint = gaussians.compute_log_densities(features)
    joint /= _TEMPERATURE
    joint += np.log(gaussians.weights)
    joint -= joint.max(axis=1, keepdims=True)
    terms = np.maximum(joint, -60)  # avoids slow denormals
    joint -= np.log(np.exp(terms, out=terms).sum(axis=1, keepdims=True))
    return joint


def _look_up_rows(tokens: Ints, keys: Ints, values: Ints) -> Floats:
    """Return the row of `values` for each of `tokens`, or zeros if it is not in the ascending `keys`."""
    rows = np.zeros((len(tokens), *values.shape[1:]), np.float32)
    is_present = np.isin(tokens, keys, kind="table")
    rows[is_present] = values[np.searchsorted(keys, tokens[is_present])]
    return rows


def _compute_squared_cosines(vectors: Floats, sums: Floats) -> Floats:
    """Return the squared cosine of each pair of rows, or 0 where the cosine is negative or undefined."""
    products, squared_norms = (np.einsum("ij,ij->i", vectors, other) for other in (sums, vectors))
    denominators = squared_norms * np.einsum("ij,ij->i", sums, sums) + 1e-9
    similarities: Floats = np.square(np.maximum(products, 0)) / denominators
    return similarities
