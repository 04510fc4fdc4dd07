"""Filtering a transcript into training text: confident words, without people's names, addresses or digit strings.

A proper noun is excluded unless its context shows that it names an organisation or a product.
"""

import math
import re
from collections.abc import Container, Iterator, Sequence
from itertools import groupby, pairwise, takewhile

from rolecall.language.background import load_background_model
from rolecall.language.corpus_lm import GAP
from rolecall.language.words import normalize_word
from rolecall.library.contributions import MAX_VOICE_WORDS
from rolecall.redaction import Kind, RedactionConfig, is_masked
from rolecall.redaction.detection import find_private_words
from rolecall.redaction.numerals import split_number_parts
from rolecall.redaction.wordlists import ORGANIZATION_SUFFIXES, WEEKDAYS
from rolecall.transcript import Transcript, Word

MIN_CONFIDENCE = 0.9
_COMMON_WORD_LOG_PROBABILITY = math.log(2e-4)
"""A word with a higher unigram score in the background model is not treated as a name."""
_TITLES = frozenset({"mister", "missus", "miss", "ms", "mx", "doctor", "professor"})
_NAME_CUES = _TITLES | {"hello", "hi", "hey", "dear", "thanks", "bye", "goodbye", "morning", "afternoon"}
_NAME_CUE_BIGRAMS = frozenset(
    {("thank", "you"), ("my", "name"), ("name", "is"), ("speaking", "with"), ("speaking", "to")}
)
_MAX_ORGANIZATION_WORDS = 4
_PRODUCT_DETERMINERS = frozenset({"a", "an", "our", "your"})
_TERM_PATTERN = re.compile(r"\W*([^\W\d_](?:[^\W\d_]|[-'\u2019](?=\w\w)){2,})(?:['\u2019][sS])?\W*")


def is_english(language: str | None) -> bool:
    """The Gaussians, the background model and the rules for names and numbers are English. None counts as English."""
    return language in (None, "en")


