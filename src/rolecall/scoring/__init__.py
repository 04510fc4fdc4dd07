"""Error rates against a reference. This exports WER; `report` adds cpWER, DER and MR, and is slow to import."""

from rolecall.scoring.normalization import normalize_words
from rolecall.scoring.words import WordErrors, count_errors, word_errors

__all__ = ["WordErrors", "count_errors", "normalize_words", "word_errors"]
