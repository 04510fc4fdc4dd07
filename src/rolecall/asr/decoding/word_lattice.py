"""Converting the search's token graph to a word lattice.

The token graph contains each word once per frame alignment. The alignments are summed into one arc, whose score is its
log probability given its source node and the whole window's audio.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.asr.tokenizer import Tokenizer
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.utils.arrays import Floats, Ints, compiled

_MIN_POSTERIOR = 1e-5
"""Partial words with a smaller posterior are pruned."""
_MERGE_FRAMES = 3
"""Words with the same token context share an end node if they end within this many frames."""


class TokenGraph(NamedTuple):
    """Nodes are in topological order and edges are sorted by source. The end node, `len(frame)`, is not listed."""

    frame: Ints
    context: list[tuple[int, int]]
    """Each node's packed token context and scorer state."""
    source: Ints
    target: Ints
    token: Ints
    duration: Ints
    score: Floats
    """Includes `added`."""
    added: Floats


@dataclass(slots=True)
class _Alignments:
    """The alignments of one token sequence from one lattice node: their summed posterior, and the best of them."""

    mass: float = 0.0
    best: float = -1.0
    frames: tuple[int, ...] = ()
    end: int = 0
    added: float = 0.0

    def add(self, mass: float, frames: tuple[int, ...], end: int, added: float) -> None:
        self.mass += mass
        if mass > self.best:
            self.best, self.frames, self.end, self.added = mass, frames, end, added


_PartialWords = dict[tuple[int, tuple[int, ...]], _Alignments]
"""Keyed by source node and token prefix."""


@dataclass
class _LatticeBuilder:
    """Arcs are keyed by (source, target, tokens)."""

    node_count: int = 1
    arcs: dict[tuple[int, int, tuple[int, ...]], _Alignments] = field(default_factory=lambda: defaultdict(_Alignments))
    latest: dict[tuple[int, int], tuple[int, int]] = field(default_factory=dict)

    def end_words(self, partial_words: _PartialWords, probability: float, context: tuple[int, int]) -> int:
        """End `partial_words`, weighted by `probability`, in a nearby node with `context` or a new one. Return it."""
        frame = max(partial_words.values(), key=lambda word: word.mass).end
        node, previous_frame = self.latest.get(context, (-1, 0))
        if abs(frame - previous_frame) > _MERGE_FRAMES or any(source >= node for source, _ in partial_words):
            node, self.node_count = self.node_count, self.node_count + 1
            self.latest[context] = node, frame
        for (source, tokens), word in partial_words.items():
            self.arcs[source, node, tokens].add(word.mass * probability, word.frames, word.end, word.added)
        return node


def build_word_lattice(graph: TokenGraph, tokenizer: Tokenizer, beam_threshold: float) -> Lattice:
    """Return the words on all paths of `graph` within `beam_threshold` nats of the best."""
    end_node = len(graph.frame)
    transition, posterior = _compute_edge_probabilities(
        end_node + 1, graph.source, graph.target, graph.score, beam_threshold
    )
    kept = np.flatnonzero(posterior > 0)
    edges = defaultdict(list)
    columns = (graph.source, graph.target, graph.token, graph.duration, graph.added, transition, posterior)
    for source, *edge in zip(*(column[kept].tolist() for column in columns), strict=True):
        edges[source].append(edge)

    builder = _LatticeBuilder()
    partial_words_by_node: dict[int, _PartialWords] = defaultdict(lambda: defaultdict(_Alignments))
    partial_words_by_node[0][0, ()].mass = 1.0
    for node, outgoing_edges in edges.items():
        partial_words, frame = _prune_partial_words(partial_words_by_node.pop(node)), int(graph.frame[node])
        word_start_edges = [edge for edge in outgoing_edges if tokenizer.starts_word[edge[1]]]
        if word_start_edges and (0, ()) not in partial_words:
            boundary = builder.end_words(partial_words, sum(edge[4] for edge in word_start_edges), graph.context[node])
        else:
            boundary = 0
        for target, token, duration, added, probability, mass in outgoing_edges:
            target_words, end = partial_words_by_node[target], frame + max(duration, 1)
            if tokenizer.starts_word[token]:
                target_words[boundary, (token,)].add(mass, (frame,), end, added)
                continue
            for (source, tokens), word in partial_words.items():
                if token == tokenizer.blank:
                    target_words[source, tokens].add(word.mass * probability, word.frames, word.end, word.added)
                else:  # punctuation is often emitted well into the pause, and does not lengthen its word
                    word_end = end if tokenizer.is_spoken[token] or not tokens else word.end
                    extended = target_words[source, (*tokens, token)]
                    extended.add(word.mass * probability, (*word.frames, frame), word_end, word.added + added)
    builder.end_words(_prune_partial_words(partial_words_by_node[end_node]), 1.0, (-1, -1))
    return _to_lattice(builder, tokenizer)


