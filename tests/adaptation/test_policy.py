from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from corpora.calls import list_calls
from corpora.loaders import simulate_telephone_line
from rolecall.adaptation import Statistics, accumulate, accumulate_corrected, adapt, get_model_id
from rolecall.adaptation.cascade import cascade
from rolecall.adaptation.gaussians import load_baseline
from rolecall.adaptation.methods import GlobalMllr, Map, TreeMllr
from rolecall.adaptation.rescoring import independent
from rolecall.lattice import best_words, cut, from_words, prune
from rolecall.scoring import WordErrors, word_errors


@pytest.fixture(scope="module")
def noisy_calls(corpora, decode_audio):
    """Four calls of one speaker's digits on a telephone line at -5 dB SNR, each with its utterances."""
    return [
        (call, decode_audio(simulate_telephone_line(call.load_samples(), snr=-5)))
        for call in list_calls("digits", "lucas")[:4]
    ]


@pytest.fixture(scope="module")
def one_path_speech(clean_speech):
    return [replace(utterance, lattice=prune(utterance.lattice, 0.0)) for utterance in clean_speech]


def test_confident_speech_is_unchanged_and_loads_no_baseline(recognizer, one_path_speech):
    load_baseline.cache_clear()
    adapted = adapt(recognizer, one_path_speech)
    assert all(new is old for new, old in zip(adapted, one_path_speech, strict=True))
    assert load_baseline.cache_info().currsize == 0


def test_clean_speech_keeps_its_words(recognizer, clean_speech):
    def get_text(speech):
        return " ".join(word.text for utterance in speech for word in best_words(utterance.lattice))

    assert word_errors(get_text(clean_speech), get_text(adapt(recognizer, clean_speech))).errors <= 1


def test_statistics_are_small_and_have_the_model_id(recognizer, clean_speech):
    statistics = accumulate(recognizer, clean_speech)
    assert statistics.model_id == get_model_id(recognizer)
    assert statistics.word_count == sum(len(best_words(utterance.lattice)) for utterance in clean_speech)
    assert len(statistics.to_bytes()) < 2000 * statistics.seconds


def test_empty_speech_gives_empty_statistics(recognizer, clean_speech):
    empty = Statistics.empty(get_model_id(recognizer))
    empty_utterances = [
        replace(clean_speech[0], lattice=lattice)
        for lattice in (from_words(()), cut(clean_speech[0].lattice, [-1.0])[0])
    ]
    assert adapt(recognizer, []) == []
    assert accumulate(recognizer, empty_utterances) == empty
    assert accumulate_corrected(recognizer, empty_utterances, "") == empty


def test_correct_reference_gives_statistics_like_the_hypothesis(recognizer, clean_speech, segments):
    corrected, statistics = (
        accumulate_corrected(recognizer, clean_speech, segments),
        accumulate(recognizer, clean_speech),
    )
    assert len(np.intersect1d(corrected.tokens, statistics.tokens)) > 0.9 * len(statistics.tokens)
    assert corrected.uncertainty == pytest.approx(statistics.uncertainty, abs=0.002)


def test_speech_outside_the_reference_adds_no_expected_counts(recognizer, clean_speech, segments):
    part, whole = (accumulate_corrected(recognizer, clean_speech, subset) for subset in (segments[:2], segments))
    assert part.word_count < whole.word_count / 2
    assert part.expected_counts.sum() / part.counts.sum() == pytest.approx(
        whole.expected_counts.sum() / whole.counts.sum(), rel=0.2
    )


def test_rho_excludes_low_posterior_words(recognizer, noisy_calls):
    frames = [accumulate(recognizer, noisy_calls[0][1], rho).counts.sum() for rho in (0, 0.8, 0.99, 1.01)]
    assert frames[0] > frames[1] > frames[2] > frames[3] == 0


def test_adaptation_reduces_errors_on_noisy_speech(recognizer, noisy_calls):
    unsupervised = [accumulate(recognizer, speech) for _, speech in noisy_calls]
    supervised = [accumulate_corrected(recognizer, speech, call.text) for call, speech in noisy_calls]
    before = sum((call.count_errors(speech) for call, speech in noisy_calls), WordErrors())
    for parts in (unsupervised, supervised):
        total, after = sum(parts[1:], parts[0]), WordErrors()
        for (call, speech), statistics in zip(noisy_calls, parts, strict=True):
            after += call.count_errors(adapt(recognizer, speech, total - statistics))
        assert after.errors <= 0.85 * before.errors


def test_long_recording_adapts_without_stored_statistics(recognizer, noisy_calls):
    adapted = iter(adapt(recognizer, [utterance for _, speech in noisy_calls for utterance in speech]))
    after = sum(call.count_errors([next(adapted) for _ in speech]).errors for call, speech in noisy_calls)
    assert after <= 0.9 * sum(call.count_errors(speech).errors for call, speech in noisy_calls)


def test_cascade_fits_held_out_speech(recognizer, noisy_calls):
    speech, held_out = noisy_calls[0][1] + noisy_calls[1][1], accumulate(recognizer, noisy_calls[2][1])
    before = independent(speech, held_out)
    after = cascade(recognizer, before, speech, [GlobalMllr(), TreeMllr(), Map()])

    def compute_distance(gaussians):
        observed = 0.25 * held_out.sums / held_out.counts[:, None]
        return held_out.counts @ np.square(observed - gaussians.means[gaussians.get_rows(held_out.tokens)]).sum(axis=1)

    assert compute_distance(after) < 0.5 * compute_distance(before)


def test_other_models_are_not_adapted(recognizer, one_path_speech, noisy_calls):
    speech = noisy_calls[0][1]
    incompatible = replace(accumulate(recognizer, speech), model_id="another")
    assert adapt(recognizer, one_path_speech, incompatible)[0] is one_path_speech[0]
    assert adapt(SimpleNamespace(identity="fine-tuned"), speech)[0] is speech[0]
