"""Shared by SRT and WebVTT: splitting turns into cues."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rolecall.formats.fields import collapse_whitespace
from rolecall.formats.labels import format_turn_labels
from rolecall.transcript import Transcript, Word

_MAX_LINE_LENGTH = 42
_MAX_CUE_SECONDS = 7.0
_MIN_CUE_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Cue:
    start: float
    end: float
    label: str
    text: str


def build_cues(transcript: Transcript, label_shown: bool) -> list[Cue]:
    """Return cues sorted by time, each of at most two lines and seven seconds. A short cue is extended up to the next.

    With `label_shown`, the speaker label counts toward the line length.
    """
    cues = []
    for turn, label in zip(transcript.turns, format_turn_labels(transcript), strict=True):
        for words in _split_words(turn.words, f"{label}: " if label_shown else ""):
            cues.append(
                Cue(words[0].start, words[-1].end, label, collapse_whitespace(" ".join(word.text for word in words)))
            )
    cues.sort(key=lambda cue: cue.start)
    next_starts = [*(cue.start for cue in cues[1:]), transcript.duration]
    return [
        replace(cue, end=max(cue.end, cue.start + 0.01, min(cue.start + _MIN_CUE_SECONDS, next_start)))
        for cue, next_start in zip(cues, next_starts, strict=False)
    ]


def wrap_lines(text: str) -> list[str]:
    return textwrap.wrap(text, _MAX_LINE_LENGTH, break_long_words=False, break_on_hyphens=False)


def _split_words(words: tuple[Word, ...], prefix: str) -> Iterator[list[Word]]:
    cue_words: list[Word] = []
    for word in words:
        if cue_words and _should_split(cue_words, word, prefix):
            yield cue_words
            cue_words = []
        cue_words.append(word)
    if cue_words:
        yield cue_words


def _should_split(cue_words: list[Word], word: Word, prefix: str) -> bool:
    if word.start - cue_words[-1].end > _MAX_PAUSE_SECONDS or word.end - cue_words[0].start > _MAX_CUE_SECONDS:
        return True
    text = " ".join(earlier.text for earlier in cue_words)
    if len(text) > _MAX_LINE_LENGTH / 2 and text.endswith((".", "?", "!")):
        return True
    extended = f"{prefix}{text} {word.text}"
    return len(extended) > _MAX_LINE_LENGTH and len(wrap_lines(extended)) > 2
