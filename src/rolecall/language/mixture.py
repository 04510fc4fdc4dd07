"""Linear interpolation, P(w | h) = sum over i of weight[i] P_i(w | h), and estimation of its weights."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from rolecall.errors import UsageError
from rolecall.language.automaton import follow_labels
from rolecall.language.model import LOG_ZERO, NgramModel, NgramTable
from rolecall.language.vocabulary import Sentences, Vocabulary
from rolecall.utils.arrays import Floats, Ints

Weights = Sequence[float] | Floats
_MAX_EM_ITERATIONS = 500
_EM_TOLERANCE = 1e-7  # nats per word


class Mixture:
    """Exact, dynamic interpolation of `models`; `weights` are normalised. Rescoring accepts it in place of a model.

    If vocabularies differ, a model splits its `<unk>` probability evenly with the words that only the others have.
    """

    def __init__(self, models: Sequence[NgramModel], weights: Weights) -> None:
        values = np.asarray(weights, np.float64)
        if values.shape != (len(models),) or not (values >= 0).all() or not 0 < values.sum() < np.inf:
            raise UsageError(
                f"`weights` must be {len(models)} finite values >= 0 with a positive sum, not {values.tolist()}"
            )
        self.models = tuple(models)
        self.weights = values / values.sum()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        first = self.models[0].vocabulary
        others = [model.vocabulary.words for model in self.models if model.vocabulary.words != first.words]
        return Vocabulary(chain(first.words, *others)) if others else first

    def distribute_unknown_mass(self, model: NgramModel, labels: Ints, scores: Floats) -> Floats:
        """Adjust `model`'s `scores` of its `<unk>` labels to the union vocabulary."""
        missing_count = len(self.vocabulary) - len(model.vocabulary)
        return scores - np.log1p(missing_count) * (labels == model.vocabulary.unknown) if missing_count else scores

    def score_components(self, sentences: Sentences) -> Floats:
        """Return each component's log probabilities, (models, words and sentence ends)."""
        vocabularies = {model.vocabulary for model in self.models}
        encoded = {vocabulary: vocabulary.encode(sentences) for vocabulary in vocabularies}
        rows = []
        for model in self.models:
            labels, offsets = encoded[model.vocabulary]
            rows.append(self.distribute_unknown_mass(model, labels, model.score_labels(labels, offsets)))
        return np.stack(rows)

    def log_probabilities(self, sentences: Sentences) -> Floats:
        return interpolate(self.score_components(sentences), self.weights)


def interpolate(scores: Floats, weights: Floats) -> Floats:
    """Mix log probabilities `scores`, (models, words), by `weights`, (models,) or (mixtures, models)."""
    mixed: Floats = np.log(np.maximum(weights @ np.exp(scores), np.exp(LOG_ZERO)))
    return mixed


def mix(models: Sequence[NgramModel], weights: Weights) -> NgramModel:
    """Build one normalised back-off model that is exact on every n-gram explicit in any of `models`."""
    mixture = Mixture(models, weights)
    vocabulary = mixture.vocabulary
    union = _merge_ngrams(models, vocabulary)
    probabilities = [np.zeros(len(word)) for _, word in union]
    for model, weight in zip(models, mixture.weights, strict=True):
        model_label = model.vocabulary.get_labels(vocabulary.words)
        states: Ints = np.zeros(1, np.int32)
        for (context, word), probability in zip(union, probabilities, strict=True):
            labels = model_label[word]
            scores, states = follow_labels(model.automaton, states[context], labels)
            probability += weight * np.exp(mixture.distribute_unknown_mass(model, labels, scores))
    tables = [
        NgramTable(*ngrams, np.log(probability)) for ngrams, probability in zip(union, probabilities, strict=True)
    ]
    tables[0].score[vocabulary.begin] = LOG_ZERO
    return NgramModel.from_tables(vocabulary, tables)


def _merge_ngrams(models: Sequence[NgramModel], vocabulary: Vocabulary) -> list[tuple[Ints, Ints]]:
    """Return, per order, the contexts and words of the union of the models' n-grams."""
    vocabulary_size = len(vocabulary)
    model_tables = [model.to_tables() for model in models]
    shared_label = [vocabulary.get_labels(model.vocabulary.words).astype(np.int64) for model in models]
    rows = dict(enumerate(shared_label))  # per model: the merged row of each (n - 1)-gram
    union: list[tuple[Ints, Ints]] = [(np.zeros(vocabulary_size, np.int64), np.arange(vocabulary_size))]
    for n in range(1, max(model.order for model in models)):
        keys = {
            i: rows[i][tables[n].context] * vocabulary_size + shared_label[i][tables[n].word]
            for i, tables in enumerate(model_tables)
            if n < len(tables)
        }
        merged = np.sort(np.concatenate(list(keys.values())))
        merged = merged[np.diff(merged, prepend=-1) > 0]
        rows = {i: np.searchsorted(merged, model_keys) for i, model_keys in keys.items()}
        union.append((merged // vocabulary_size, merged % vocabulary_size))
    return union


def tune_weights(models: Sequence[NgramModel], sentences: Sentences) -> Floats:
    """Return the (models,) weights that minimise perplexity on `sentences`; uniform if there are none."""
    return estimate_weights(Mixture(models, np.ones(len(models))).score_components(sentences))


def estimate_weights(scores: Floats) -> Floats:
    """Estimate (models,) mixture weights by EM from log probabilities `scores`, (models, words)."""
    weights = np.full(len(scores), 1 / len(scores))
    if scores.size == 0:
        return weights
    probabilities = np.exp(scores - scores.max(axis=0))
    previous = -np.inf
    for _ in range(_MAX_EM_ITERATIONS):
        mixed = weights @ probabilities
        likelihood = np.log(mixed).mean()
        if likelihood - previous < _EM_TOLERANCE:
            break
        previous = likelihood
        weights = weights * (probabilities @ (1 / mixed)) / len(mixed)
    return weights
