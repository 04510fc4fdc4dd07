"""Applying regex rules to a turn's text, while keeping the times, confidences and alternatives of its words."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from rolecall.language.words import normalize_word
from rolecall.transcript import Word

WORD_END = r"(?=[.,?!;:)\"\u201d\u2026]*(?:\s|$))"
_WORD_START = r"(?<![^\s(\"\u201c])"
_CONTEXT_CHARACTERS = 300
_MAX_ALTERNATIVES = 6


@dataclass(frozen=True, slots=True)
class Context:
    """The text on each side of a match."""

    before: str
    after: str
    previous_turn: str


Formatter = Callable[[re.Match[str], Context], str | None]
"""Returns the replacement for a match, or None to leave it."""


@dataclass(frozen=True, slots=True)
class Rule:
    pattern: re.Pattern[str]
    formatter: Formatter

    def format_match(self, match: re.Match[str], previous_turn: str) -> str | None:
        text, (start, end) = match.string, match.span()
        before, after = text[max(start - _CONTEXT_CHARACTERS, 0) : start], text[end : end + _CONTEXT_CHARACTERS]
        return self.formatter(match, Context(before, after, previous_turn[-_CONTEXT_CHARACTERS:]))


def define_rule(pattern: str, end: str = WORD_END) -> Callable[[Formatter], Rule]:
    """Decorate the formatter of the case-insensitive `pattern`, which matches whole words up to their punctuation."""
    return lambda formatter: Rule(re.compile(f"{_WORD_START}(?:{pattern}){end}", re.IGNORECASE), formatter)


def apply_rules(words: Sequence[Word], rules: Sequence[Rule], previous_turn: str) -> tuple[Word, ...]:
    """Apply each of `rules` in order. `previous_turn` is the text that precedes `words` in the conversation."""
    text = _join_words(words)
    for rule in rules:
        if matches := list(rule.pattern.finditer(text)):
            words = list(_replace_matches(words, rule, matches, previous_turn))
            text = _join_words(words)
    return tuple(words)


def _join_words(words: Sequence[Word]) -> str:
    return " ".join(word.text for word in words)


def _replace_matches(
    words: Sequence[Word], rule: Rule, matches: Sequence[re.Match[str]], previous_turn: str
) -> Iterator[Word]:
    offsets = [0, *accumulate(len(word.text) + 1 for word in words)]
    next_index = 0
    for match in matches:
        first, stop = bisect_right(offsets, match.start()) - 1, bisect_right(offsets, match.end() - 1)
        replacement = rule.format_match(match, previous_turn)
        if replacement is None or replacement == match[0] or first < next_index:
            continue
        text, start, end = match.string, offsets[first], offsets[stop] - 1
        sources = words[first:stop]
        before, after = text[max(start - _CONTEXT_CHARACTERS, 0) : start], text[end : end + _CONTEXT_CHARACTERS]
        alternatives = _format_alternatives(sources, rule, Context(before, after, previous_turn))
        yield from words[next_index:first]
        yield from _build_words(
            text[start : match.start()] + replacement + text[match.end() : end], sources, alternatives
        )
        next_index = stop
    yield from words[next_index:]


def _format_alternatives(sources: Sequence[Word], rule: Rule, context: Context) -> Iterator[str]:
    """Yield the text of `sources` with one word replaced by an alternative, formatted if `rule` still applies."""
    for index, word in sorted(enumerate(sources), key=lambda item: item[1].confidence):
        for alternative in word.alternatives:
            if len(normalize_word(alternative)) != len(normalize_word(word.text)):
                continue  # "six" competes with a part of "eighty-six", and is not another amount
            text = " ".join(alternative if other == index else source.text for other, source in enumerate(sources))
            match = rule.pattern.match(context.before + text + context.after, len(context.before))
            is_complete = match and not any(map(str.isalnum, text[len(match[0]) :]))
            if match and is_complete and (replacement := rule.format_match(match, context.previous_turn)):
                yield replacement + text[len(match[0]) :]
            elif len(sources) == 1:
                yield alternative


def _build_words(text: str, sources: Sequence[Word], alternatives: Iterator[str]) -> Iterator[Word]:
    """Yield the words of `text`. They keep the times of `sources` if the counts agree, and else divide their span."""
    texts = text.split()
    start, end = sources[0].start, max(source.end for source in sources)
    if len(texts) == len(sources):
        spans = [(source.start, source.end) for source in sources]
    else:
        spans = divide_interval(start, end, map(len, texts))
    confidence = min(source.confidence for source in sources)
    competitors = [alternative.split() for alternative in alternatives]
    for index, (word_text, span) in enumerate(zip(texts, spans, strict=True)):
        aligned = (parts[index] for parts in competitors if len(parts) == len(texts) and parts[index] != word_text)
        yield Word(word_text, *span, confidence, tuple(dict.fromkeys(aligned))[:_MAX_ALTERNATIVES])


def divide_interval(start: float, end: float, lengths: Iterable[int]) -> list[tuple[float, float]]:
    """Return consecutive intervals from `start` to `end`, with durations in proportion to the positive `lengths`."""
    offsets = list(accumulate(lengths))
    inner_times = (round(start + (end - start) * offset / offsets[-1], 3) for offset in offsets[:-1])
    return list(pairwise([start, *inner_times, end])) if offsets else []
