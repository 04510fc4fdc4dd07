"""The back-off n-gram model: an automaton for scoring, and one table per order for building."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rolecall.language.automaton import Automaton, follow_labels, follow_sequences
from rolecall.language.vocabulary import Sentences, Vocabulary
from rolecall.utils.arrays import Bools, Floats, Ints

LOG_ZERO = -99 * math.log(10)
"""The log probability that represents zero, as in ARPA files. `<s>` has it."""
_MIN_BACKOFF_MASS = 1e-9
Arrays = Mapping[str, NDArray[Any]]


class NgramTable(NamedTuple):
    """The n-grams of one order, sorted by context, then word. The unigrams are the whole vocabulary."""

    context: Ints
    """The row of the first n - 1 words in the lower-order table; 0 for unigrams."""
    word: Ints
    score: Floats
    """log P(word | context)"""
    backoff: Floats | None = None
    """The log back-off weight of the n-gram as a context. If None, computed to normalise the model."""


@dataclass(frozen=True, eq=False)
class NgramModel:
    """A back-off model in natural logs. Each n-gram is an arc; only those that can affect a later word are states."""

    vocabulary: Vocabulary
    order: int
    automaton: Automaton

    def log_probabilities(self, sentences: Sentences) -> Floats:
        """Return log P of every word, concatenated, with each sentence followed by its `</s>`."""
        return self.score_labels(*self.vocabulary.encode(sentences))

    def score_labels(self, labels: Ints, offsets: Ints) -> Floats:
        """Return `log_probabilities` for the output of `Vocabulary.encode`."""
        starts = np.full(len(offsets) - 1, self.automaton.start, np.int32)
        return follow_sequences(self.automaton, starts, labels, offsets)[0]

    def perplexity(self, sentences: Sentences) -> float:
        """Return exp(-mean log P) over words and sentence ends."""
        return math.exp(-self.log_probabilities(sentences).mean())

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of n-grams of each order."""
        return tuple(len(table.word) for table in self.to_tables())

    def to_tables(self) -> list[NgramTable]:
        """Return one table per order. Concatenated, their rows are the automaton's arcs."""
        automaton = self.automaton
        tables = []
        low, high = 0, 1  # the states whose arcs make up the table
        rows: Ints = np.zeros(1, np.int64)  # their rows in the lower-order table
        for _ in range(self.order):
            arcs = slice(automaton.first[low], automaton.first[high])
            context = np.repeat(rows, np.diff(automaton.first[low : high + 1]))
            rows = np.flatnonzero(automaton.target[arcs] >= high)
            low, high = high, high + len(rows)
            backoff = np.zeros(len(context))
            backoff[rows] = automaton.backoff_score[low:high]
            tables.append(NgramTable(context, automaton.label[arcs], automaton.score[arcs].astype(np.float64), backoff))
        return tables

    @classmethod
    def from_tables(cls, vocabulary: Vocabulary, tables: Sequence[NgramTable]) -> NgramModel:
        return cls(vocabulary, len(tables), _build_automaton(vocabulary, tables))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Serialise for `from_arrays`. For several models, `rolecall.language.to_arrays` is smaller."""
        return to_arrays([self])

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> NgramModel:
        return from_arrays(arrays)[0]


def select_ngrams(tables: Sequence[NgramTable], keep: Sequence[Bools]) -> list[NgramTable]:
    """Return the rows where `keep` is true, without back-off weights. `keep` must include their contexts."""
    selected = []
    renumbered: Ints = np.zeros(1, np.int64)
    for table, mask in zip(tables, keep, strict=True):
        selected.append(NgramTable(renumbered[table.context[mask]], table.word[mask], table.score[mask]))
        renumbered = np.cumsum(mask) - 1
    return selected


def compute_backoff_mass(context: Ints, scores: Floats, context_count: int) -> Floats:
    """Return, (context_count,), 1 minus the summed probability of each context's explicit n-grams."""
    return np.maximum(1 - np.bincount(context, np.exp(scores), context_count), _MIN_BACKOFF_MASS)


