"""Joint assignment of roles to a conversation's speakers.

The objective is the sum of the (speaker, role) scores, minus `sharing_penalty` for each speaker of a role after the
first. A large penalty gives the optimal one-to-one assignment. Any speaker count and role count are allowed.
"""

import numpy as np
import scipy  # submodules load on first use

from rolecall.utils.arrays import Floats, Ints


def solve_assignment(scores: Floats, sharing_penalty: float) -> Ints:
    """Return the optimal (speakers,) role indices for `scores`, (speakers, roles), in nats."""
    roles: Ints = scores.argmax(axis=1)
    speakers, matched_roles = _match(_compute_gains(scores, sharing_penalty))
    roles[speakers] = matched_roles
    return roles


def compute_max_marginals(scores: Floats, sharing_penalty: float, speakers: Ints) -> Floats:
    """Return (speakers, roles): the maximum objective with that speaker in that role, up to a constant per row."""
    gains = _compute_gains(scores, sharing_penalty)
    marginals = scores[speakers].astype(np.float64)
    for role in range(scores.shape[1]):
        remaining = np.delete(gains, role, axis=1)
        matching = _match(remaining)
        totals = np.full(len(speakers), remaining[matching].sum())
        for row in np.flatnonzero(np.isin(speakers, matching[0])):  # removing an unmatched speaker changes nothing
            others = np.delete(remaining, speakers[row], axis=0)
            totals[row] = others[_match(others)].sum()
        marginals[:, role] += totals
    return marginals


def _match(gains: Floats) -> tuple[Ints, Ints]:
    """Return the rows and columns of a maximum-weight matching, without its zero-gain pairs."""
    rows, columns = scipy.optimize.linear_sum_assignment(gains, maximize=True)
    is_positive = gains[rows, columns] > 0
    return rows[is_positive], columns[is_positive]


def _compute_gains(scores: Floats, sharing_penalty: float) -> Floats:
    """Return the (speakers, roles) gain from being a role's first speaker, over sharing one's top-scoring role.

    Each role has one first speaker, so the problem reduces to maximum-weight bipartite matching on these gains.
    """
    gains: Floats = np.maximum(scores - scores.max(axis=1, keepdims=True) + sharing_penalty, 0)
    return gains
