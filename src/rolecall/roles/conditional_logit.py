"""Conditional logistic regression, which maps the features of competing choices to calibrated probabilities."""

import numpy as np
import scipy

from rolecall.utils.arrays import Floats, Ints

_MAX_NEWTON_STEPS = 30
_TOLERANCE = 0.05  # nats over all examples


def fit_conditional_logit(
    features: Floats, chosen: Ints, sample_weights: Floats, prior: Floats, precision: Floats
) -> Floats:
    """Maximise sum(sample_weights * log softmax(features @ w)[chosen]) - sum(precision * (w - prior)^2) / 2.

    `features` is (examples, choices, weights). With few examples the result stays near `prior`.
    """
    examples = np.arange(len(chosen))

    def compute_objective(weights: Floats) -> float:
        likelihood = sample_weights @ scipy.special.log_softmax(features @ weights, axis=-1)[examples, chosen]
        return float(likelihood - precision @ (weights - prior) ** 2 / 2)

    weights = prior.astype(np.float64)
    for _ in range(_MAX_NEWTON_STEPS):  # with backtracking line search
        probability = scipy.special.softmax(features @ weights, axis=-1)
        deviation = features - probability[:, None, :] @ features
        gradient = sample_weights @ deviation[examples, chosen] - precision * (weights - prior)
        factor = (deviation * np.sqrt(probability * sample_weights[:, None])[..., None]).reshape(-1, len(weights))
        step = np.linalg.solve(factor.T @ factor + np.diag(precision), gradient)
        if step @ gradient < _TOLERANCE:
            break
        previous_objective = compute_objective(weights)
        while compute_objective(weights + step) < previous_objective:
            step /= 2
        weights += step
    return weights
