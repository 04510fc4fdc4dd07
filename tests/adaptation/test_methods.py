"""Each estimator must recover the parameters that generated its data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from rolecall.adaptation.gaussians import Gaussians, RegressionTree, load_baseline
from rolecall.adaptation.methods import GlobalMllr, Map, TreeMllr, estimate_mllr
from rolecall.adaptation.statistics import Statistics

SIZE, DIMENSIONS = 81, 6
BLANK = SIZE - 1
# Speech (node 1) splits into tokens 0-39 (node 2) and 40-79 (node 3).
TREE = RegressionTree(np.array([-1, -1, 1, 1]), np.array([2] * 40 + [3] * 40 + [0]))
LEFT, RIGHT = np.arange(40), np.arange(40, 80)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def prior(rng):
    return Gaussians(np.arange(SIZE), 3 * rng.normal(size=(SIZE, DIMENSIONS)), np.ones(SIZE), np.full(SIZE, 1 / SIZE))


def apply_random_transform(means, rng):
    return means @ (np.eye(DIMENSIONS) + 0.3 * rng.normal(size=(DIMENSIONS,) * 2)) + rng.normal(size=DIMENSIONS)


def sample_statistics(means, tokens, frames_per_token, rng, deviation=1.0):
    tokens = np.repeat(tokens, frames_per_token)
    features = means[tokens] + deviation * rng.normal(size=(len(tokens), DIMENSIONS))
    return Statistics.from_frames("test", tokens, features, np.zeros(3, int))


def test_global_mllr_moves_unseen_tokens(prior, rng):
    true_means = apply_random_transform(prior.means, rng)
    adapted = GlobalMllr()(prior, sample_statistics(true_means, np.arange(0, 80, 2), 200, rng), TREE)
    np.testing.assert_allclose(adapted.means[:BLANK], true_means[:BLANK], atol=0.2)
    np.testing.assert_array_equal(adapted.means[BLANK], prior.means[BLANK])


def test_blank_statistics_do_not_move_speech_means(prior, rng):
    adapted = GlobalMllr()(prior, sample_statistics(prior.means + 4, [BLANK], 1000, rng), TREE)
    np.testing.assert_array_equal(adapted.means[:BLANK], prior.means[:BLANK])
    np.testing.assert_allclose(adapted.means[BLANK], prior.means[BLANK] + 4, atol=0.2)


def test_tree_mllr_recovers_a_transform_per_class(prior, rng):
    true_means = np.vstack(
        [apply_random_transform(prior.means[LEFT], rng), apply_random_transform(prior.means[40:], rng)]
    )
    statistics = sample_statistics(true_means, np.arange(0, 80, 2), 1000, rng)
    np.testing.assert_allclose(TreeMllr()(prior, statistics, TREE).means[:BLANK], true_means[:BLANK], atol=0.25)
    assert np.abs(GlobalMllr()(prior, statistics, TREE).means - true_means)[:BLANK].max() > 2


def test_class_below_the_occupancy_uses_its_parent_transform(prior, rng):
    true_means = apply_random_transform(prior.means, rng)
    statistics = sample_statistics(true_means, LEFT, 10, rng) + sample_statistics(true_means + 3, RIGHT, 2, rng)
    by_class, shared = TreeMllr(1, 100)(prior, statistics, TREE), GlobalMllr(1)(prior, statistics, TREE)
    np.testing.assert_allclose(by_class.means[RIGHT], shared.means[RIGHT])
    assert not np.allclose(by_class.means[LEFT], shared.means[LEFT], atol=0.1)


@pytest.mark.parametrize("tokens", [3, 30])
def test_mllr_minimizes_its_objective(tokens, rng):
    means, observed = rng.normal(size=(2, tokens, 4))
    counts, inputs = rng.uniform(1, 9, tokens), np.column_stack([means / 2, np.ones(tokens)])

    def compute_cost(delta):
        return counts @ np.square(observed - means - inputs @ delta.reshape(5, 4)).sum(1) + 2 * delta @ delta

    expected = optimize.minimize(compute_cost, np.zeros(20)).x.reshape(5, 4)
    np.testing.assert_allclose(estimate_mllr(means, observed, counts, 2), expected, atol=1e-4)


def test_map_recovers_means_variances_and_weights(prior, rng):
    true_means = prior.means + rng.normal(size=prior.means.shape)
    statistics = sample_statistics(true_means, [0], 30_000, rng, deviation=2) + sample_statistics(
        true_means, [1], 10_000, rng, deviation=0.7
    )
    adapted = Map()(prior, statistics, TREE)
    np.testing.assert_allclose(adapted.means[:2], true_means[:2], atol=0.05)
    np.testing.assert_allclose(adapted.variances[:3], [4, 0.49, 1], rtol=0.03)
    np.testing.assert_allclose(adapted.weights[:2], [0.75, 0.25], atol=0.02)
    np.testing.assert_array_equal(adapted.means[2:], prior.means[2:])
    assert adapted.weights.sum() == pytest.approx(1)


def test_map_moves_halfway_after_ten_frames(prior, rng):
    prior = replace(prior, means=np.zeros_like(prior.means))
    adapted = Map()(prior, sample_statistics(prior.means + 2, [5], 10, rng, deviation=0), TREE)
    np.testing.assert_allclose(adapted.means[5], 1)
    assert adapted.variances[5] == pytest.approx((10 * (1 + 1) + 10 * 1) / 20)


def test_each_cascade_stage_reduces_the_error(prior, rng):
    true_means = np.vstack(
        [apply_random_transform(prior.means[LEFT], rng), apply_random_transform(prior.means[40:], rng)]
    )
    true_means += 0.5 * rng.normal(size=true_means.shape)
    statistics, distances = (
        sample_statistics(true_means, np.arange(SIZE), 200, rng),
        [np.square(prior.means - true_means).mean()],
    )
    for method in (GlobalMllr(), TreeMllr(), Map()):
        prior = method(prior, statistics, TREE)
        distances.append(np.square(prior.means - true_means).mean())
    assert distances == sorted(distances, reverse=True)
    assert distances[-1] < 0.01


def test_log_densities_match_scipy(prior, rng):
    gaussians = replace(prior, variances=rng.uniform(0.5, 2, SIZE))
    features = rng.normal(size=(4, DIMENSIONS))
    expected = stats.norm.logpdf(features[:, None], gaussians.means, np.sqrt(gaussians.variances)[:, None]).sum(axis=2)
    np.testing.assert_allclose(gaussians.compute_log_densities(features) - DIMENSIONS / 2 * np.log(2 * np.pi), expected)


def test_baseline_tree_has_256_classes_and_a_separate_blank():
    tree = load_baseline().tree
    assert len(np.unique(tree.leaves)) == 256
    membership = tree.compute_ancestry()[tree.leaves]
    assert np.flatnonzero(membership[:, 0]).tolist() == [load_baseline().blank]
    assert membership[:-1, 1].all()
