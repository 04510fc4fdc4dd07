from itertools import product

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.linear_model import LogisticRegression

from rolecall.roles.assignment import compute_max_marginals, solve_assignment
from rolecall.roles.conditional_logit import fit_conditional_logit
from rolecall.roles.paper import assign_roles_greedily
from rolecall.roles.speakers import find_role_segments


def compute_objective(scores, roles, sharing_penalty):
    return scores[np.arange(len(roles)), list(roles)].sum() - sharing_penalty * (len(roles) - len(set(roles)))


@pytest.mark.parametrize(("speaker_count", "role_count"), [(1, 3), (2, 2), (2, 4), (4, 4), (5, 2), (5, 3)])
@pytest.mark.parametrize("penalty", [0.0, 1.0, 50.0])
def test_assignment_and_max_marginals_match_brute_force(speaker_count, role_count, penalty):
    assignments = np.array(list(product(range(role_count), repeat=speaker_count)))
    for scores in np.random.default_rng(0).normal(0, 2, (15, speaker_count, role_count)):
        objectives = np.array([compute_objective(scores, roles, penalty) for roles in assignments])
        assert compute_objective(scores, solve_assignment(scores, penalty), penalty) == pytest.approx(objectives.max())
        for speaker, marginals in enumerate(compute_max_marginals(scores, penalty, np.arange(speaker_count))):
            expected = np.array([objectives[assignments[:, speaker] == role].max() for role in range(role_count)])
            assert marginals - marginals.max() == pytest.approx(expected - expected.max())


def test_many_roles_match_the_hungarian_method():
    scores = np.random.default_rng(1).normal(size=(30, 40))
    assert solve_assignment(scores, 1e3).tolist() == linear_sum_assignment(scores, maximize=True)[1].tolist()


def test_greedy_assignment_takes_the_largest_margin_first_even_if_suboptimal():
    costs = np.array([[0.0, 3, 3], [0, 2, 100], [100, 0, 2.5]])
    assert assign_roles_greedily(costs).tolist() == [0, 1, 2]
    assert solve_assignment(-costs, 1e3).tolist() == [2, 0, 1]


def test_greedy_assignment_reuses_roles_once_all_are_assigned():
    assert assign_roles_greedily(np.array([[0.0, 9], [1, 0], [0, 5]])).tolist() == [0, 1, 0]


def test_role_segments_match_brute_force():
    for scores in np.random.default_rng(2).uniform(-3, 0, (20, 7, 2)):
        best = max(
            product(range(2), repeat=7), key=lambda path: scores[range(7), path].sum() - np.abs(np.diff(path)).sum()
        )
        assert np.diff(find_role_segments(scores, np.zeros(7, int), 1.0)).tolist() == np.abs(np.diff(best)).tolist()


def test_fitted_weights_match_logistic_regression():
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(400, 3))
    chosen = (rows @ [2, -1, 0] + rng.logistic(size=400) > 0).astype(int)
    weights = fit_conditional_logit(np.stack([0 * rows, rows], axis=1), chosen, np.ones(400), np.zeros(3), np.ones(3))
    assert weights == pytest.approx(LogisticRegression(fit_intercept=False).fit(rows, chosen).coef_[0], abs=0.05)
