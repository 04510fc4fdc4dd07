"""Masks in a transcript's words, and the intervals of the recording that they silence."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from rolecall.errors import UsageError
from rolecall.redaction.config import Kind
from rolecall.redaction.numerals import split_number_parts
from rolecall.redaction.wordlists import COMMON_WORDS
from rolecall.transcript import Transcript, Word
from rolecall.utils.intervals import merge_intervals, subtract_intervals

MASK = "[redacted]"
"""The mask of a value without a kind: a listed term, or words that the user selected."""
MASK_PATTERN = re.compile("|".join(map(re.escape, [MASK, *(f"[{kind.name}]" for kind in Kind)])))

_MARGIN_SECONDS = 0.3  # silenced on each side of a mask, since word times are inexact
_MIN_GAP_SECONDS = 0.5
_CONTEXT_WORDS = 3  # words this near a mask lose their alternatives, which may contain part of the value


def is_masked(word: Word) -> bool:
    return MASK_PATTERN.match(word.text) is not None


def masked_spans(transcript: Transcript) -> list[tuple[float, float]]:
    """Return the sorted (start, end) seconds to silence, on every channel, in the audio of a redacted `transcript`.

    They cover `masked_intervals`, the masks and the long gaps between words, since speech that the recogniser dropped
    was never checked.
    """
    words = transcript.words
    masks = [_pad_interval(word) for word in words if is_masked(word)]
    spans = [*transcript.masked_intervals, *masks, *list_gaps(words, transcript.duration)]
    return merge_intervals((round(start, 3), round(end, 3)) for start, end in spans)


def list_gaps(words: Sequence[Word], duration: float) -> list[tuple[float, float]]:
    """Return the long intervals of `duration` seconds that none of `words` is near."""
    speech = [(word.start - _MARGIN_SECONDS / 2, word.end + _MARGIN_SECONDS / 2) for word in words]
    return [
        (start, end) for start, end in subtract_intervals([(0.0, duration)], speech) if end - start >= _MIN_GAP_SECONDS
    ]


def record_masks(transcript: Transcript) -> Transcript:
    """Mark `transcript` as redacted and store its `masked_spans`, so that no later edit of its words shrinks them."""
    return replace(transcript, is_redacted=True, masked_intervals=tuple(masked_spans(transcript)))


def mask_words(transcript: Transcript, start: int, stop: int, kind: Kind | None = None) -> Transcript:
    """Replace `transcript.words[start:stop]` with one mask in each turn."""
    if not 0 <= start < stop <= len(transcript.words):
        raise UsageError(f"`start` and `stop` ({start}, {stop}) select none of the {len(transcript.words)} words")
    return apply_masks(transcript, dict.fromkeys(range(start, stop), kind))


def unmask_word(transcript: Transcript, index: int, words: Sequence[Word]) -> Transcript:
    """Replace the mask at `transcript.words[index]` with `words`, and remove its interval from `masked_intervals`."""
    if not 0 <= index < len(transcript.words) or not is_masked(mask := transcript.words[index]):
        raise UsageError(f"the word at `index` {index} is not a mask")
    turns = []
    for turn in transcript.turns:
        is_in_turn = 0 <= index < len(turn.words)
        turns.append(
            replace(turn, words=(*turn.words[:index], *words, *turn.words[index + 1 :])) if is_in_turn else turn
        )
        index -= len(turn.words)
    start, end = _pad_interval(mask)
    intervals = subtract_intervals(transcript.masked_intervals, [(round(start, 3), round(end, 3))])
    return record_masks(replace(transcript, turns=tuple(turns), masked_intervals=tuple(intervals)))


def apply_masks(transcript: Transcript, kinds: Mapping[int, Kind | None]) -> Transcript:
    """Replace each run of words with one kind in a turn by its mask. `kinds` is keyed by index into `words`.

    Word alternatives and role evidence that could reveal a masked value are removed.
    """
    context = {index + offset for index in kinds for offset in range(-_CONTEXT_WORDS, _CONTEXT_WORDS + 1)}
    words = transcript.words
    masked_parts = {part for index in kinds for part in _split_text(words[index].text)}

    def build_words(indices: range) -> Iterator[Word]:
        for (is_private, kind), group in groupby(indices, key=lambda index: (index in kinds, kinds.get(index))):
            if is_private:
                yield _build_mask([words[index] for index in group], kind)
                continue
            for index in group:
                alternatives = () if index in context else words[index].alternatives
                safe = tuple(text for text in alternatives if _is_safe(text, masked_parts) and not _may_be_name(text))
                yield replace(words[index], alternatives=safe)

    turns, first_index = [], 0
    for turn in transcript.turns:
        turns.append(replace(turn, words=tuple(build_words(range(first_index, first_index + len(turn.words))))))
        first_index += len(turn.words)
    speakers = tuple(
        replace(speaker, evidence=tuple(phrase for phrase in speaker.evidence if _is_safe(phrase, masked_parts)))
        for speaker in transcript.speakers
    )
    return record_masks(replace(transcript, turns=tuple(turns), speakers=speakers))


def _build_mask(words: Sequence[Word], kind: Kind | None) -> Word:
    punctuation = words[-1].text.removeprefix(words[-1].text.rstrip(".,?!;:"))
    text = f"[{kind.name}]" if kind else MASK
    return Word(text + punctuation, min(word.start for word in words), max(word.end for word in words))


def _pad_interval(word: Word) -> tuple[float, float]:
    return max(word.start - _MARGIN_SECONDS, 0.0), word.end + _MARGIN_SECONDS


def _split_text(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+|@", text.lower())


def _is_safe(phrase: str, masked_parts: set[str]) -> bool:
    """A number cannot be classified without its context, so any number counts as sensitive."""
    return not any(part in masked_parts or part == "@" or split_number_parts(part) for part in _split_text(phrase))


def _may_be_name(text: str) -> bool:
    return text[:1].isupper() and not COMMON_WORDS.issuperset(text.lower().strip(".,?!").split())
