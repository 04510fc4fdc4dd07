"""Finding a phrase in a passage: on the best path, through the lattice's alternatives, and by sound."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import jellyfish

from rolecall.archive.passages import Alternative, Passage
from rolecall.archive.tokens import FILLERS, Bond, Token, tokenize
from rolecall.errors import UsageError

MAX_PHRASE_TOKENS = 200

_MIN_POSTERIORS = (0.25, 0.15, 0.08)
"""The least posterior of a near match, by the number of the phrase's words that the best path has: 0, 1, more."""
_MIN_LONG_WORD_LETTERS = 6
_LONG_WORD_FACTOR = 0.05
"""Scales that threshold for each long word that is replaced: a long word rarely competes by chance."""
_SOUND_ALIKE_FRACTION = 0.6
"""The part of the posterior that a word lacks which goes to a word that sounds like it but is not in the lattice."""
_COMPOUND_WEIGHT = 0.9
_MIN_COMPOUND_PART_LETTERS = 2
_MAX_COMPOUND_PHRASE_TOKENS = 12
_MIN_SOUND_ALIKE_LETTERS = 5
_MIN_SOUND_ALIKE_SIMILARITY = 0.75
_MIN_CODE_QUERY_DIGITS = 3
_VOICING = str.maketrans("BDVZGJ", "PTFSKX")

_TOKENS_PER_EDIT = 4
_EDIT_POSTERIOR = 0.5
_EDITED_THRESHOLD_FACTOR = 0.1
"""Scales `_MIN_POSTERIORS` when edits are allowed, since any alternative is better evidence than an edit."""
_MAX_GUESS_CONFIDENCE = 0.75
"""A word with less confidence may stand for any other."""
_MIN_RESEGMENTED_SIMILARITY = 0.4
"""Of such a word and the two that it replaces, or the reverse: "Papovali" for "Harper Valley"."""
_MAX_UNCERTAIN_CONFIDENCE = 0.9
_MIN_UNCERTAIN_SIMILARITY = 0.7
_MIN_CERTAIN_SIMILARITY = 0.9
_UNSTRESSED_WORDS = frozenset({"a", "an", "the", "that", "is", "and", "to", "for", "of", "i"})
_CRITICAL_TOKEN = re.compile(r"\d|not?|never")


@dataclass(frozen=True, slots=True)
class Phrase:
    tokens: tuple[str, ...]
    compound_variants: tuple[tuple[str, ...], ...]
    """`tokens` with one word split or two joined: "check book" for "checkbook"."""
    start_bond: Bond
    end_bond: Bond
    """`start_bond` and `end_bond` are the strongest bonds that a match may break at its edges."""


class Match(NamedTuple):
    """The passage's tokens in `start:end`."""

    start: int
    end: int
    score: float
    is_exact: bool


class _State(NamedTuple):
    """A partial match, which has consumed `phrase_index` tokens of the phrase and `passage_index` of the passage."""

    passage_index: int
    phrase_index: int
    posterior: float = 1.0
    """The product over the words that differ from the best path."""
    exact_count: int = 0
    edit_count: int = 0
    threshold_factor: float = 1.0


def parse_phrase(text: str, parameter: str = "`query`") -> Phrase:
    """Raises UsageError, which names `parameter`, if `text` has no word or too many."""
    tokens = tokenize(text.split()) or tokenize(re.sub(r"[][<>{}]", " ", text).split())
    if not tokens:
        raise UsageError(f"{parameter} has no word or number; give a phrase")
    if len(tokens) > MAX_PHRASE_TOKENS:
        raise UsageError(f"{parameter} has over {MAX_PHRASE_TOKENS} words and digits; shorten it")
    texts = tuple(token.text for token in tokens)
    variants = tuple(_list_compound_variants(texts)) if len(texts) <= _MAX_COMPOUND_PHRASE_TOKENS else ()
    return Phrase(texts, variants, _get_breakable_bond(tokens), _get_breakable_bond(tokens[::-1]))


def _get_breakable_bond(tokens: Sequence[Token]) -> Bond:
    """A phrase that begins with a digit sequence may begin inside a longer one."""
    digits = list(takewhile(lambda token: token.text.isdigit(), tokens))
    is_code = len(digits) >= _MIN_CODE_QUERY_DIGITS or any(token.bond == Bond.CODE for token in digits)
    return Bond.CODE if is_code else Bond.NONE


