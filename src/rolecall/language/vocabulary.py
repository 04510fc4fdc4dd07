"""The mapping between a model's words and integer labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

import numpy as np

from rolecall.utils.arrays import Ints

UNKNOWN, BEGIN, END = "<unk>", "<s>", "</s>"
Sentences = Sequence[Sequence[str]]


class Vocabulary:
    """Distinct words, labelled from 0 in the order given, then whichever of `<unk>`, `<s>` and `</s>` were missing."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = tuple(dict.fromkeys(chain(words, (UNKNOWN, BEGIN, END))))
        self.index = dict(zip(self.words, range(len(self.words)), strict=True))
        self.unknown, self.begin, self.end = self.index[UNKNOWN], self.index[BEGIN], self.index[END]

    @classmethod
    def from_sentences(cls, sentences: Iterable[Iterable[str]], min_count: int = 1) -> Vocabulary:
        """Build a sorted vocabulary of the words that occur at least `min_count` times."""
        counts = Counter(chain.from_iterable(sentences))
        return cls(sorted(word for word, count in counts.items() if count >= min_count))

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.index

    def get_labels(self, words: Iterable[str]) -> Ints:
        """Return int32 labels; out-of-vocabulary words get the label of `<unk>`."""
        return np.fromiter(map(self.index.get, words, repeat(self.unknown)), np.int32)

    def encode(self, sentences: Sentences) -> tuple[Ints, Ints]:
        """Return the concatenated labels, with `</s>` after each sentence, and (sentences + 1,) offsets."""
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        labels = self.get_labels(chain.from_iterable(sentences))
        labels[(labels == self.begin) | (labels == self.end)] = self.unknown
        return np.insert(labels, np.cumsum(lengths), self.end), np.concatenate([[0], np.cumsum(lengths + 1)])