def _prune_partial_words(partial_words: _PartialWords) -> _PartialWords:
    threshold = min(_MIN_POSTERIOR, max(word.mass for word in partial_words.values()))
    return {key: word for key, word in partial_words.items() if word.mass >= threshold}


def _to_lattice(builder: _LatticeBuilder, tokenizer: Tokenizer) -> Lattice:
    """Drop the arcs that do not reach the final node, and pack the rest into arrays."""
    outgoing_mass = {builder.node_count - 1: 1.0}
    keys = []
    for key in sorted(builder.arcs, reverse=True):
        if key[1] in outgoing_mass:
            outgoing_mass[key[0]] = outgoing_mass.get(key[0], 0.0) + builder.arcs[key].mass
            keys.append(key)
    keys.reverse()
    arcs = [builder.arcs[key] for key in keys]
    node_ids = {node: index for index, node in enumerate(sorted(outgoing_mass))}
    word_ids: dict[str, int] = {}
    spoken = [any(tokenizer.is_spoken[token] for token in key[2]) for key in keys]
    word = [
        word_ids.setdefault(tokenizer.decode(key[2]), len(word_ids)) if is_spoken else EPSILON
        for key, is_spoken in zip(keys, spoken, strict=True)
    ]
    total = np.array([math.log(arc.mass / outgoing_mass[key[0]]) for key, arc in zip(keys, arcs, strict=True)])
    language = np.array([arc.added for arc in arcs])
    return Lattice(
        node_count=len(node_ids),
        words=tuple(word_ids),
        source=np.array([node_ids[key[0]] for key in keys], np.int32),
        target=np.array([node_ids[key[1]] for key in keys], np.int32),
        word=np.array(word, np.int32),
        start=FRAME_SECONDS * np.array([arc.frames[0] if arc.frames else 0 for arc in arcs]),
        end=FRAME_SECONDS * np.array([arc.end for arc in arcs]),
        acoustic=total - language,
        language=language,
        offsets=np.cumsum([0, *(len(key[2]) for key in keys)], dtype=np.int32),
        tokens=np.array([token for key in keys for token in key[2]], np.int32),
        frames=np.array([frame for arc in arcs for frame in arc.frames], np.int32),
    )


@compiled
def _compute_edge_probabilities(
    nodes: int, source: Ints, target: Ints, score: Floats, beam_threshold: float
) -> tuple[Floats, Floats]:
    """Return each edge's transition probability and posterior, over the paths within `beam_threshold`."""
    forward, backward, backward_sum = np.full(nodes, -np.inf), np.full(nodes, -np.inf), np.full(nodes, -np.inf)
    forward[0] = backward[-1] = backward_sum[-1] = 0.0
    for edge in range(len(score)):
        forward[target[edge]] = max(forward[target[edge]], forward[source[edge]] + score[edge])
    for edge in range(len(score) - 1, -1, -1):
        backward[source[edge]] = max(backward[source[edge]], backward[target[edge]] + score[edge])
    kept = forward[source] + score + backward[target] >= backward[0] - beam_threshold
    for edge in range(len(score) - 1, -1, -1):
        if kept[edge]:
            node = source[edge]
            backward_sum[node] = np.logaddexp(backward_sum[node], backward_sum[target[edge]] + score[edge])
    transition, posterior, occupancy = np.zeros(len(score)), np.zeros(len(score)), np.zeros(nodes)
    occupancy[0] = 1.0
    for edge in range(len(score)):
        if kept[edge] and backward_sum[target[edge]] > -np.inf:
            transition[edge] = np.exp(score[edge] + backward_sum[target[edge]] - backward_sum[source[edge]])
            posterior[edge] = occupancy[source[edge]] * transition[edge]
            occupancy[target[edge]] += posterior[edge]
    return transition, posterior
