"""Word error rate (WER), as additive counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rolecall.scoring.counts import AdditiveCounts
from rolecall.scoring.normalization import normalize_words


@dataclass(frozen=True, slots=True)
class WordErrors(AdditiveCounts):
    """Word counts. Add them with `+` or `sum(counts, WordErrors())`."""

    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    length: int = 0
    """Words in the reference."""

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """Errors per reference word, as a fraction. Against an empty reference, the number of errors."""
        return self.errors / max(self.length, 1)


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> WordErrors:
    """Return the minimum edit counts between two word sequences, without normalization."""
    from rapidfuzz.distance import Levenshtein

    edits = Counter(edit.tag for edit in Levenshtein.editops(reference, hypothesis))
    return WordErrors(edits["replace"], edits["delete"], edits["insert"], len(reference))


def word_errors(reference: str, hypothesis: str, language: str = "en") -> WordErrors:
    """Return the edit counts between two texts, after `normalize_words` for the ISO 639-1 code `language`."""
    return count_errors(normalize_words(reference, language), normalize_words(hypothesis, language))
