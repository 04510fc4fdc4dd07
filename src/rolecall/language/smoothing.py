"""N-gram counting, and estimation by modified Kneser-Ney or Katz back-off."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from rolecall.errors import UsageError
from rolecall.language.model import LOG_ZERO, NgramModel, NgramTable, select_ngrams
from rolecall.language.vocabulary import Sentences, Vocabulary
from rolecall.utils.arrays import Bools, Floats, Ints

Smoothing = Literal["kneser-ney", "katz"]
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # for counts of 0, 1, 2 and more, if the text is too small to estimate them
_KATZ_MAX_DISCOUNTED_COUNT = 7


class NgramCounts(NamedTuple):
    """The n-grams of one order, sorted by context, then word. Unigrams include unseen words."""

    context: Ints
    """The row of the first n - 1 words in the order below."""
    suffix: Ints
    """The row of the last n - 1 words in the order below."""
    word: Ints
    frequency: Ints


def train(
    sentences: Sentences,
    order: int = 3,
    vocabulary: Vocabulary | None = None,
    smoothing: Smoothing = "kneser-ney",
    min_counts: Sequence[int] = (),
) -> NgramModel:
    """Estimate a model that gives each word of `vocabulary` (by default, of `sentences`) a nonzero probability.

    Other words map to `<unk>`. `min_counts[n - 1]` is the count cutoff for order n and above; unigrams are all kept.
    """
    if order < 1:
        raise UsageError(f"`order` must be at least 1, not {order}")
    vocabulary = vocabulary or Vocabulary.from_sentences(sentences)
    counts = count_ngrams(sentences, order, vocabulary)
    tables = {"kneser-ney": _estimate_kneser_ney, "katz": _estimate_katz}[smoothing](counts, vocabulary)
    tables[0].score[vocabulary.begin] = LOG_ZERO
    if max(min_counts, default=1) > 1:
        keep: list[Bools] = [np.ones(len(vocabulary), np.bool_)]
        keep += [ngrams.frequency >= max(min_counts[:n]) for n, ngrams in enumerate(counts[1:], 2)]
        tables = select_ngrams(tables, keep)
    return NgramModel.from_tables(vocabulary, tables)


def count_ngrams(sentences: Sentences, order: int, vocabulary: Vocabulary) -> list[NgramCounts]:
    """Count the n-grams of orders 1 to `order`, with one `<s>` before each sentence and `</s>` after it."""
    vocabulary_size = len(vocabulary)
    labels, offsets = vocabulary.encode(sentences)
    root = np.zeros(vocabulary_size, np.int64)
    counts = [NgramCounts(root, root, np.arange(vocabulary_size), np.bincount(labels, minlength=vocabulary_size))]
    labels = np.insert(labels, offsets[:-1], vocabulary.begin)
    rows = labels.astype(np.int64)  # of the n-gram that ends at each position, or -1
    for _ in range(1, order):
        ends = 1 + np.flatnonzero((rows[:-1] >= 0) & (labels[1:] != vocabulary.begin))
        keys, inverse, count = np.unique(
            rows[ends - 1] * vocabulary_size + labels[ends], return_inverse=True, return_counts=True
        )
        suffix = np.empty(len(keys), np.int64)
        suffix[inverse] = rows[ends]
        counts.append(NgramCounts(keys // vocabulary_size, suffix, keys % vocabulary_size, count))
        rows = np.full(len(labels), -1)
        rows[ends] = inverse
    return counts


def _estimate_kneser_ney(counts: Sequence[NgramCounts], vocabulary: Vocabulary) -> list[NgramTable]:
    """Chen and Goodman's interpolated form: P(w | h) = (c(hw) - D(c(hw))) / c(h.) + gamma(h) P(w | shorter h).

    gamma(h) is the mass removed by the discounts D. Below the top order, c counts the distinct words seen before an
    n-gram, unless it starts with `<s>`. Unigrams are interpolated with the uniform distribution.
    """
    tables: list[NgramTable] = []
    lower: Floats = np.array([1 / (len(vocabulary) - 1)])
    for n, ngrams in enumerate(counts):
        adjusted = ngrams.frequency
        if n + 1 < len(counts):
            predecessors = np.bincount(counts[n + 1].suffix, minlength=len(adjusted))
            adjusted = np.where(predecessors > 0, predecessors, adjusted)
        discount = _compute_kneser_ney_discounts(adjusted)[np.minimum(adjusted, 3)]
        total = np.bincount(ngrams.context, adjusted, len(lower))
        gamma = np.where(total > 0, np.bincount(ngrams.context, discount, len(lower)) / np.maximum(total, 1), 1)
        discounted = (adjusted - discount) / np.maximum(total, 1)[ngrams.context]
        lower = discounted + gamma[ngrams.context] * lower[ngrams.suffix]
        if tables:
            tables[-1] = tables[-1]._replace(backoff=np.log(gamma))
        tables.append(NgramTable(ngrams.context, ngrams.word, np.log(lower)))
    return tables


def _compute_kneser_ney_discounts(count: Ints) -> Floats:
    """D(c) = c - (c + 1) Y n[c + 1] / n[c] for c = 1, 2, 3, with Y = n[1] / (n[1] + 2 n[2]), after D(0) = 0."""
    n = np.bincount(np.minimum(count, 5), minlength=6)
    if n[1:5].all():
        c = np.arange(1, 4)
        discounts = c - (c + 1) * n[1] / (n[1] + 2 * n[2]) * n[c + 1] / n[c]
        if (discounts > 0).all():
            return np.concatenate([[0.0], discounts])
    return np.array(_FALLBACK_DISCOUNTS)


def _estimate_katz(counts: Sequence[NgramCounts], vocabulary: Vocabulary) -> list[NgramTable]:
    """Katz back-off: P(w | h) = d(c(hw)) c(hw) / c(h.) if seen, and else alpha(h) P(w | shorter h).

    A context whose counts are all too large to discount gets one more count, so that unseen words stay possible.
    The discounted unigram mass is distributed uniformly over the vocabulary.
    """
    tables: list[NgramTable] = []
    for ngrams in counts:
        ratios = _compute_good_turing_ratios(ngrams.frequency)
        discounted = ngrams.frequency * ratios[np.minimum(ngrams.frequency, len(ratios) - 1)]
        total = np.bincount(ngrams.context, ngrams.frequency)
        undiscounted = np.bincount(ngrams.context, ngrams.frequency - discounted) == 0
        probability = discounted / (total + undiscounted)[ngrams.context]
        if not tables:
            probability += (1 - probability.sum()) / (len(vocabulary) - 1)
        else:
            # A context followed by every word has no back-off mass.
            complete = (np.bincount(ngrams.context) == len(vocabulary) - 1)[ngrams.context]
            probability[complete] /= np.bincount(ngrams.context, probability)[ngrams.context[complete]]
        tables.append(NgramTable(ngrams.context, ngrams.word, np.log(probability)))
    return tables


def _compute_good_turing_ratios(count: Ints) -> Floats:
    """d(c) = (c* / c - A) / (1 - A) for c up to k, with c* = (c + 1) n[c + 1] / n[c] and A = (k + 1) n[k + 1] / n[1].

    Indexed by c, and ending with the 1 that holds for all larger counts. k is the largest that gives ratios in (0, 1).
    """
    n = np.bincount(np.minimum(count, _KATZ_MAX_DISCOUNTED_COUNT + 2), minlength=_KATZ_MAX_DISCOUNTED_COUNT + 3)
    for k in range(_KATZ_MAX_DISCOUNTED_COUNT, 1, -1):
        if n[1 : k + 2].all() and (common := (k + 1) * n[k + 1] / n[1]) < 1:
            c = np.arange(1, k + 1)
            ratios = ((c + 1) * n[c + 1] / (c * n[c]) - common) / (1 - common)
            if ((ratios > 0) & (ratios < 1)).all():
                return np.concatenate([[1.0], ratios, [1.0]])
    return np.array([1.0, 0.5, 0.75, 1.0])
