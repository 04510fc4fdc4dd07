"""Rewriting recognized terms in the user's spelling."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rolecall.asr.decoding.biasing import fold_text
from rolecall.transcript import Word
from rolecall.vocabulary.term_list import TermList
from rolecall.vocabulary.word_frequency import get_excess_surprisal, is_common_word, is_known_word

_MAX_EXTRA_WORDS = 2
"""The model may split a term into this many more words than it has."""
_MIN_PHRASE_SURPRISAL = 4.0
"""Common words match a term from this summed excess surprisal, in nats: "crowd strike" does, "best buy" does not."""
_ALPHANUMERIC_RUN = re.compile(r"[^\W_]+")
_JOINERS = frozenset(" -'/")
_SENTENCE_ENDS = frozenset(".?!")
_TITLES = ("Mr.", "Mrs.", "Ms.", "Dr.")


class _WordPart(NamedTuple):
    """An alphanumeric run in a word."""

    word_index: int
    start: int
    end: int
    text: str
    folded: str
    separator: str
    """The text between the previous part and this one."""
    starts_sentence: bool


def respell_terms(words: Sequence[Word], term_list: TermList, *, english: bool = True) -> tuple[Word, ...]:
    """Return one turn's `words` with the terms of `term_list` respelled, preferring the longest match.

    Adjacent punctuation and suffixes are kept. If `english` is false, a lowercase word never matches a name.
    """
    if not term_list.terms:
        return tuple(words)
    result = list(words)
    # In reverse, so that the indices of the remaining matches stay valid.
    for parts, term in reversed(list(_find_matches(list(_split_words(words)), term_list, english))):
        first, last = parts[0], parts[-1]
        if first.starts_sentence and first.text[0].isupper() and term.split()[0].islower():
            term = term[0].upper() + term[1:]
        prefix, suffix = result[first.word_index].text[: first.start], result[last.word_index].text[last.end :]
        term_suffix = re.split(r"\w", term)[-1]
        text = prefix + term + suffix.removeprefix(term_suffix)
        word_range = slice(first.word_index, last.word_index + 1)
        result[word_range] = _retime_words(result[word_range], text.split())
    return tuple(result)


def _split_words(words: Sequence[Word]) -> Iterator[_WordPart]:
    separator, starts_sentence = "", True
    for index, word in enumerate(words):
        end = 0
        for match in _ALPHANUMERIC_RUN.finditer(word.text):
            separator += word.text[end : match.start()]
            yield _WordPart(index, *match.span(), match[0], fold_text(match[0]), separator, starts_sentence)
            separator, starts_sentence, end = "", False, match.end()
        trailing_text = word.text[end:]
        separator += trailing_text + " "
        is_title = trailing_text == "." and word.text.endswith(_TITLES)
        starts_sentence = starts_sentence or not (is_title or _SENTENCE_ENDS.isdisjoint(trailing_text))


def _find_matches(
    parts: Sequence[_WordPart], term_list: TermList, english: bool
) -> Iterator[tuple[Sequence[_WordPart], str]]:
    start = 0
    while start < len(parts):
        for end in range(min(start + term_list.max_word_count + _MAX_EXTRA_WORDS, len(parts)), start, -1):
            span = parts[start:end]
            term = _look_up_term(span, term_list)
            if term and not _splits_contraction(parts, start, end) and _should_respell(span, term, english):
                surface_form = span[0].text + "".join(part.separator + part.text for part in span[1:])
                if surface_form not in term_list.terms:
                    yield span, term
                start = end - 1
                break
        start += 1


def _look_up_term(span: Sequence[_WordPart], term_list: TermList) -> str | None:
    """Return the term that `span` spells. A word may be split ("Zen desk"), but not into frequent words ("just in")."""
    words = [part.folded for part in span]
    if term := term_list.spellings.get(" ".join(words)):
        return term
    term = term_list.spellings.get("".join(words))
    return term if term and (not term.isalpha() or all(map(get_excess_surprisal, words))) else None


def _splits_contraction(parts: Sequence[_WordPart], start: int, end: int) -> bool:
    """Return whether the span cuts a contraction, like "ll" in "we'll" or "don" in "don't"."""
    is_clitic = parts[start].separator == "'" and len(parts[start].text) <= 2
    return is_clitic or any(part.separator == "'" and part.folded == "t" for part in parts[end : end + 1])


def _should_respell(span: Sequence[_WordPart], term: str, english: bool) -> bool:
    """Return whether `span` is an occurrence of `term`, and not common words with the same spelling."""
    first = span[0]
    if not {character for part in span[1:] for character in part.separator} <= _JOINERS | set(term):
        return False
    if len(span) == 1 and term.isupper() and first.text.istitle() and is_known_word(first.folded):
        return False  # "Ed" and "Ms" are not ED and MS
    if not english and term.istitle() and first.text == term.lower():
        return False  # no dictionary distinguishes "rosa" from a name, so the model's casing decides
    if not all(is_common_word(part.folded) for part in span):
        return True
    if any(map(_has_capital, span)):
        return True
    return len(span) > 1 and sum(get_excess_surprisal(part.folded) for part in span) >= _MIN_PHRASE_SURPRISAL


def _has_capital(part: _WordPart) -> bool:
    """Ignores a sentence-initial capital and the word "I"."""
    return part.text != "I" and any(map(str.isupper, part.text[part.starts_sentence :]))


def _retime_words(words: Sequence[Word], texts: Sequence[str]) -> list[Word]:
    """Replace the texts of `words`. If the word count changes, divide the duration by text length."""
    if len(words) == len(texts):
        return [replace(word, text=text) for word, text in zip(words, texts, strict=True)]
    fractions = np.cumsum([0, *map(len, texts)]) / sum(map(len, texts))
    times = np.round(words[0].start + fractions * (words[-1].end - words[0].start), 3).tolist()
    confidence = min(word.confidence for word in words)
    return [Word(text, *span, confidence) for text, span in zip(texts, pairwise(times), strict=True)]
