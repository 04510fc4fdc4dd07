"""Fillers, backchannels and repeats in English."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rolecall.presentation.number_words import NUMBER_WORD
from rolecall.transcript import Word

_PUNCTUATION = ".,?!;:\u2026"
_SENTENCE_END = (".", "?", "!")
_FILLER = re.compile(r"[Uu](?:h+m*|m+)|[Ee]rm*|[Aa]h+|[Hh]m+|[Mm]m+")
_TWO_WORD_RESPONSE = re.compile(r"(?:mm+|um|uh) (?:hm+|huh|hum)|uh oh|ah ha")
_BACKCHANNEL = re.compile(
    r"(?:(?:m+|u[hm])[ -]?(?:hm+|huh|hum)|mm+|hm+|yeah|yep|yup|yes|ok(?:ay)?|(?:all |al)?right|sure|i see|got it"
    r"|oh|ah|wow|really|exactly|uh|um) "
)
_MAX_BACKCHANNEL_WORDS = 3
_MAX_REPEAT_WORDS = 4
_VALUE = re.compile(rf"{NUMBER_WORD}|oh?$|double$|triple$|[b-hj-z]$|.*[\d\[]")
"""Number words, letters, numerals and masks, whose repetition carries information."""
_NON_FINAL = re.compile(
    r"i|we|he|she|they|the|an?|and|but|or|if|because|my|your|our|their|to|of|with|\w+'(?:m|re|ve|ll|d)|(?:it|that|there)'s"
)
"""Words that do not end a clause, so that a repetition cannot be the start of the next, as in "I told you you can"."""
_REDUPLICATED = re.compile(r"very|really|no|yes|yeah|bye|ha|so|many|much|long|far|never|please|knock|there|now|blah")


def is_filler(text: str) -> bool:
    """Whether the word `text` is a filled pause, such as "Um,". "ER" and "uh-huh" are not."""
    return _FILLER.fullmatch(text.strip(_PUNCTUATION + "-")) is not None


def is_non_lexical(text: str) -> bool:
    """Whether the word `text` is a filler, or a response such as "mm-hmm"."""
    return is_filler(text) or _TWO_WORD_RESPONSE.fullmatch(_get_key(text).replace("-", " ")) is not None


def is_backchannel(words: Sequence[str]) -> bool:
    """Whether a turn of `words` only acknowledges the other speaker, as "Mm-hmm." and "Oh, okay." do."""
    text = "".join(f"{_get_key(word)} " for word in words)
    is_hesitation = set(text.split()) <= {"uh", "um"}  # or empty
    return len(words) <= _MAX_BACKCHANNEL_WORDS and not is_hesitation and not _BACKCHANNEL.sub("", text)


def remove_disfluencies(words: Sequence[Word]) -> tuple[Word, ...]:
    """Drop fillers, cut-off words and the first copy of each repeat. "Mm-hmm" stays, because it may be an answer."""
    if len(words) == 1 and _get_key(words[0].text).startswith("mm"):
        return tuple(words)
    while len(fluent := _remove_repeats(_remove_fillers(words))) < len(words):
        words = fluent
    return tuple(words)


def _get_key(text: str) -> str:
    return text.strip(_PUNCTUATION).lower()


def _capitalize_word(word: Word) -> Word:
    return replace(word, text=word.text[0].upper() + word.text[1:]) if word.text.islower() else word


def _remove_fillers(words: Sequence[Word]) -> list[Word]:
    keys = ["", *(_get_key(word.text) for word in words), ""]
    kept: list[Word] = []
    needs_capital = False
    for word, previous_key, key, next_key in zip(words, keys, keys[1:], keys[2:], strict=False):
        is_response = any(map(_TWO_WORD_RESPONSE.fullmatch, (f"{previous_key} {key}", f"{key} {next_key}")))
        is_millimeters = key == "mm" and _VALUE.match(previous_key)
        is_fragment = len(key) > 1 and key.endswith("-") and next_key.startswith(key[:-1]) and not _VALUE.match(key)
        if not is_fragment and (is_response or is_millimeters or not is_filler(word.text)):
            kept.append(_capitalize_word(word) if needs_capital else word)
            needs_capital = False
        elif not kept or kept[-1].text.endswith(_SENTENCE_END):
            needs_capital |= word.text[0].isupper()
        elif word.text.endswith(_SENTENCE_END):
            kept[-1] = replace(kept[-1], text=kept[-1].text.rstrip(",;:") + word.text[-1])
        elif _NON_FINAL.fullmatch(last_key := _get_key(kept[-1].text)) or last_key in ("is", "was", "are", "for"):
            kept[-1] = replace(kept[-1], text=kept[-1].text.removesuffix(","))
    return kept


def _remove_repeats(words: Sequence[Word]) -> list[Word]:
    kept: list[Word] = []
    for word in words:
        kept.append(word)
        for length in range(1, min(_MAX_REPEAT_WORDS, len(kept) // 2) + 1):
            first, second = kept[-2 * length : -length], kept[-length:]
            if _is_repeat(first, second, kept[-2 * length - 1].text if len(kept) > 2 * length else "."):
                head = _capitalize_word(second[0]) if first[0].text[:1].isupper() else second[0]
                kept[-2 * length :] = [head, *second[1:]]
                break
    return kept


def _is_repeat(first: Sequence[Word], second: Sequence[Word], previous_text: str) -> bool:
    keys = [_get_key(word.text) for word in first]
    if keys != [_get_key(word.text) for word in second] or any(word.text.endswith(_SENTENCE_END) for word in first):
        return False
    is_letter = _VALUE.match(_get_key(previous_text)) and len(keys[0]) == 1  # "I S A A C"
    is_name = second[0].text[:1].isupper() and not re.match(r"I\b", second[0].text)  # "Walla Walla"
    if is_letter or is_name or any(map(_VALUE.match, keys)) or all(map(_REDUPLICATED.fullmatch, keys)):
        return False
    starts_clause = previous_text.endswith(tuple(_PUNCTUATION)) or _get_key(previous_text) in ("and", "but", "so", "if")
    is_unpunctuated_phrase = len(keys) > 1 and not first[-1].text.endswith(",")
    return starts_clause or is_unpunctuated_phrase or _NON_FINAL.fullmatch(keys[-1]) is not None
