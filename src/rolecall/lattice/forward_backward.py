"""The forward-backward recursion shared by all lattice algorithms."""

import math
from typing import NamedTuple

import numpy as np

from rolecall.utils.arrays import Floats, Ints, compiled


class ForwardBackward(NamedTuple):
    forward: Floats
    """(nodes,): the score from the start to each node; -inf if unreachable."""
    backward: Floats
    """(nodes,): the score from each node to the end."""
    path: Ints
    """The arcs of the best path; empty with `log_sum`."""


def run_forward_backward(
    node_count: int, source: Ints, target: Ints, scores: Floats, *, log_sum: bool = False
) -> ForwardBackward:
    """Run Viterbi or, with `log_sum`, sum over paths. The (arcs,) arrays must be sorted by source or by target."""
    source, target = np.require(source, np.int64, ["C", "W"]), np.require(target, np.int64, ["C", "W"])
    return ForwardBackward(
        *_run_recursion(int(node_count), source, target, np.require(scores, np.float64, ["C", "W"]), log_sum)
    )


@compiled
def _run_recursion(
    node_count: int, source: Ints, target: Ints, scores: Floats, log_sum: bool
) -> tuple[Floats, Floats, Ints]:
    forward, backward = np.empty(node_count), np.empty(node_count)
    backpointer = np.empty(node_count, np.int64)
    for node in range(node_count):
        forward[node] = backward[node] = -np.inf
        backpointer[node] = -1
    forward[0] = backward[node_count - 1] = 0.0
    for arc in range(len(source)):
        score = forward[source[arc]] + scores[arc]
        if score > forward[target[arc]] and not log_sum:
            backpointer[target[arc]] = arc
        forward[target[arc]] = _combine_scores(forward[target[arc]], score, log_sum)
    for arc in range(len(source) - 1, -1, -1):
        backward[source[arc]] = _combine_scores(backward[source[arc]], backward[target[arc]] + scores[arc], log_sum)
    path = np.empty(node_count, np.int64)
    first, node = node_count, node_count - 1
    while backpointer[node] >= 0:
        first -= 1
        path[first] = backpointer[node]
        node = source[backpointer[node]]
    return forward, backward, path[first:]


@compiled
def _combine_scores(left: float, right: float, log_sum: bool) -> float:
    high, low = (left, right) if left > right else (right, left)
    return high + math.log1p(math.exp(low - high)) if log_sum and low > -np.inf else high