def _build_automaton(vocabulary: Vocabulary, tables: Sequence[NgramTable]) -> Automaton:
    """Build one order at a time, looking up each n-gram's longest explicit suffix in the lower orders."""
    is_state = [np.zeros(len(table.word), np.bool_) for table in tables]
    for table, higher, mask in zip(tables, tables[1:], is_state, strict=False):
        mask[higher.context] = True
        if table.backoff is not None:
            mask |= table.backoff != 0
    state_mask = np.concatenate(is_state)
    state_count = 1 + int(state_mask.sum())
    bounds = np.cumsum([0, *map(len, is_state)])
    state_ids = np.split(np.cumsum(state_mask, dtype=np.int32), bounds[1:-1])
    sources = [
        lower_states[table.context]
        for lower_states, table in zip([np.zeros(1, np.int32), *state_ids], tables, strict=False)
    ]
    automaton = Automaton(
        first=np.searchsorted(np.concatenate(sources), np.arange(state_count + 1)).astype(np.int32),
        label=np.concatenate([table.word for table in tables]).astype(np.int32),
        score=np.concatenate([table.score for table in tables]).astype(np.float32),
        target=np.zeros(len(state_mask), np.int32),
        backoff=np.zeros(state_count, np.int32),
        backoff_score=np.zeros(state_count, np.float32),
        start=0,
    )
    automaton.backoff_score[0] = tables[0].score[vocabulary.unknown]
    automaton.target[: bounds[1]] = np.where(is_state[0], state_ids[0], 0)
    for n in range(1, len(tables)):
        table, weights = tables[n], tables[n - 1].backoff
        lower_order_scores, suffix = follow_labels(automaton, automaton.backoff[sources[n]], table.word)
        automaton.target[bounds[n] : bounds[n + 1]] = np.where(is_state[n], state_ids[n], suffix)
        automaton.backoff[state_ids[n][is_state[n]]] = suffix[is_state[n]]
        if weights is None:
            context_count = len(is_state[n - 1])
            weights = np.log(
                compute_backoff_mass(table.context, table.score, context_count)
                / compute_backoff_mass(table.context, lower_order_scores, context_count)
            )
        automaton.backoff_score[state_ids[n - 1][is_state[n - 1]]] = weights[is_state[n - 1]]
    return automaton._replace(start=int(automaton.target[vocabulary.begin]))


_FIELD_DTYPES = {
    "first": np.int32,
    "label": np.int32,
    "score": np.float32,
    "target": np.int32,
    "backoff": np.int32,
    "backoff_score": np.float32,
}
_WORD_SEPARATOR = b"\xff"  # never part of UTF-8


def to_arrays(models: Sequence[NgramModel]) -> dict[str, NDArray[Any]]:
    """Serialise `models` for `from_arrays`, omitting each array that equals the previous model's.

    Mixtures of the same components differ only in their scores, so each further one is a third of the first's size.
    """
    arrays: dict[str, NDArray[Any]] = {"orders": np.array([model.order for model in models], np.int32)}
    previous: dict[str, NDArray[Any]] = {}
    for index, model in enumerate(models):
        fields = {name: getattr(model.automaton, name) for name in _FIELD_DTYPES}
        fields["label"] = fields["label"].astype(np.min_scalar_type(len(model.vocabulary)))
        fields["words"] = np.frombuffer(_WORD_SEPARATOR.join(map(str.encode, model.vocabulary.words)), np.uint8)
        for name, array in fields.items():
            if name not in previous or not np.array_equal(array, previous[name]):
                arrays[f"{index}.{name}"] = array
        previous = fields
    return arrays


def from_arrays(arrays: Arrays) -> list[NgramModel]:
    """Deserialise the output of `to_arrays`. Raises KeyError or ValueError if `arrays` is invalid."""
    models = []
    fields: dict[str, NDArray[Any]] = {}
    vocabulary = Vocabulary(())
    for index, order in enumerate(arrays["orders"].tolist()):
        if f"{index}.words" in arrays:
            vocabulary = Vocabulary(map(bytes.decode, arrays[f"{index}.words"].tobytes().split(_WORD_SEPARATOR)))
        for name, dtype in _FIELD_DTYPES.items():
            if index == 0 or f"{index}.{name}" in arrays:
                fields[name] = np.require(arrays[f"{index}.{name}"], dtype, ["C", "A", "W"])
        automaton = Automaton(**fields, start=0)
        if not _is_consistent(automaton, len(vocabulary)):
            raise ValueError(f"language model {index} has inconsistent array shapes or indices")
        models.append(NgramModel(vocabulary, order, automaton._replace(start=int(automaton.target[vocabulary.begin]))))
    return models


def _is_consistent(automaton: Automaton, vocabulary_size: int) -> bool:
    """Check all shapes and indices, because compiled code does no bounds checking."""
    first, label, score, target, backoff, backoff_score, _ = automaton
    state_count = len(backoff)
    return bool(
        first.shape == (state_count + 1,)
        and backoff.shape == backoff_score.shape
        and state_count > 0
        and label.shape == score.shape == target.shape == (first[-1],)
        and (first[0], first[1]) == (0, vocabulary_size)
        and (first[1:] >= first[:-1]).all()
        and 0 <= target.min() <= target.max() < state_count
        and backoff.min() >= 0
        and (backoff[1:] < np.arange(1, state_count, dtype=np.int32)).all()
    )
