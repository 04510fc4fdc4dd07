"""Text retrieval by cosine similarity of n-gram TF-IDF vectors (Wallace et al., section 4.1)."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from rolecall.errors import UsageError
from rolecall.language.vocabulary import Sentences, Vocabulary
from rolecall.utils.arrays import Floats, Ints


class TfidfIndex:
    """Vectors of the 1- to `order`-grams of each conversation or, given a `width`, of each utterance.

    An utterance's vector pools the counts of the `width` utterances centred on it, within its conversation.
    An n-gram's weight is its count times log((documents + 1) / document frequency).
    """

    def __init__(self, conversations: Sequence[Sentences], order: int = 3, width: int | None = None) -> None:
        if order < 1 or (width is not None and (width < 1 or width % 2 == 0)):
            raise UsageError(f"`order` must be positive and `width` positive and odd, not {order} and {width}")
        self._utterances = list(chain.from_iterable(conversations))
        self._vocabulary, self._order = Vocabulary.from_sentences(self._utterances), order
        conversation = np.arange(len(conversations)).repeat([len(item) for item in conversations])
        self._document = conversation if width is None else np.arange(len(conversation))
        """(utterances,): each utterance's document index."""
        group = np.arange(len(conversations)) if width is None else conversation  # pooling stays within a group
        self._document_count, radius = len(group), (width or 1) // 2
        self._neighbours = [_find_neighbours(group, shift) for shift in range(-radius, radius + 1)]

        utterance, hashes = self._hash_ngrams(self._utterances)
        self._ngram_hashes, term = np.unique(hashes, return_inverse=True)
        term_count = max(len(self._ngram_hashes), 1)
        cells, self._counts = np.unique(self._document[utterance] * term_count + term, return_counts=True)
        self._rows, self._terms = np.divmod(cells, term_count)
        self._idf = np.log((self._document_count + 1) / np.bincount(self._terms))

        pooled = np.concatenate(
            [neighbour[self._document[utterance]] * term_count + term for neighbour in self._neighbours]
        )
        cells, counts = np.unique(pooled[pooled >= 0], return_counts=True)
        self._norms = np.sqrt(
            np.bincount(cells // term_count, (counts * self._idf[cells % term_count]) ** 2, self._document_count)
        )

    def similarity(self, text: Sentences) -> Floats:
        """Return the (documents,) cosine similarity to `text`, over the indexed n-grams."""
        hashes = self._hash_ngrams(text)[1]
        terms = np.searchsorted(self._ngram_hashes, hashes)[np.isin(hashes, self._ngram_hashes)]
        query = np.bincount(terms, minlength=len(self._ngram_hashes)) * self._idf
        products = np.append(
            np.bincount(self._rows, self._counts * (query * self._idf)[self._terms], self._document_count), 0
        )
        pooled = np.sum([products[neighbour] for neighbour in self._neighbours], axis=0)
        cosines: Floats = pooled / np.maximum(self._norms * np.linalg.norm(query), 1e-30)
        return cosines

    def expand(self, text: Sentences, budget: int) -> list[Sequence[str]]:
        """Return the utterances of the documents most similar to `text`, best first, up to `budget` words in total."""
        cosines = self.similarity(text)[self._document]
        selected = []
        for utterance in np.argsort(-cosines, kind="stable")[: np.count_nonzero(cosines)].tolist():
            budget -= len(self._utterances[utterance])
            if budget < 0:
                break
            selected.append(self._utterances[utterance])
        return selected

    def _hash_ngrams(self, utterances: Sentences) -> tuple[Ints, Ints]:
        """Return each n-gram's utterance index and hash: its labels as digits, modulo 2**64."""
        labels = self._vocabulary.get_labels(chain.from_iterable(utterances)).astype(np.int64) + 1
        utterance = np.arange(len(utterances)).repeat([len(item) for item in utterances])
        utterance_indices, hashes = [utterance], [labels]
        rolling_hash, base = labels, 2 * len(self._vocabulary) + 1  # odd, so that no digit is shifted out
        for n in range(1, self._order):
            rolling_hash = rolling_hash[:-1] * base + labels[n:]
            within = utterance[n:] == utterance[:-n]
            utterance_indices.append(utterance[n:][within])
            hashes.append(rolling_hash[within])
        return np.concatenate(utterance_indices), np.concatenate(hashes)


def _find_neighbours(group: Ints, shift: int) -> Ints:
    """Return each document's index plus `shift` if that document is in the same group, else -1."""
    other = np.arange(len(group)) + shift
    return np.where((other >= 0) & (other < len(group)) & (group.take(other, mode="clip") == group), other, -1)
