"""Lattice expansion: splits nodes until each has a unique n-gram history, so that arc scores are exact."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from rolecall.errors import FormatError
from rolecall.language import Mixture, NgramModel, interpolate
from rolecall.language.automaton import Automaton, follow_label
from rolecall.language.vocabulary import END
from rolecall.lattice.building import compute_offsets, concatenate_ranges
from rolecall.lattice.graph import Lattice
from rolecall.lattice.paths import Tokenizer
from rolecall.utils.arrays import Floats, Ints, compiled

LanguageModel = NgramModel | Mixture
MAX_ARCS = 10_000_000


class Expansion:
    """The lattice's paths, with arcs sorted by target and a final `</s>` arc on each path."""

    def __init__(self, lattice: Lattice, models: Sequence[LanguageModel], tokenize: Tokenizer) -> None:
        # After the lattice's words come the sentence end and then, at index -1, epsilon.
        tokenized = [*map(tokenize, lattice.words), (END,), ()]
        tokens = [token for word in tokenized for token in word]
        token_counts = np.fromiter(map(len, tokenized), np.int64, len(tokenized))
        offsets = compute_offsets(token_counts)
        self.node_count = lattice.node_count + 1
        self.origin = np.append(np.argsort(lattice.target, kind="stable"), len(lattice.word))
        """Each arc's index in the lattice; one past its last for the arcs that end the sentence."""
        self.source: Ints = np.append(lattice.source, lattice.node_count - 1).astype(np.int64)[self.origin]
        self.target: Ints = np.append(lattice.target, lattice.node_count).astype(np.int64)[self.origin]
        word: Ints = np.append(lattice.word, len(lattice.words)).astype(np.int64)[self.origin] % len(tokenized)

        model_scores: dict[NgramModel, tuple[Ints, Floats]] = {}
        score_offsets = np.zeros((len(word), 0), np.int64)  # by arc and model: where its tokens' scores start
        for model in dict.fromkeys(chain.from_iterable(map(_get_components, models))):
            labels = model.vocabulary.get_labels(tokens)
            self.node_count, source, target, copied, scores = _split_nodes(
                model.automaton, self.node_count, self.source, self.target, word, offsets, labels, MAX_ARCS
            )
            if not self.node_count:
                raise FormatError(f"rescoring would expand the lattice to over {MAX_ARCS:,} arcs; prune it first")
            order = np.argsort(target, kind="stable")
            model_offsets = compute_offsets(token_counts[word[copied]])[order]
            self.source, self.target, copied = source[order], target[order], copied[order]
            self.origin, word = self.origin[copied], word[copied]
            score_offsets = np.column_stack([score_offsets[copied], model_offsets])
            model_scores[model] = (labels, scores)

        self.token_counts = token_counts[word]
        """(arcs,)"""
        self._arc = np.arange(len(word)).repeat(self.token_counts)
        within = concatenate_ranges(np.zeros_like(word), self.token_counts)
        token, positions = offsets[word][self._arc] + within, score_offsets[self._arc].T + within
        self._tokens = {
            model: (labels[token], scores[position])
            for (model, (labels, scores)), position in zip(model_scores.items(), positions, strict=True)
        }

    def log_probabilities(self, model: LanguageModel) -> Floats:
        """Return (arcs,) log P of each arc's tokens given its history. `model` must be one of `models`."""
        if isinstance(model, Mixture):
            rows = [model.distribute_unknown_mass(part, *self._tokens[part]) for part in model.models]
            scores = interpolate(np.array(rows), model.weights)
        else:
            scores = self._tokens[model][1]
        return self.sum_by_arc(scores)

    def get_token_scores(self, model: NgramModel) -> tuple[Ints, Floats]:
        """Return the label and log P under `model` of each arc's tokens, concatenated."""
        return self._tokens[model]

    def sum_by_arc(self, token_scores: Floats) -> Floats:
        return np.asarray(np.bincount(self._arc, token_scores, len(self.origin)), np.float64)


def _get_components(model: LanguageModel) -> tuple[NgramModel, ...]:
    return model.models if isinstance(model, Mixture) else (model,)


@compiled
def _split_nodes(
    automaton: Automaton,
    node_count: int,
    source: Ints,
    target: Ints,
    word: Ints,
    offsets: Ints,
    labels: Ints,
    max_arcs: int,
) -> tuple[int, Ints, Ints, Ints, Floats]:
    """Copy each node, except the final one, once per model state that reaches it. Arcs must be sorted by target.

    Returns the new node count (0 if `max_arcs` is exceeded), each new arc's source, target and original arc, and the
    concatenated log probabilities of the new arcs' tokens.
    """
    first_copy = np.empty(node_count + 1, np.int64)
    first_copy[0], first_copy[1] = 0, 1
    states: list[Any] = [np.int64(automaton.start)]
    # Never cleared: an entry is valid only if it points to a copy of the current node that has that state.
    state_to_copy = np.empty(len(automaton.backoff), np.int32)
    sources = []
    targets = []
    copied = []
    scores = []
    for arc in range(len(source)):
        node = target[arc]
        for copy in range(first_copy[source[arc]], first_copy[source[arc] + 1]):
            state = states[copy]
            for position in range(offsets[word[arc]], offsets[word[arc] + 1]):
                score, state = follow_label(automaton, state, labels[position])
                scores.append(score)
            if node == node_count - 1:
                state = 0
            if not (first_copy[node] <= state_to_copy[state] < len(states) and states[state_to_copy[state]] == state):
                state_to_copy[state] = len(states)
                states.append(state)
            sources.append(copy)
            targets.append(np.int64(state_to_copy[state]))
            copied.append(arc)
        first_copy[node + 1] = len(states)
        if len(copied) > max_arcs:
            states.clear()
            break
    return len(states), np.array(sources), np.array(targets), np.array(copied), np.array(scores)
