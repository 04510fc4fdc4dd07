"""Passages: the unit of search. A passage is one speaker's continuous speech, as a confusion network over tokens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rolecall.archive.tokens import tokenize
from rolecall.transcript import Transcript, Turn, Word

_MAX_GAP_SECONDS = 1.5
"""A speaker's turns that are closer than this form one passage, whatever another speaker said in between."""
_MAX_NUMBER_GAP_SECONDS = 6.0
"""The same inside a number, which listeners acknowledge group by group."""
CONTEXT_WORD_COUNT = 8
_RANK_DECAY = 0.4
"""The assumed ratio of an alternative's posterior to that of the alternative before it."""


class Alternative(NamedTuple):
    """A competing hypothesis for the tokens in `start:end`."""

    start: int
    end: int
    tokens: Sequence[str]
    posterior: float


@dataclass(slots=True)
class Passage:
    """The lists after `words` have one item per word, and those after `tokens` one per token."""

    speaker: str
    role: str | None
    words: list[str]
    start_ms: list[int]
    end_ms: list[int]
    confidence_percent: list[int]
    tokens: list[str]
    first_words: list[int]
    last_words: list[int]
    bonds: list[int]
    alternatives: list[Alternative]

    def get_confidence(self, token_index: int) -> float:
        return self.confidence_percent[self.first_words[token_index]] / 100

    def get_interval(self, start: int, end: int) -> tuple[float, float]:
        """Return the start and end seconds of the tokens in `start:end`."""
        return self.start_ms[self.first_words[start]] / 1000, self.end_ms[self.last_words[end - 1]] / 1000

    def get_excerpt(self, start: int, end: int) -> tuple[str, str, str]:
        """Return the written words before, of and after the tokens in `start:end`."""
        first, last = self.first_words[start], self.last_words[end - 1] + 1
        before = self.words[max(first - CONTEXT_WORD_COUNT, 0) : first]
        return (
            " ".join(before),
            " ".join(self.words[first:last]),
            " ".join(self.words[last : last + CONTEXT_WORD_COUNT]),
        )

    def serialize(self) -> bytes:
        fields = [getattr(self, name) for name in self.__slots__]
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def deserialize_passage(content: bytes) -> Passage:
    passage = Passage(*json.loads(content.decode()))
    passage.alternatives = list(map(Alternative._make, passage.alternatives))
    return passage


def build_passages(transcript: Transcript) -> list[Passage]:
    """Return the passages of `transcript` in order of their start."""
    groups: list[list[Turn]] = []
    open_groups: dict[tuple[str, str | None], list[Turn]] = {}
    for turn in sorted((turn for turn in transcript.turns if turn.words), key=lambda turn: turn.start):
        group = open_groups.get((turn.speaker, turn.role))
        if group and _is_continuation(group[-1], turn, has_times=transcript.duration > 0):
            group.append(turn)
        else:
            groups.append([turn])
            open_groups[turn.speaker, turn.role] = groups[-1]
    passages = (_build_passage(group[0], [word for turn in group for word in turn.words]) for group in groups)
    return [passage for passage in passages if passage.tokens]


def _is_continuation(previous: Turn, turn: Turn, *, has_times: bool) -> bool:
    gap = turn.start - previous.end
    if gap < _MAX_GAP_SECONDS:
        return has_times
    edges = _tokenize_word(previous.words[-1].text)[-1:] + _tokenize_word(turn.words[0].text)[:1]
    return gap < _MAX_NUMBER_GAP_SECONDS and len(edges) == 2 and all(map(str.isdigit, edges))


def _build_passage(turn: Turn, words: list[Word]) -> Passage:
    texts = [word.text for word in words]
    tokens = tokenize(texts)
    token_texts = [token.text for token in tokens]
    token_ranges: dict[int, tuple[int, int]] = {}
    for index, token in enumerate(tokens):
        if token.first_word == token.last_word and words[token.first_word].alternatives:
            token_ranges[token.first_word] = (token_ranges.get(token.first_word, (index,))[0], index + 1)
    alternatives = [
        Alternative(start, end, alternative_tokens, posterior)
        for word_index, (start, end) in token_ranges.items()
        for alternative_tokens, posterior in _estimate_posteriors(words[word_index]).items()
        if alternative_tokens and list(alternative_tokens) != token_texts[start:end]
    ]
    return Passage(
        turn.speaker,
        turn.role,
        texts,
        [round(1000 * word.start) for word in words],
        [round(1000 * word.end) for word in words],
        [int(100 * word.confidence) for word in words],
        token_texts,
        [token.first_word for token in tokens],
        [token.last_word for token in tokens],
        [int(token.bond) for token in tokens],
        alternatives,
    )


def _estimate_posteriors(word: Word) -> dict[tuple[str, ...], float]:
    """Divide the posterior that `word` lacks among its alternatives, which are stored by rank."""
    weights = [_RANK_DECAY**rank for rank in range(len(word.alternatives))]
    posteriors: dict[tuple[str, ...], float] = {}
    for text, weight in zip(word.alternatives, weights, strict=True):
        tokens = _tokenize_word(text)
        posterior = min((1 - word.confidence) * weight / sum(weights), word.confidence)
        posteriors[tokens] = round(posteriors.get(tokens, 0.0) + posterior, 3)
    return posteriors


@lru_cache(maxsize=1 << 14)
def _tokenize_word(text: str) -> tuple[str, ...]:
    return tuple(token.text for token in tokenize(text.split()))
