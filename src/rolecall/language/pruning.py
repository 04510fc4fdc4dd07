"""Entropy pruning of back-off models."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rolecall.errors import UsageError
from rolecall.language.automaton import follow_labels
from rolecall.language.model import NgramModel, NgramTable, compute_backoff_mass, select_ngrams
from rolecall.utils.arrays import Floats, Ints


def prune(models: Sequence[NgramModel], size: int) -> list[NgramModel]:
    """Keep all unigrams and the `size` higher-order n-grams with the largest pruning loss in any of `models`.

    The models must have the same n-grams, as mixtures of the same components do. So do the results, which keeps them
    comparable and compact to store.
    """
    first = models[0].automaton
    for model in models[1:]:
        if not all(np.array_equal(getattr(model.automaton, name), getattr(first, name)) for name in ("first", "label")):
            raise UsageError("`models` have different n-grams and cannot be pruned jointly; prune them one by one")
    tables = models[0].to_tables()
    importance = [np.max(losses, axis=0) for losses in zip(*map(_compute_pruning_losses, models), strict=True)]
    suffixes = _find_suffix_rows(tables)
    for n in range(len(tables) - 1, 0, -1):
        # Keeping an n-gram keeps its prefix, to stay reachable, and its suffix, which KenLM requires.
        has_suffix = suffixes[n] >= 0
        np.maximum.at(importance[n - 1], tables[n].context, importance[n])
        np.maximum.at(importance[n - 1], suffixes[n][has_suffix], importance[n][has_suffix])
    importance[0][:] = np.inf
    ranking = np.argsort(-np.concatenate(importance), kind="stable")  # ties go to the shorter n-grams
    kept = np.zeros(len(ranking), np.bool_)
    kept[ranking[: len(importance[0]) + size]] = True
    keep = np.split(kept, np.cumsum([len(table) for table in importance[:-1]]))
    return [NgramModel.from_tables(model.vocabulary, select_ngrams(model.to_tables(), keep)) for model in models]


def _find_suffix_rows(tables: Sequence[NgramTable]) -> list[Ints]:
    """Return, for each n-gram, the row of its last n - 1 words in the lower-order table, or -1."""
    vocabulary_size = len(tables[0].word)
    suffixes: list[Ints] = [np.zeros(vocabulary_size, np.int64)]
    for lower, table in pairwise(tables):
        keys, suffix_keys = (
            lower.context * vocabulary_size + lower.word,
            suffixes[-1][table.context] * vocabulary_size + table.word,
        )
        rows = np.searchsorted(keys, suffix_keys)
        suffixes.append(np.where(keys.take(rows, mode="clip") == suffix_keys, rows, -1))
    return suffixes


def _compute_pruning_losses(model: NgramModel) -> list[Floats]:
    """Return Stolcke's relative entropy of removing each n-gram hw, which changes h's back-off weight from a to a':

    P(h) [P(w | h) log(P(w | h) / (a' P(w | shorter h))) + (back-off mass of h) log(a / a')].
    """
    automaton, vocabulary = model.automaton, model.vocabulary
    tables = model.to_tables()
    source = np.repeat(np.arange(len(automaton.backoff)), np.diff(automaton.first))
    backed_off, _ = follow_labels(automaton, automaton.backoff[source], automaton.label)
    by_order = np.split(backed_off, np.cumsum([len(table.word) for table in tables[:-1]]))
    history = np.exp(tables[0].score)
    history[vocabulary.begin] = history[vocabulary.end]
    losses: list[Floats] = [np.zeros(len(vocabulary))]
    for (context, _, score, _), lower_order in zip(tables[1:], by_order[1:], strict=True):
        mass = compute_backoff_mass(context, score, len(history))[context]
        lower_order_mass = compute_backoff_mass(context, lower_order, len(history))[context]
        probability = np.exp(score)
        weight = np.log((mass + probability) / (lower_order_mass + np.exp(lower_order)))
        change = probability * (score - weight - lower_order) + mass * (np.log(mass / lower_order_mass) - weight)
        losses.append(history[context] * change)
        history = history[context] * probability
    return losses
