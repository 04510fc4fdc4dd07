"""Lattice construction from words, arcs and other lattices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rolecall.lattice.forward_backward import run_forward_backward
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.transcript import Word
from rolecall.utils.arrays import Floats, Ints

_ARC_FIELDS = ("source", "target", "word", "start", "end", "acoustic", "language")


class Arc(NamedTuple):
    """One arc of a `Lattice`, with times in seconds. Its tokens are all assigned to frame 0."""

    source: int
    target: int
    word: str | None
    start: float = 0.0
    end: float = 0.0
    acoustic: float = 0.0
    language: float = 0.0
    tokens: tuple[int, ...] = ()


def from_words(words: Sequence[Word]) -> Lattice:
    """Build the linear lattice of `words`."""
    return _pack_arcs(len(words) + 1, [Arc(i, i + 1, word.text, word.start, word.end) for i, word in enumerate(words)])


def from_arcs(arcs: Sequence[Arc], first: int, last: int) -> Lattice:
    """Build the lattice of the paths from node `first` to node `last`. Node numbers and arc order are arbitrary.

    Raises ValueError if there is no such path, or the arcs form a cycle.
    """
    order = _sort_topologically(arcs, first)
    if last not in order:
        raise ValueError("no path leads from the start to the end")
    renumbered = [
        Arc(order[arc.source], order[arc.target], *arc[2:])
        for arc in arcs
        if arc.source in order and order[arc.target] <= order[last]
    ]
    return connect(_pack_arcs(order[last] + 1, renumbered))


def arcs_of(lattice: Lattice) -> Iterator[Arc]:
    """Yield the arcs in lattice order, as plain Python values."""
    words, tokens = (*lattice.words, None), lattice.tokens.tolist()
    columns = (getattr(lattice, name).tolist() for name in _ARC_FIELDS)
    for source, target, word, start, end, acoustic, language, (low, high) in zip(
        *columns, pairwise(lattice.offsets.tolist()), strict=True
    ):
        yield Arc(source, target, words[word], start, end, acoustic, language, tuple(tokens[low:high]))


def _sort_topologically(arcs: Sequence[Arc], first: int) -> dict[int, int]:
    """Return the topological rank of each node reachable from `first`."""
    successors: dict[int, list[int]] = {}
    for arc in arcs:
        successors.setdefault(arc.source, []).append(arc.target)
    in_degree = {first: 0}  # incoming arcs whose source has no rank yet
    reached = [first]
    for node in reached:
        for successor in successors.get(node, ()):
            if successor not in in_degree:
                reached.append(successor)
            in_degree[successor] = in_degree.get(successor, 0) + 1
    ranked = [] if in_degree[first] else [first]
    for node in ranked:
        for successor in successors.get(node, ()):
            in_degree[successor] -= 1
            if not in_degree[successor]:
                ranked.append(successor)
    if len(ranked) < len(reached):
        raise ValueError("its arcs form a cycle")
    return {node: rank for rank, node in enumerate(ranked)}


def _pack_arcs(node_count: int, arcs: Sequence[Arc]) -> Lattice:
    words: dict[str, int] = {}
    word = [EPSILON if arc.word is None else words.setdefault(arc.word, len(words)) for arc in arcs]
    tokens = np.array([token for arc in arcs for token in arc.tokens], np.int32)
    return Lattice(
        node_count=node_count,
        words=tuple(words),
        source=np.array([arc.source for arc in arcs], np.int32),
        target=np.array([arc.target for arc in arcs], np.int32),
        word=np.array(word, np.int32),
        start=np.array([arc.start for arc in arcs], np.float64),
        end=np.array([arc.end for arc in arcs], np.float64),
        acoustic=np.array([arc.acoustic for arc in arcs], np.float64),
        language=np.array([arc.language for arc in arcs], np.float64),
        offsets=compute_offsets(np.array([len(arc.tokens) for arc in arcs], np.int64)),
        tokens=tokens,
        frames=np.zeros_like(tokens),
    )


def concatenate(lattices: Sequence[Lattice]) -> Lattice:
    """Join `lattices` in series, merging each end node with the next start node. Arc order is preserved."""
    if len(lattices) <= 1:
        return lattices[0] if lattices else from_words(())
    words: dict[str, int] = {}
    parts = []
    node = 0
    for part in lattices:
        word_map = np.array([*(words.setdefault(word, len(words)) for word in part.words), EPSILON], np.int32)
        parts.append(replace(part, source=part.source + node, target=part.target + node, word=word_map[part.word]))
        node += part.node_count - 1
    joined = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in (*_ARC_FIELDS, "tokens", "frames")
    }
    offsets = compute_offsets(np.concatenate([np.diff(part.offsets) for part in parts]))
    return Lattice(node_count=node + 1, words=tuple(words), offsets=offsets, **joined)


def compute_offsets(lengths: Ints) -> Ints:
    """Return the (lengths + 1,) cumulative sum of `lengths`, starting at 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate `range(start, start + length)` for each pair of `starts` and `lengths`."""
    offsets = compute_offsets(lengths)
    positions: Ints = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
    return positions


def select_arcs(lattice: Lattice, arcs: Ints) -> Lattice:
    """Keep only `arcs`, in that order. The result may violate `Lattice`'s invariants until `connect` is applied."""
    lengths = lattice.offsets[arcs + 1] - lattice.offsets[arcs]
    positions = concatenate_ranges(lattice.offsets[arcs], lengths)
    return Lattice(
        node_count=lattice.node_count,
        words=lattice.words,
        offsets=compute_offsets(lengths),
        tokens=lattice.tokens[positions],
        frames=lattice.frames[positions],
        **{name: getattr(lattice, name)[arcs] for name in _ARC_FIELDS},
    )


def add_epsilon_arcs(lattice: Lattice, source: Ints, target: Ints, time: float, acoustic: Floats) -> Lattice:
    """Append zero-duration epsilon arcs at `time` (seconds). As with `select_arcs`, the result needs `connect`."""
    times = np.full(len(source), time)
    added = (source, target, np.full(len(source), EPSILON), times, times, acoustic, np.zeros(len(source)))
    return Lattice(
        node_count=max(lattice.node_count, int(target.max()) + 1),
        words=lattice.words,
        offsets=np.concatenate([lattice.offsets, np.full(len(source), lattice.offsets[-1])]),
        tokens=lattice.tokens,
        frames=lattice.frames,
        **{
            name: np.concatenate([getattr(lattice, name), values])
            for name, values in zip(_ARC_FIELDS, added, strict=True)
        },
    )


def connect(unconnected: Lattice) -> Lattice:
    """Sort the arcs, and remove arcs, nodes and words on no complete path. Every arc must have source < target."""
    order = np.argsort(unconnected.source, kind="stable")
    source, target = unconnected.source[order], unconnected.target[order]
    forward, backward, _ = run_forward_backward(unconnected.node_count, source, target, np.zeros(len(order)))
    on_path = np.isfinite(forward + backward)
    lattice = select_arcs(unconnected, order[on_path[source] & on_path[target]])
    node = np.cumsum(on_path, dtype=np.int32) - 1
    used = np.zeros(len(unconnected.words) + 1, np.bool_)
    used[lattice.word] = True
    word = np.cumsum(used, dtype=np.int32) - 1
    word[EPSILON] = EPSILON
    return replace(
        lattice,
        node_count=int(node[-1]) + 1,
        words=tuple(unconnected.words[index] for index in np.flatnonzero(used[:-1]).tolist()),
        source=node[lattice.source],
        target=node[lattice.target],
        word=word[lattice.word],
    )
