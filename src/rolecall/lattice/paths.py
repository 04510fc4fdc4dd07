"""Lattice search: best path, n-best list, posteriors, pruning and oracle path."""

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rolecall.language.words import normalize_word
from rolecall.lattice.building import connect, select_arcs
from rolecall.lattice.forward_backward import run_forward_backward
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.utils.arrays import Floats, Ints

Tokenizer = Callable[[str], Sequence[str]]
"""Maps one written-form word to the zero or more words that are scored for it."""


class Hypothesis(NamedTuple):
    words: tuple[str, ...]
    score: float
    arcs: Ints


class Oracle(NamedTuple):
    errors: int
    """Substitutions, deletions and insertions."""
    arcs: Ints


def get_arc_scores(lattice: Lattice) -> Floats:
    return np.asarray(lattice.acoustic, np.float64) + lattice.language


def best_path(lattice: Lattice) -> Ints:
    """Return the arc indices of the highest-scoring path, including epsilons."""
    return run_forward_backward(lattice.node_count, lattice.source, lattice.target, get_arc_scores(lattice)).path


def get_path_words(lattice: Lattice, arcs: Ints) -> tuple[str, ...]:
    """Return the written-form words of `arcs`, without epsilons."""
    return tuple(lattice.words[word] for word in lattice.word[arcs].tolist() if word != EPSILON)


def get_best_path_words(lattice: Lattice) -> tuple[str, ...]:
    """Return the written-form words of the best path."""
    return get_path_words(lattice, best_path(lattice))


def posteriors(lattice: Lattice, scale: float = 1.0) -> Floats:
    """Return the (arcs,) posterior probabilities, weighting each path by exp(`scale` * score)."""
    scores = scale * get_arc_scores(lattice)
    forward, backward, _ = run_forward_backward(
        lattice.node_count, lattice.source, lattice.target, scores, log_sum=True
    )
    probabilities: Floats = np.exp(forward[lattice.source] + scores + backward[lattice.target] - forward[-1])
    return probabilities


def prune(lattice: Lattice, beam: float) -> Lattice:
    """Keep the arcs of every path that scores within `beam` nats of the best."""
    scores = get_arc_scores(lattice)
    forward, backward, path = run_forward_backward(lattice.node_count, lattice.source, lattice.target, scores)
    keep = forward[lattice.source] + scores + backward[lattice.target] >= forward[-1] - beam
    keep[path] = True  # regardless of rounding error
    return connect(select_arcs(lattice, np.flatnonzero(keep)))


def nbest(lattice: Lattice, count: int) -> list[Hypothesis]:
    """Return the `count` best distinct word sequences, best first, by A* search with exact backward scores."""
    scores = get_arc_scores(lattice)
    backward = run_forward_backward(lattice.node_count, lattice.source, lattice.target, scores).backward
    loss = (backward[lattice.source] - (backward[lattice.target] + scores)).tolist()
    first = np.searchsorted(lattice.source, np.arange(lattice.node_count + 1)).tolist()
    word, target = lattice.word.tolist(), lattice.target.tolist()
    prefixes: dict[tuple[int, int], int] = {}  # (a word sequence, one more word) -> the longer sequence; 0 is empty
    backpointers: dict[tuple[int, int], tuple[int, int]] = {}  # (node, sequence) -> (arc, previous sequence)
    queue = [(0.0, 0, 0, -1, 0)]  # loss, -node (ties go depth first), sequence, arc, previous sequence
    hypotheses: list[Hypothesis] = []
    while queue and len(hypotheses) < count:
        path_loss, depth, prefix, arc, previous = heapq.heappop(queue)
        node = -depth
        if (node, prefix) in backpointers:
            continue
        backpointers[node, prefix] = (arc, previous)
        if node == lattice.node_count - 1:
            arcs = _backtrace(lattice, lambda node, prefix: backpointers[node, prefix], prefix)
            hypotheses.append(Hypothesis(get_path_words(lattice, arcs), float(backward[0] - path_loss), arcs))
        for arc in range(first[node], first[node + 1]):
            extended = prefix if word[arc] == EPSILON else prefixes.setdefault((prefix, word[arc]), len(prefixes) + 1)
            heapq.heappush(queue, (path_loss + loss[arc], -target[arc], extended, arc, prefix))
    return hypotheses


def oracle(lattice: Lattice, reference: Sequence[str], tokenize: Tokenizer = normalize_word) -> Oracle:
    """Return the path with the fewest word errors against `reference`, which must be normalised."""
    width = len(reference) + 1
    columns = np.arange(width)
    # A cell holds errors * width + the column at which the arc was entered, so that a minimum carries both.
    deletions = columns * width
    reference_words = np.array(reference, np.str_)
    substitutions = [[width * (reference_words != token) for token in tokenize(word)] for word in lattice.words] + [[]]
    errors = np.full((lattice.node_count, width), np.iinfo(np.int64).max)
    errors[0] = columns
    backpointer, entry = np.zeros_like(errors), np.zeros_like(errors)
    for arc, (source, target, word) in enumerate(zip(lattice.source, lattice.target, lattice.word, strict=True)):
        row = errors[source] * width + columns
        for substitution in substitutions[word]:
            advanced = row + width
            advanced[1:] = np.minimum(advanced[1:], row[:-1] + substitution)
            row = np.minimum.accumulate(advanced - deletions) + deletions
        better = row // width < errors[target]
        errors[target, better], entry[target, better] = np.divmod(row[better], width)
        backpointer[target, better] = arc
    arcs = _backtrace(lattice, lambda node, column: (backpointer[node, column], entry[node, column]), width - 1)
    return Oracle(int(errors[-1, -1]), arcs)


def _backtrace(lattice: Lattice, backpointer: Callable[[int, int], tuple[int, int]], state: int) -> Ints:
    """Trace back from the end node; `backpointer(node, state)` gives the incoming arc and the previous state."""
    arcs = []
    node = lattice.node_count - 1
    while node:
        arc, state = backpointer(node, state)
        arcs.append(arc)
        node = int(lattice.source[arc])
    return np.array(arcs[::-1], np.int64)