def _list_compound_variants(tokens: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    minimum = _MIN_COMPOUND_PART_LETTERS
    for index, token in enumerate(tokens):
        before, after = tokens[:index], tokens[index + 1 :]
        if token.isalpha() and len(token) <= 20:
            for offset in range(minimum, len(token) - minimum + 1):
                yield (*before, token[:offset], token[offset:], *after)
        if after and min(len(token), len(after[0])) >= minimum:
            yield (*before, token + after[0], *after[1:])


@lru_cache(maxsize=1 << 16)
def get_sound_key(token: str) -> str:
    """Return the upper-case Metaphone code without voicing and non-initial R, or `token` if it is too short."""
    if len(token) < _MIN_SOUND_ALIKE_LETTERS or not (token.isascii() and token.isalpha()):
        return token
    code = jellyfish.metaphone(token).translate(_VOICING)
    return code[:1] + code[1:].replace("R", "") or token


@lru_cache(maxsize=1 << 16)
def _is_sound_alike(first: str, second: str) -> bool:
    if first == second or get_sound_key(first) != get_sound_key(second):
        return False
    return jellyfish.jaro_winkler_similarity(first, second) >= _MIN_SOUND_ALIKE_SIMILARITY


def find_matches(passage: Passage, phrase: Phrase, *, allow_edits: bool = False) -> list[Match]:
    """Return the non-overlapping matches of `phrase` in order, preferring exact and then probable ones.

    `allow_edits` also accepts any word that sounds alike, and one other plausible error per `_TOKENS_PER_EDIT` tokens.
    """
    matches = list(_Matcher(passage, phrase, phrase.tokens, allow_edits).find_all())
    vocabulary = set(passage.tokens)
    for variant in filter(vocabulary.issuperset, phrase.compound_variants):
        variant_matches = (match for match in _Matcher(passage, phrase, variant, False).find_all() if match.is_exact)
        matches += [Match(start, end, score * _COMPOUND_WEIGHT, False) for start, end, score, _ in variant_matches]
    if len(matches) < 2:
        return matches
    selected, covered = [], set[int]()
    for match in sorted(matches, key=lambda match: (not match.is_exact, 0 if match.is_exact else -match.score)):
        if covered.isdisjoint(range(match.start, match.end)):
            covered.update(range(match.start, match.end))
            selected.append(match)
    return sorted(selected)


class _Matcher:
    """A depth-first search of one passage for one token sequence."""

    def __init__(self, passage: Passage, phrase: Phrase, tokens: tuple[str, ...], allow_edits: bool) -> None:
        self._passage, self._phrase, self._tokens, self._allow_edits = passage, phrase, tokens, allow_edits
        self._max_edit_count = len(tokens) // _TOKENS_PER_EDIT if allow_edits else 0
        self._threshold_factor = _EDITED_THRESHOLD_FACTOR if self._max_edit_count else 1.0
        self._alternatives: dict[int, list[Alternative]] = {}
        for alternative in passage.alternatives:
            self._alternatives.setdefault(alternative.start, []).append(alternative)

    def find_all(self) -> Iterator[Match]:
        passage, first_key = self._passage, get_sound_key(self._tokens[0])
        if self._max_edit_count:
            available = {*passage.tokens, *(token for other in passage.alternatives for token in other.tokens)}
            if 2 * sum(token in available for token in self._tokens) < len(self._tokens):
                return
        for start, token in enumerate(passage.tokens):
            may_start = self._max_edit_count or start in self._alternatives or get_sound_key(token) == first_key
            if may_start and passage.bonds[start] <= self._phrase.start_bond:
                yield from self._find_at(start)

    def _find_at(self, start: int) -> Iterator[Match]:
        passage, length = self._passage, len(self._tokens)
        stack = [_State(start, 0, threshold_factor=self._threshold_factor)]
        best_posteriors: dict[tuple[int, int, int], float] = {}
        while stack:
            state = stack.pop()
            index, phrase_index, posterior, exact_count, edit_count, threshold_factor = state
            if posterior <= best_posteriors.get((index, phrase_index, edit_count), 0.0):
                continue
            best_posteriors[index, phrase_index, edit_count] = posterior
            if phrase_index < length:
                if edit_count < self._max_edit_count:
                    stack += self._apply_edits(state)
                if index < len(passage.tokens):
                    stack += self._advance(state)
                continue
            may_end = index == len(passage.tokens) or passage.bonds[index] <= self._phrase.end_bond
            if may_end and posterior >= threshold_factor * self._get_min_posterior(exact_count):
                is_exact = exact_count == length and not edit_count
                yield Match(start, index, posterior * self._get_confidence(start, index), is_exact)

    def _get_min_posterior(self, exact_count: int) -> float:
        """Matching digits are no evidence for the others: a number that differs in one digit is another number."""
        word_count = exact_count - sum(map(str.isdigit, self._tokens))
        return _MIN_POSTERIORS[min(max(word_count, 0), len(_MIN_POSTERIORS) - 1)]

    def _get_confidence(self, start: int, end: int) -> float:
        """Return the product of the posteriors of the best path's words in `start:end` that the phrase has."""
        passage, confidence = self._passage, 1.0
        for word in {
            passage.first_words[index] for index in range(start, end) if passage.tokens[index] in self._tokens
        }:
            confidence *= passage.confidence_percent[word] / 100
        return confidence

    def _advance(self, state: _State) -> Iterator[_State]:
        """Yield the states after the next token or one of its alternatives. The exact one is last: tried first."""
        index, phrase_index, posterior, exact_count, edit_count, factor = state
        expected, actual = self._tokens[phrase_index], self._passage.tokens[index]
        if actual != expected:
            replaced_factor = factor * (_LONG_WORD_FACTOR if len(expected) >= _MIN_LONG_WORD_LETTERS else 1)
            for end, phrase_end, word_posterior in self._list_replacements(index, phrase_index):
                yield _State(end, phrase_end, posterior * word_posterior, exact_count, edit_count, replaced_factor)
            if actual in FILLERS and phrase_index:
                yield state._replace(passage_index=index + 1)
            return
        if index in self._alternatives:  # one may begin like the best path, as "$150" does like "$115"
            for end, phrase_end, word_posterior in self._list_replacements(index, phrase_index):
                yield _State(end, phrase_end, posterior * word_posterior, exact_count, edit_count, factor)
        yield _State(index + 1, phrase_index + 1, posterior, exact_count + 1, edit_count, factor)

    def _list_replacements(self, index: int, phrase_index: int) -> Iterator[tuple[int, int, float]]:
        """Yield the passage index, phrase index and posterior after each other reading of the token at `index`."""
        expected = self._tokens[phrase_index]
        for _, end, tokens, posterior in self._alternatives.get(index, ()):
            if tuple(tokens) == self._tokens[phrase_index : phrase_index + len(tokens)]:
                yield end, phrase_index + len(tokens), posterior
            elif len(tokens) == 1 and _is_sound_alike(tokens[0], expected):
                yield end, phrase_index + 1, posterior * _SOUND_ALIKE_FRACTION
        if _is_sound_alike(self._passage.tokens[index], expected):
            confidence = self._passage.get_confidence(index)
            posterior = min(1 - confidence, confidence) * _SOUND_ALIKE_FRACTION
            yield index + 1, phrase_index + 1, _EDIT_POSTERIOR if self._allow_edits else posterior

    def _apply_edits(self, state: _State) -> Iterator[_State]:
        """Yield the states after a deletion, insertion or substitution that changes no digit or negation."""
        index, phrase_index, posterior, exact_count, edit_count, factor = state
        expected = self._tokens[phrase_index]
        edited = (posterior * _EDIT_POSTERIOR, exact_count, edit_count + 1, factor * _EDIT_POSTERIOR)
        if expected in _UNSTRESSED_WORDS:
            yield _State(index, phrase_index + 1, *edited)
        if index == len(self._passage.tokens) or _CRITICAL_TOKEN.fullmatch(actual := self._passage.tokens[index]):
            return
        confidence = self._passage.get_confidence(index)
        is_repetition = index and actual == self._passage.tokens[index - 1]
        if phrase_index and (actual in _UNSTRESSED_WORDS or is_repetition or confidence < _MAX_GUESS_CONFIDENCE):
            yield _State(index + 1, phrase_index, *edited)
        if (
            actual != expected
            and not _CRITICAL_TOKEN.fullmatch(expected)
            and _is_confusable(actual, expected, confidence)
        ):
            yield _State(index + 1, phrase_index + 1, *edited)
        if actual != expected and confidence < _MAX_GUESS_CONFIDENCE:
            for actual_count, expected_count in ((1, 2), (2, 1)):
                actual_tokens = self._passage.tokens[index : index + actual_count]
                expected_tokens = self._tokens[phrase_index : phrase_index + expected_count]
                if len(actual_tokens) + len(expected_tokens) == 3 and _is_resegmented(actual_tokens, expected_tokens):
                    yield _State(index + actual_count, phrase_index + expected_count, *edited)


def _is_resegmented(actual: Sequence[str], expected: Sequence[str]) -> bool:
    if any(map(_CRITICAL_TOKEN.fullmatch, (*actual, *expected))) or not set(actual).isdisjoint(expected):
        return False
    return SequenceMatcher(None, "".join(actual), "".join(expected)).ratio() >= _MIN_RESEGMENTED_SIMILARITY


def _is_confusable(actual: str, expected: str, confidence: float) -> bool:
    if confidence < _MAX_GUESS_CONFIDENCE or _UNSTRESSED_WORDS.issuperset((actual, expected)):
        return True
    minimum = _MIN_UNCERTAIN_SIMILARITY if confidence < _MAX_UNCERTAIN_CONFIDENCE else _MIN_CERTAIN_SIMILARITY
    return jellyfish.jaro_winkler_similarity(actual, expected) >= minimum
