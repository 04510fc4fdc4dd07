"""Text normalization for scoring, with Whisper's normalizers.

The English normalizer takes 20 microseconds a word. Most words normalize alike in any context, so they are cached
singly, and only the runs of words that interact, such as numbers, pass through it together.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

_AREA_CODE = re.compile(r"\((\d+)\)")
_BRACKETED = re.compile(r"[<\[][^>\]]*[>\]]|\([^)]+\)")
_LEADING_ZERO = re.compile(r"(?<![\d.,])0[\d,]*\d")
_O_CLOCK = re.compile(r"(?i)\bo' ?clock\b")
_ARTICLE_AS_ONE = re.compile(r"(?i)\ba(?= (?:hundred|thousand|[mb]illion)\b)")
_ONE = re.compile(r"\bone\b")
_TOKEN = re.compile(r"\d(?:st|nd|rd|th|s)\b|\d|[^\s\d]+")

_PLAIN_WORD = re.compile(r"[A-Za-z]+(?:['-][A-Za-z]+)*[,.?!]?")
_NUMBER_CONTEXT = re.compile(r"[aomp]|[ap]m|or|clock|nd|rd|th|s|m?hmm?|mmm?|u[hm]|millimet\w+")
"""Besides the normalizer's number words, those that can join a number or vanish from within one."""
_PERFECT_TENSE_PART = re.compile(r"(?i)'[sd]$|^(?:been|gone|done|got)\b")
_NEEDS_NEIGHBOURS = re.compile(r"(?i)(?<![a-z])(?:st|dr|half)(?![a-z])|(?:one|body|thing)'s|^'")
_NEIGHBOURS_BEFORE, _NEIGHBOURS_AFTER = 4, 2
_INDEPENDENT, _JOINS_RUN, _JOINS_NEIGHBOURS = range(3)
_CACHE_SIZE = 1 << 17
_MAX_CACHED_LENGTH = 200


def normalize_words(text: str, language: str = "en") -> list[str]:
    """Tokenize `text` for scoring: apply Whisper's normalizer for `language`, then make each digit a word.

    So "0351", "0 3 5 1" and "zero three five one" are the same four words, and one wrong digit is one error.
    """
    # Whisper drops parenthesized text.
    text = _AREA_CODE.sub(r" \1 ", text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    if language.lower()[:2] != "en":
        return _TOKEN.findall(_load_normalizer(english=False)(text))
    return list(chain.from_iterable(_iter_normalized_spans(_BRACKETED.sub("", text).split())))


def normalize_english(text: str) -> tuple[str, ...]:
    """Normalize `text` in one piece, without a cache."""
    text = _ARTICLE_AS_ONE.sub("one", _O_CLOCK.sub("", text))
    text = _LEADING_ZERO.sub(lambda digits: " ".join(digits[0].replace(",", "")), text)
    return tuple(_TOKEN.findall(_ONE.sub("1", _load_normalizer(english=True)(text).rstrip(". "))))


_normalize_cached = lru_cache(_CACHE_SIZE)(normalize_english)


def _iter_normalized_spans(words: list[str]) -> Iterator[tuple[str, ...]]:
    classes = list(map(_classify_word, words))
    is_joined = list(map(bool, classes))
    for index in [index for index, word_class in enumerate(classes) if word_class == _JOINS_NEIGHBOURS]:
        start, end = max(index - _NEIGHBOURS_BEFORE, 0), min(index + _NEIGHBOURS_AFTER + 1, len(words))
        is_joined[start:end] = [True] * (end - start)
    for is_run, group in groupby(zip(is_joined, words, strict=True), itemgetter(0)):
        group_words = map(itemgetter(1), group)
        if not is_run:
            yield from map(_normalize_cached, group_words)
        else:
            run = " ".join(group_words)
            yield _normalize_cached(run) if len(run) <= _MAX_CACHED_LENGTH else normalize_english(run)


@lru_cache(_CACHE_SIZE)
def _classify_word(word: str) -> int:
    if _NEEDS_NEIGHBOURS.search(word):
        return _JOINS_NEIGHBOURS
    number_words = _load_normalizer(english=True).standardize_numbers.words
    parts = re.findall("[a-z]+", word.lower().removesuffix("'s"))
    is_numeric = any(part in number_words or _NUMBER_CONTEXT.fullmatch(part) for part in parts)
    return (
        _JOINS_RUN
        if is_numeric or _PERFECT_TENSE_PART.search(word) or not _PLAIN_WORD.fullmatch(word)
        else _INDEPENDENT
    )


@cache
def _load_normalizer(*, english: bool) -> Any:
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer() if english else BasicTextNormalizer(preserve_marks=True)
