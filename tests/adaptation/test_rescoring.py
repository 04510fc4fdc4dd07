"""The rescoring features, on decoded speech."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from rolecall.adaptation import Statistics, accumulate
from rolecall.adaptation.candidates import TokenCandidates
from rolecall.adaptation.gaussians import load_baseline
from rolecall.adaptation.rescoring import FEATURE_WEIGHTS, apply, compute_rescoring_features, independent
from rolecall.language.words import normalize_word
from rolecall.lattice import EPSILON, best_path, cut, from_words, posteriors


def compute_feature(name, speech, statistics):
    features = compute_rescoring_features(independent(speech, statistics), speech, statistics)
    return np.concatenate(features)[:, list(FEATURE_WEIGHTS).index(name)]


def test_candidates_match_a_loop_over_arcs(clean_speech):
    lattice, baseline = clean_speech[0].lattice, load_baseline()
    expected, frames_by_arc = defaultdict(float), np.zeros(len(lattice.word))
    for arc, posterior in enumerate(posteriors(lattice)):
        token_range = slice(lattice.offsets[arc], lattice.offsets[arc + 1])
        for token, frame in zip(lattice.tokens[token_range], lattice.frames[token_range], strict=True):
            if baseline.is_spoken[token]:
                expected[baseline.tied_tokens[token], frame] += posterior
                frames_by_arc[arc] += frame
    candidates = TokenCandidates.from_lattice(lattice)
    assert dict(
        zip(zip(candidates.tokens, candidates.frames, strict=True), candidates.posteriors, strict=True)
    ) == pytest.approx(expected)
    np.testing.assert_array_equal(
        candidates.sum_by_arc(candidates.frames[:, None], len(lattice.word))[:, 0], frames_by_arc
    )


@pytest.mark.parametrize("name", ["gaussian", "posterior", "count_ratio", "similarity"])
def test_token_features_have_zero_posterior_mean(recognizer, clean_speech, name):
    values = compute_feature(name, clean_speech, accumulate(recognizer, clean_speech))
    arc_posteriors = np.concatenate([posteriors(utterance.lattice) for utterance in clean_speech])
    assert values.std() > 0.01
    assert arc_posteriors @ values == pytest.approx(0, abs=1e-3)


def test_rescoring_ignores_case_and_punctuation(recognizer, clean_speech):
    statistics, changes = accumulate(recognizer, clean_speech), defaultdict(dict)
    for before, after in zip(
        clean_speech, apply(independent(clean_speech, statistics), clean_speech, statistics), strict=True
    ):
        lattice = before.lattice
        for arc in np.flatnonzero(lattice.word != EPSILON):
            word = lattice.words[lattice.word[arc]]
            changes[normalize_word(word), lattice.start[arc]][word] = (
                after.lattice.acoustic[arc] - lattice.acoustic[arc]
            )
    variants = [list(by_spelling.values()) for by_spelling in changes.values() if len(by_spelling) > 1]
    assert len(variants) > 10
    assert max(map(np.ptp, variants)) < 1e-6


def test_similarity_favours_tokens_that_match_the_statistics(recognizer, clean_speech):
    margins = []
    for utterance in clean_speech:
        statistics, lattice = accumulate(recognizer, [utterance]), utterance.lattice
        shuffled = replace(statistics, intermediate_sums=np.roll(statistics.intermediate_sums, 1, axis=0))
        is_competitor = posteriors(lattice) < 0.01
        scores = (compute_feature("similarity", [utterance], variant) for variant in (statistics, shuffled))
        margins.append([score[best_path(lattice)].mean() - score[is_competitor].mean() for score in scores])
    matched, mismatched = np.mean(margins, axis=0)
    assert matched > mismatched + 0.05


def test_overpredicted_token_gets_a_bounded_penalty(recognizer, clean_speech):
    statistics = accumulate(recognizer, clean_speech)
    lattice = clean_speech[0].lattice
    arc = next(arc for arc in best_path(lattice) if lattice.offsets[arc + 1] - lattice.offsets[arc] == 1)
    token = load_baseline().tied_tokens[lattice.tokens[lattice.offsets[arc]]]
    overpredicted = replace(
        statistics, expected_counts=np.where(statistics.lattice_tokens == token, 10**9, statistics.expected_counts)
    )
    assert (
        -4
        < compute_feature("count_ratio", clean_speech, overpredicted)[arc]
        - compute_feature("count_ratio", clean_speech, statistics)[arc]
        < -1
    )


def test_empty_lattices_are_unchanged(recognizer, clean_speech):
    empty_utterances = [
        replace(clean_speech[0], lattice=lattice)
        for lattice in (from_words(()), cut(clean_speech[0].lattice, [-1.0])[0])
    ]
    for statistics in (accumulate(recognizer, clean_speech), Statistics.empty("")):
        for before, after in zip(
            empty_utterances,
            apply(independent(empty_utterances, statistics), empty_utterances, statistics),
            strict=True,
        ):
            np.testing.assert_array_equal(after.lattice.acoustic, before.lattice.acoustic)
