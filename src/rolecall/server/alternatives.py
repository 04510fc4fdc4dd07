"""Finding the words that each of a word's alternatives replaces.

The lattice attaches an alternative to the one word that it overlaps most. "507-000-1892" may stand for ten words, and
"five" for a tenth of one, so spans are compared by their possible spoken forms.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from rolecall.language.words import normalize
from rolecall.redaction import MASK_PATTERN

_MIN_SPAN_SIMILARITY = 0.8
"""An alternative that is one spoken word replaces several words only at this similarity."""
_MAX_FRAGMENT_LENGTH_RATIO = 0.6
_EQUIVALENT_WORDS = {"oh": "zero", "o": "zero"}


class Replacement(NamedTuple):
    """`text` replaces `words[start:stop]`."""

    text: str
    start: int
    stop: int


def resolve_alternatives(words: Sequence[str], index: int, alternatives: Sequence[str]) -> list[Replacement]:
    """Return the span of each of the `alternatives` of `words[index]`, omitting those that are a fragment of it."""
    spans = {(start, stop): _list_readings(" ".join(words[start:stop])) for start, stop in _iter_spans(words, index)}
    replacements = []
    for text in alternatives:
        if _is_fragment(text, words[index]):
            continue
        readings = _list_readings(text)
        similarities = {
            span: max(Levenshtein.normalized_similarity(one, other) for one in readings for other in span_readings)
            for span, span_readings in spans.items()
        }
        best = max(similarities, key=lambda span: (similarities[span], span[0] - span[1]))
        has_extra_words = len(normalize(text)) > len(normalize(words[index]))
        is_multiword = similarities[best] >= _MIN_SPAN_SIMILARITY or (has_extra_words and _has_digits(text))
        replacements.append(Replacement(text, *(best if is_multiword else (index, index + 1))))
    return replacements


def _iter_spans(words: Sequence[str], index: int) -> Iterator[tuple[int, int]]:
    """Yield each (start, stop) that contains `index` and no other word that is a mask."""
    masks = [position for position, word in enumerate(words) if MASK_PATTERN.match(word)]
    first = max((position + 1 for position in masks if position < index), default=0)
    last = min((position for position in masks if position > index), default=len(words))
    return ((start, stop) for start in range(first, index + 1) for stop in range(index + 1, last + 1))


def _has_digits(text: str) -> bool:
    return any(map(str.isdigit, text))


def _list_readings(text: str) -> set[str]:
    """Return spoken forms without spaces: "930" as a quantity, digit by digit, and as "nine thirty"."""
    ungrouped = re.sub(r"(?<=\d)[.,:](?=\d)", "", text)
    variants = (text, re.sub(r"(?<=\d)(?=\d)", " ", ungrouped), re.sub(r"(?<=\d)(?=(?:\d\d)+\b)", " ", ungrouped))
    spoken_forms = (" ".join(_EQUIVALENT_WORDS.get(word, word) for word in normalize(variant)) for variant in variants)
    return {re.sub(r"(?<=hundred) and|(?<=thousand) and| ", "", form) for form in spoken_forms}


def _is_fragment(alternative: str, word: str) -> bool:
    """Return whether `word` is several spoken words, of which `alternative` covers only some."""
    if len(normalize(word)) < 2:
        return False
    readings, word_readings = _list_readings(alternative), _list_readings(word)
    if not readings.isdisjoint(word_readings):
        return False
    is_short = max(map(len, readings)) < _MAX_FRAGMENT_LENGTH_RATIO * min(map(len, word_readings))
    return is_short or any(reading in word_reading for reading in readings for word_reading in word_readings)
