from itertools import product

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from rolecall.diarization.assignment import find_best_path
from rolecall.diarization.bic import cluster_by_bic, compute_delta_bic
from rolecall.diarization.filterbank import compute_log_filterbank
from rolecall.diarization.spectrum import BAND_COUNT, compute_spectral_features
from rolecall.diarization.ward import cluster_by_ward


@pytest.mark.parametrize("seed", range(5))
def test_viterbi_finds_the_best_of_all_labellings(seed):
    rng = np.random.default_rng(seed)
    scores, costs = rng.normal(size=(7, 3)), rng.uniform(0, 2, 7)

    def score_labels(labels):
        return scores[np.arange(7), labels].sum() - costs[1:] @ (np.diff(labels) != 0)

    assert tuple(find_best_path(scores, costs)) == max(product(range(3), repeat=7), key=score_labels)


def test_ward_agrees_with_scipy_where_weights_are_repeats():
    rng = np.random.default_rng(1)
    points, repeats = rng.normal(size=(40, 6)), rng.integers(1, 4, 40)
    expected = fcluster(linkage(np.repeat(points, repeats, axis=0), "ward"), 5, "maxclust")
    actual = cluster_by_ward(np.column_stack([points * repeats[:, None], repeats]), 5)
    assert adjusted_rand_score(expected, np.repeat(actual, repeats)) == 1


def test_ward_in_blocks_finds_planted_clusters():
    rng = np.random.default_rng(2)
    expected_labels = rng.choice(4, 2_000, p=[0.6, 0.3, 0.09, 0.01])
    points = 10 * np.eye(4)[expected_labels] + rng.normal(0, 0.5, (2_000, 4))
    assert adjusted_rand_score(expected_labels, cluster_by_ward(np.column_stack([points, np.ones(2_000)]), 4)) == 1


def test_delta_bic_follows_its_formula():
    rng = np.random.default_rng(3)
    one, other = rng.normal(0, 100, (200, 3)), rng.normal(50, 200, (300, 3))
    extended = [np.column_stack([np.ones(len(frames)), frames]) for frames in (one, other)]
    moments = np.array([frames.T @ frames for frames in extended])
    volumes = [len(x) * np.log(np.linalg.det(np.cov(x.T, bias=True))) for x in (np.vstack([one, other]), one, other)]
    expected = (volumes[0] - volumes[1] - volumes[2]) / 2 - 1.5 * 9 / 2 * np.log(500)
    assert compute_delta_bic(moments[0], moments[1:], 1.5) == pytest.approx([expected], rel=1e-3)


def test_bic_finds_planted_speakers_and_obeys_a_count():
    rng = np.random.default_rng(4)
    expected_labels = np.arange(12) % 3
    turns = [rng.normal(3 * np.eye(4)[speaker], 1, (200, 4)) for speaker in expected_labels]
    assert adjusted_rand_score(expected_labels, cluster_by_bic(turns)) == 1
    assert [len(set(cluster_by_bic(turns, count))) for count in (2, 5)] == [2, 5]
    assert len(cluster_by_bic([])) == 0


def test_the_filterbank_is_kaldis():
    audio_utils = pytest.importorskip("transformers.audio_utils")
    samples = np.random.default_rng(5).normal(0, 0.1, 8_000).astype(np.float32)
    filters = audio_utils.mel_filter_bank(
        257, 80, 20, 8_000, 16_000, mel_scale="kaldi", triangularize_in_mel_space=True
    )
    options = {"fft_length": 512, "power": 2, "center": False, "preemphasis": 0.97, "remove_dc_offset": True}
    expected = audio_utils.spectrogram(
        samples * 32768, np.hamming(400), 400, 160, mel_filters=filters, log_mel="log", **options
    )
    np.testing.assert_allclose(compute_log_filterbank(samples), expected.T, atol=1e-2)


def test_the_spectrum_follows_pitch_and_ignores_level():
    time = np.arange(16_000) / 16_000
    low, high = (sum(np.sin(2 * np.pi * pitch * n * time) / n for n in range(1, 12)) for pitch in (100, 220))
    classes = [compute_spectral_features(tone, 12)[6, 0, BAND_COUNT:-2].argmax() for tone in (low, high)]
    assert classes == [round(13 * np.log(pitch / 62) / np.log(500 / 62)) for pitch in (100, 220)]
    np.testing.assert_allclose(compute_spectral_features(low / 1000, 12), compute_spectral_features(low, 12), atol=0.02)
    assert np.isfinite(compute_spectral_features(np.zeros(10, np.float32), 1)).all()
