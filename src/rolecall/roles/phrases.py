"""A linear classifier over the unigrams and bigrams of documents."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from rolecall.language import Sentences, Vocabulary
from rolecall.utils.arrays import Floats, Ints

_RIDGE_PENALTY = 2.0
_LSQR_TOLERANCE = 1e-3


class Documents(NamedTuple):
    """Sentences grouped into documents."""

    sentences: Sentences
    document_index: Ints
    """(sentences,)"""
    weight: Floats
    """(sentences,): the multiplier of each sentence's phrase counts."""
    document_count: int
    include_boundaries: bool = False
    """Whether bigrams may contain `<s>` or `</s>`. In long documents these reflect only the segmentation."""

    @classmethod
    def from_sentences(cls, sentences: Sentences) -> Documents:
        """Create one document per sentence."""
        count = len(sentences)
        return cls(sentences, np.arange(count), np.ones(count), count, include_boundaries=True)


class SparseEntries(NamedTuple):
    """A sparse (documents, phrases) matrix."""

    document: Ints
    phrase: Ints
    value: Floats


@dataclass(frozen=True, eq=False)
class PhraseModel:
    """Ridge regression from TF-IDF to classes. A phrase is a unigram or a bigram."""

    vocabulary: Vocabulary
    keys: Ints
    """(phrases,), sorted: a word's label, or `(first + 1) * len(vocabulary) + second` for a pair."""
    idf: Floats
    """(phrases,): inverse document frequency."""
    weights: Floats
    """(phrases, classes)"""

    @cached_property
    def _max_idf(self) -> float:
        return float(self.idf.max())

    def score_documents(self, documents: Documents) -> Floats:
        """Return (documents, classes) scores, mostly in [-1, 1]; 0 for a document with no known phrase."""
        counts = count_phrases(documents, self.vocabulary)
        document, phrase, value = _lookup_tfidf(counts, self.keys, self.idf, self._max_idf)
        return sum_rows(value[:, None] * self.weights[phrase], document, documents.document_count)


def train_phrase_model(
    documents: Documents, targets: Floats, sample_weights: Floats, min_documents: int
) -> PhraseModel:
    """Fit `targets`, (documents, classes), with the phrases that occur in at least `min_documents`."""
    vocabulary = Vocabulary.from_sentences(documents.sentences, min_documents)
    counts = count_phrases(documents, vocabulary)
    keys, frequency = np.unique(counts.phrase, return_counts=True)
    first, second = np.divmod(keys, len(vocabulary))
    kept = (frequency >= min_documents) & (first - 1 != vocabulary.unknown) & (second != vocabulary.unknown)
    if not kept.any():
        return PhraseModel(vocabulary, np.array([-1]), np.ones(1), np.zeros((1, targets.shape[1])))
    keys, idf = keys[kept], 1 + np.log((1 + documents.document_count) / (1 + frequency[kept]))
    document, phrase, value = _lookup_tfidf(counts, keys, idf, idf.max())
    sqrt_weights = np.sqrt(sample_weights)
    shape = (documents.document_count, len(keys))
    matrix = scipy.sparse.csr_matrix((value * sqrt_weights[document], (document, phrase)), shape=shape)
    options = {"damp": _RIDGE_PENALTY**0.5, "atol": _LSQR_TOLERANCE, "btol": _LSQR_TOLERANCE}
    weights = np.column_stack([scipy.sparse.linalg.lsqr(matrix, y * sqrt_weights, **options)[0] for y in targets.T])
    return PhraseModel(vocabulary, keys, idf.astype(np.float16), weights.astype(np.float16))


def count_phrases(documents: Documents, vocabulary: Vocabulary) -> SparseEntries:
    """Return the weighted count of each phrase key in each document."""
    vocabulary_size = len(vocabulary)
    labels, offsets = vocabulary.encode(documents.sentences)
    previous = np.roll(labels, 1).astype(np.int64)
    previous[offsets[:-1]] = vocabulary.begin
    key_count = vocabulary_size * (vocabulary_size + 1)
    row = np.repeat(documents.document_index, np.diff(offsets)).astype(np.int64) * key_count
    weight = np.repeat(documents.weight, np.diff(offsets))
    is_word = labels != vocabulary.end
    is_pair = (np.logical_or if documents.include_boundaries else np.logical_and)(is_word, previous != vocabulary.begin)
    entry_keys = np.concatenate([(row + labels)[is_word], (row + (previous + 1) * vocabulary_size + labels)[is_pair]])
    entries, entry = np.unique(entry_keys, return_inverse=True)
    totals = np.bincount(entry, np.concatenate([weight[is_word], weight[is_pair]]))
    return SparseEntries(entries // key_count, entries % key_count, np.asarray(totals, np.float64))


def compute_tfidf(counts: SparseEntries, idf: Floats) -> Floats:
    """Return log(1 + count) * `idf`, (entries,), with each document scaled to unit L2 norm."""
    value = np.log1p(counts.value) * idf
    unit: Floats = value / np.sqrt(np.bincount(counts.document, value**2))[counts.document]
    return unit


def sum_rows(rows: Floats, group: Ints, group_count: int) -> Floats:
    """Sum `rows` by `group` index into (group_count, columns)."""
    return np.stack([np.bincount(group, column, group_count) for column in rows.T], axis=1).astype(np.float64)


def _lookup_tfidf(counts: SparseEntries, keys: Ints, idf: Floats, max_idf: float) -> SparseEntries:
    """Return TF-IDF indexed into `keys`. Unknown phrases add to the norm, so that out-of-domain text scores near 0."""
    phrase = np.minimum(np.searchsorted(keys, counts.phrase), len(keys) - 1)
    known = keys[phrase] == counts.phrase
    value = compute_tfidf(counts, np.where(known, idf[phrase], max_idf))
    return SparseEntries(counts.document[known], phrase[known], value[known])
