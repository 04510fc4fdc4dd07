"""Language identification from text, because the recogniser outputs no language tag."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

_ENGLISH_WORDS = frozenset(
    "the and you that it this with what have your for are not but they can yeah yes thank thanks please hello how "  # noqa: SIM905
    "would there about from she his it's i'm that's don't one two three four five seven eight nine were been who "
    "which when where why them their then than these those could should know going good right some because sure sorry "
    "our him out here now very much many does did i'd i'll i've you're we're can't didn't let's yesterday today "
    "tomorrow morning people think said need goodbye zero twenty hundred something anything everything".split()
)
"""Common English words."""
_SHARED_WORDS = frozenset("have for are not but been here sure zero it sorry yes yeah hello".split())  # noqa: SIM905
"""Those that other languages use too, such as Danish "have" and Romanian "are". Alone they are no evidence."""
_MIN_ENGLISH_FRACTION = 0.1
_MIN_DISTINCT_WORDS = 3
"""Required of a text with letters outside ASCII, where an English word may be a quotation."""
_MIN_LETTERS = 12


def identify_language(words: Sequence[str], languages: Collection[str]) -> str | None:
    """Return the most probable code in `languages` for written-form `words`, or None if the text is too short."""
    stripped = [word.strip(".,?!").lower() for word in words if any(map(str.isalpha, word))]
    if _is_plainly_english(stripped):
        return "en"  # fast path: loading the classifier takes 0.5 s
    if sum(map(len, stripped)) < _MIN_LETTERS:
        return None
    return str(_load_classifier(frozenset(languages)).classify(" ".join(words[:: max(1, len(words) // 2000)]))[0])


def _is_plainly_english(words: Sequence[str]) -> bool:
    english = [word for word in words if word in _ENGLISH_WORDS]
    if len(english) == len(words):
        return bool(words)
    min_distinct_count = 1 if all(map(str.isascii, words)) else _MIN_DISTINCT_WORDS
    has_evidence = len(set(english) - _SHARED_WORDS) >= min_distinct_count
    return has_evidence and len(english) >= _MIN_ENGLISH_FRACTION * len(words)


@cache
def _load_classifier(languages: frozenset[str]) -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    classifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    classifier.set_languages(sorted(languages))
    return classifier