class TrainingTextFilter:
    """Decides which words of one transcript may be stored."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._vocabulary = load_background_model().vocabulary
        self._has_case = transcript.text not in (transcript.text.lower(), transcript.text.upper())
        self._public_names = {word for turn in transcript.turns for word in self._find_public_names(turn.words)}
        self._person_names = {name for turn in transcript.turns for name in self._find_person_names(turn.words)}
        self._proper_nouns = {
            name for turn in transcript.turns for name in _find_proper_nouns(turn.words) if self._has_case
        }
        words, kinds = transcript.words, find_private_words(transcript, RedactionConfig(), use_model=False)
        self._person_names |= {_get_stem(words[index]) for index, kind in kinds.items() if kind == Kind.NAME}
        self._sensitive_words = {words[index] for index, kind in kinds.items() if kind != Kind.NAME}

    def build_text(self, speakers: Container[str]) -> str:
        """Return the normalised words of `speakers`, a turn to a line, with GAP for excluded words."""
        lines, word_count = [], 0
        for turn in self.transcript.turns:
            if turn.speaker in speakers and word_count < MAX_VOICE_WORDS:
                line = [
                    word for word, run in groupby(self._filter_words(turn.words)) for word in _collapse_gaps(word, run)
                ]
                if set(line) - {GAP}:
                    lines.append(" ".join(line[: MAX_VOICE_WORDS - word_count]))
                    word_count += len(line)
        return "\n".join(lines)

    def find_terms(self, speakers: Container[str], hypothesis_words: Container[str]) -> tuple[str, ...]:
        """Return the rare words of `speakers`, as printed, that are not among the normalised `hypothesis_words`.

        A person's name counts only where the speaker gives it as their own.
        """
        terms = {}
        for turn in self.transcript.turns:
            for index, word in enumerate(turn.words if turn.speaker in speakers else ()):
                term = _TERM_PATTERN.fullmatch(word.text)
                if not term or not self._is_reliable(word):
                    continue
                normalized = normalize_word(term[1])
                if all(part in self._vocabulary or part in hypothesis_words for part in normalized):
                    continue
                if _get_stem(word) not in self._person_names or "my name" in " ".join(
                    _get_previous_stems(turn.words, index, 5)
                ):
                    terms[normalized] = term[1] if self._has_case else term[1].lower()
        return tuple(terms.values())

    def _is_reliable(self, word: Word) -> bool:
        return word.confidence >= MIN_CONFIDENCE and word not in self._sensitive_words and not is_masked(word)

    def _filter_words(self, words: Sequence[Word]) -> Iterator[str]:
        normalized = []
        for word in words:
            is_allowed = self._is_reliable(word) and not self._is_name(word)
            normalized += [(part, is_allowed) for part in normalize_word(word.text) or (GAP,) * is_masked(word)]
        for is_numeric, group in groupby(normalized, key=lambda entry: bool(split_number_parts(entry[0]))):
            run = list(group)
            for part, is_allowed in run:
                yield part if is_allowed and not (is_numeric and len(run) > 1) else GAP

    def _is_name(self, word: Word) -> bool:
        """Where a transcript has no case, any rare word could be one."""
        stem = _get_stem(word)
        if stem in self._person_names:
            return True
        if word in self._public_names or stem in WEEKDAYS:
            return False
        return (word.text != word.text.lower() or not self._has_case) and (
            stem in self._proper_nouns or stem not in self._vocabulary
        )

    def _find_public_names(self, words: Sequence[Word]) -> Iterator[Word]:
        """Yield the words of organisations ("Harper Valley Bank"), and of products ("your FlexSaver account")."""
        for index, word in enumerate(words):
            if _get_stem(word) in ORGANIZATION_SUFFIXES:
                modifiers = reversed(words[max(index + 1 - _MAX_ORGANIZATION_WORDS, 0) : index])
                yield from (word, *takewhile(self._is_name_modifier, modifiers))
            elif index and words[index - 1].text.lower() in _PRODUCT_DETERMINERS and self._can_be_product(word):
                yield word

    def _can_be_product(self, word: Word) -> bool:
        """A possessive, or a capitalised word of the background vocabulary, is more likely a person."""
        stem = _get_stem(word)
        return normalize_word(word.text) == (stem,) and stem not in self._vocabulary

    def _is_name_modifier(self, word: Word) -> bool:
        """Whether `word` can continue into a longer name: it has no punctuation, and is capitalised or rare."""
        return word.text.isalpha() and (word.text[0].isupper() if self._has_case else not _is_common(_get_stem(word)))

    def _find_person_names(self, words: Sequence[Word]) -> Iterator[str]:
        """The names after a title, a greeting or an introduction."""
        is_in_name = False
        for index, word in enumerate(words):
            before = _get_previous_stems(words, index, 2)
            is_cued = is_in_name or before in _NAME_CUE_BIGRAMS or not _NAME_CUES.isdisjoint(before[-1:])
            is_introduced = is_in_name or not _TITLES.isdisjoint(before[-1:]) or "name" in before
            is_organization = word in self._public_names and not is_introduced  # "Hello, Acme Bank"
            if not is_cued or is_organization or (self._has_case and _ends_sentence(words[index - 1])):
                is_in_name = False
            elif word.text.islower() or word.text.isupper():
                is_in_name = not _is_common(_get_stem(word)) and (not self._has_case or before[-1] in _TITLES)
            else:
                is_in_name = _is_capitalized(word)
            if is_in_name and _get_stem(word) not in _TITLES:
                yield _get_stem(word)


def _find_proper_nouns(words: Sequence[Word]) -> Iterator[str]:
    """Yield the words that are capitalised in mid-sentence."""
    for before, word in pairwise(words):
        if _is_capitalized(word) and not _ends_sentence(before) and _get_stem(word) not in _TITLES:
            yield _get_stem(word)


def _is_capitalized(word: Word) -> bool:
    return word.text.lstrip("\"'(\u201c")[:1].isupper() and not word.text.isupper() and _get_stem(word) != "i"


def _is_common(word: str) -> bool:
    model = load_background_model()
    return word in model.vocabulary and bool(
        model.automaton.score[model.vocabulary.index[word]] > _COMMON_WORD_LOG_PROBABILITY
    )


def _ends_sentence(word: Word) -> bool:
    return word.text.endswith((".", "?", "!")) and _get_stem(word) not in _TITLES


def _get_stem(word: Word) -> str:
    """Return the first normalised word, without a clitic such as 's."""
    return "".join(normalize_word(word.text)[:1]).partition("'")[0]


def _get_previous_stems(words: Sequence[Word], index: int, count: int) -> tuple[str, ...]:
    return tuple(map(_get_stem, words[max(index - count, 0) : index]))


def _collapse_gaps(word: str, run: Iterator[str]) -> Iterator[str]:
    """Consecutive gaps become one, so that the length of an excluded value is not stored."""
    return iter([GAP]) if word == GAP else run
