"""The estimators of Wallace et al. (2009), section 3. Each takes Gaussians and statistics, and returns new Gaussians.

They chain: the output of one is the prior of the next. The Gaussians must cover every token in the statistics.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rolecall.adaptation.gaussians import Gaussians, RegressionTree
from rolecall.adaptation.statistics import FEATURE_STEP, Statistics
from rolecall.utils.arrays import Floats, Ints

Method = Callable[[Gaussians, Statistics, RegressionTree], Gaussians]


@dataclass(frozen=True, slots=True)
class GlobalMllr:
    """One affine transform of all speech means, and another for the blank."""

    ridge: float = 2.0
    """The strength of the regularization towards the identity transform, in frames."""

    def __call__(self, gaussians: Gaussians, statistics: Statistics, tree: RegressionTree) -> Gaussians:
        return TreeMllr(self.ridge, np.inf)(gaussians, statistics, tree)


@dataclass(frozen=True, slots=True)
class TreeMllr:
    """Each token uses the transform of its lowest ancestor with enough data, or else of its root."""

    ridge: float = 10.0
    occupancy: float = 100.0
    """The minimum frame count of a node with its own transform."""

    def __call__(self, gaussians: Gaussians, statistics: Statistics, tree: RegressionTree) -> Gaussians:
        rows = gaussians.get_rows(statistics.tokens)
        membership = tree.compute_ancestry()[tree.leaves[gaussians.tokens]]
        is_usable = (statistics.counts @ membership[rows] >= self.occupancy) | (tree.parents < 0)
        classes = np.where(membership & is_usable, np.arange(len(is_usable)), -1).max(axis=1)
        observed = FEATURE_STEP * statistics.sums / statistics.counts[:, None]
        occupancies = statistics.counts / gaussians.variances[rows]
        means = gaussians.means.copy()
        for node in np.intersect1d(classes, np.nonzero(membership[rows])[1]):
            in_node, members = membership[rows, node], classes == node
            delta = estimate_mllr(gaussians.means[rows[in_node]], observed[in_node], occupancies[in_node], self.ridge)
            means[members] += _extend_means(gaussians.means[members]) @ delta
        return replace(gaussians, means=means)


@dataclass(frozen=True, slots=True)
class Map:
    """MAP estimates of means, variances and weights (Gauvain and Lee, 1994). With n frames x of a token:

    mean' = (prior mean + sum x) / (prior + n)
    variance' = (prior (variance + |mean - mean'|^2 / D) + sum |x - mean'|^2 / D) / (prior + n)
    weight' is proportional to prior K weight + n, for K tokens
    """

    prior: float = 10.0

    def __call__(self, gaussians: Gaussians, statistics: Statistics, tree: RegressionTree) -> Gaussians:
        rows, counts = gaussians.get_rows(statistics.tokens), statistics.counts
        means, variances = gaussians.means.copy(), gaussians.variances.copy()
        prior_means, dimensions = gaussians.means[rows], means.shape[1]
        means[rows] = (self.prior * prior_means + FEATURE_STEP * statistics.sums) / (self.prior + counts[:, None])
        prior_squares = self.prior * (dimensions * variances[rows] + _sum_squares(prior_means))
        squares = prior_squares + FEATURE_STEP**2 * statistics.squares
        variances[rows] = (squares / (self.prior + counts) - _sum_squares(means[rows])) / dimensions
        weights = estimate_map_weights(gaussians.weights, rows, counts, self.prior)
        return Gaussians(gaussians.tokens, means, variances, weights)


def estimate_mllr(means: Floats, observed: Floats, occupancies: Floats, ridge: float) -> Floats:
    """MLLR (Leggetter and Woodland, 1995): the W - I that minimises sum n |observed - [mean, 1] W|^2 + ridge |W - I|^2.

    `occupancies` are the n, each over its Gaussian's variance. The result is (dimensions + 1, dimensions).
    """
    sqrt_occupancies = np.sqrt(occupancies)[:, None]
    inputs, residuals = sqrt_occupancies * _extend_means(means), sqrt_occupancies * (observed - means)
    token_count, width = inputs.shape
    delta: Floats
    if token_count < width:  # the same answer from a smaller system
        delta = inputs.T @ np.linalg.solve(inputs @ inputs.T + ridge * np.eye(token_count), residuals)
    else:
        delta = np.linalg.solve(inputs.T @ inputs + ridge * np.eye(width), inputs.T @ residuals)
    return delta


def estimate_map_weights(weights: Floats, rows: Ints, counts: Ints, prior: float) -> Floats:
    """Return the mode of the Dirichlet posterior, where the average token's prior count is `prior`."""
    posterior_counts: Floats = prior * len(weights) * weights
    posterior_counts[rows] += counts
    posterior_counts *= weights.sum() / posterior_counts.sum()
    return posterior_counts


def _extend_means(means: Floats) -> Floats:
    """[mean, 1], with the mean scaled so that one ridge suits the matrix and the offset."""
    return np.hstack([means / np.sqrt(means.shape[1], dtype=means.dtype), np.ones((len(means), 1), means.dtype)])


def _sum_squares(vectors: Floats) -> Floats:
    norms: Floats = np.square(vectors).sum(axis=1)
    return norms
