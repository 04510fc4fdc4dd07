"""Splitting a lattice at turn boundaries, which are known only after decoding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolecall.lattice.building import add_epsilon_arcs, connect, select_arcs
from rolecall.lattice.confidence import get_normalized_word_ids
from rolecall.lattice.forward_backward import run_forward_backward
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.lattice.paths import get_arc_scores
from rolecall.utils.arrays import Bools, Floats, Ints

_MAX_DRIFT_SECONDS = 0.2  # between the times of one word in two paths
_TIE_BREAK_PENALTY = 1e-6  # nats; resolves ties in favour of the best path


def cut(lattice: Lattice, times: Sequence[float] | Floats) -> list[Lattice]:
    """Split into `len(times) + 1` pieces at ascending `times` (seconds), assigning each arc by its midpoint.

    The pieces' best paths concatenate to the original best path. Subpaths of competing paths are kept wherever they
    cross a cut: epsilon arcs into and out of a piece carry the best prefix and suffix scores, relative to the best
    path. Only arcs that could duplicate or delete a word at a cut are removed. A piece may have no words.
    """
    if not len(times):
        return [lattice]
    piece = np.searchsorted(np.asarray(times), (lattice.start + lattice.end) / 2, side="right")
    path = run_forward_backward(lattice.node_count, lattice.source, lattice.target, get_arc_scores(lattice)).path
    piece[path] = np.maximum.accumulate(piece[path])
    scores = np.where(_find_crossing_arcs(lattice, path, piece), -np.inf, get_arc_scores(lattice))
    forward, backward, _ = run_forward_backward(lattice.node_count, lattice.source, lattice.target, scores)
    forward_scores, backward_scores = forward[lattice.source] + scores, backward[lattice.target] + scores
    path_nodes = np.append(0, lattice.target[path])
    cut_nodes = path_nodes[np.searchsorted(piece[path], np.arange(len(times) + 2))]  # on the best path
    boundaries = [float(lattice.start.min(initial=times[0])), *times, float(lattice.end.max(initial=times[-1]))]
    last = lattice.node_count - 1
    pieces = []
    for index in range(len(times) + 1):
        before, after = piece < index, piece > index
        entries, entry_losses = _find_boundary_nodes(
            lattice.node_count, lattice.target[before], forward_scores[before], 0, cut_nodes[index]
        )
        exits, exit_losses = _find_boundary_nodes(
            lattice.node_count, lattice.source[after], backward_scores[after], last, cut_nodes[index + 1]
        )
        part = select_arcs(lattice, np.flatnonzero((piece == index) & (scores > -np.inf)))
        part = replace(part, source=part.source + 1, target=part.target + 1)
        part = add_epsilon_arcs(part, np.zeros_like(entries), entries + 1, boundaries[index], entry_losses)
        part = add_epsilon_arcs(part, exits + 1, np.full_like(exits, last + 2), boundaries[index + 1], exit_losses)
        pieces.append(connect(part))
    return pieces


def _find_boundary_nodes(
    node_count: int, endpoints: Ints, scores: Floats, terminal: int, cut_node: int
) -> tuple[Ints, Floats]:
    """Return the `endpoints` of the arcs on one side of a piece, and their best `scores` relative to `cut_node`'s."""
    best = np.full(node_count, -np.inf)
    best[terminal] = 0
    np.maximum.at(best, endpoints, scores)
    boundary_nodes = np.flatnonzero(best > -np.inf)
    return boundary_nodes, best[boundary_nodes] - best[cut_node] - _TIE_BREAK_PENALTY * (boundary_nodes != cut_node)


def _find_crossing_arcs(lattice: Lattice, path: Ints, piece: Ints) -> Bools:
    """Return an (arcs,) mask of the competitors of a word that the best path has on the other side of a cut.

    Such an arc covers most of that word, or is the same word shifted by at most _MAX_DRIFT_SECONDS.
    """
    crossing = np.zeros(len(piece), np.bool_)
    words = path[lattice.word[path] != EPSILON]
    if not len(words):
        return crossing
    word_ids, length = get_normalized_word_ids(lattice), lattice.end - lattice.start
    first, stop = np.searchsorted(piece[words], piece), np.searchsorted(piece[words], piece, side="right")
    for outside, inside in ((first - 1, first), (stop, stop - 1)):
        outer, inner = words.take(outside, mode="clip"), words.take(inside, mode="clip")
        overlap = np.minimum(lattice.end, lattice.end[outer]) - np.maximum(lattice.start, lattice.start[outer])
        covers = overlap > np.minimum(length, length[outer]) / 2
        repeated = (first < stop) & (word_ids[inner] == word_ids[outer])
        shifted = (word_ids == word_ids[outer]) & (overlap > -_MAX_DRIFT_SECONDS) & ~repeated
        crossing |= (outside >= 0) & (outside < len(words)) & (covers | shifted)
    crossing[path] = False
    crossing[lattice.word == EPSILON] = False
    return crossing
