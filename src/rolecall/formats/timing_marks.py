"""Pauses and overlaps in the text, in the notation of conversation analysis: (1.2), and ⌈first⌉ ⌊second⌋."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from rolecall.transcript import Transcript, Turn, Word
from rolecall.utils.intervals import merge_intervals

_MIN_PAUSE_SECONDS = 0.5
_MIN_OVERLAP_SECONDS = 0.2
"""Word times are multiples of 80 ms, so less may be rounding."""
_FIRST_SPEAKER_BRACKETS, _SECOND_SPEAKER_BRACKETS = "⌈⌉", "⌊⌋"

_Position = tuple[int, int]
"""A turn's index, and a word's index in that turn."""


def add_timing_marks(transcript: Transcript) -> Transcript:
    """Return `transcript` with brackets around overlapped words, and a word such as "(1.2)" for each pause."""
    pauses, brackets = dict(_find_pauses(transcript.turns)), dict(_find_overlaps(transcript.turns))
    turns = []
    for turn_index, turn in enumerate(transcript.turns):
        words = []
        positions = [(turn_index, word_index) for word_index in range(len(turn.words))]
        for pair, run in groupby(positions, key=brackets.get):
            overlap = list(run)
            for position in overlap:
                word = turn.words[position[1]]
                if position in pauses:
                    words.append(Word(f"({pauses[position]:.1f})", word.start, word.start))
                opening = pair[0] if pair and position == overlap[0] else ""
                closing = pair[1] if pair and position == overlap[-1] else ""
                words.append(replace(word, text=opening + word.text + closing))
        turns.append(replace(turn, words=tuple(words)))
    return replace(transcript, turns=tuple(turns))


def _find_pauses(turns: Sequence[Turn]) -> Iterator[tuple[_Position, float]]:
    """Yield each word that ends a silence of all speakers, with that silence's duration."""
    timeline = sorted(
        (word.start, word.end, (turn_index, word_index))
        for turn_index, turn in enumerate(turns)
        for word_index, word in enumerate(turn.words)
    )
    speech_end = timeline[0][0] if timeline else 0.0
    for start, end, position in timeline:
        if round(start - speech_end, 3) >= _MIN_PAUSE_SECONDS:
            yield position, start - speech_end
        speech_end = max(speech_end, end)


def _find_overlaps(turns: Sequence[Turn]) -> Iterator[tuple[_Position, str]]:
    """Yield each word that is said during another speaker's words, with its pair of brackets."""
    active: list[int] = []
    for second in sorted(range(len(turns)), key=lambda index: turns[index].start):
        active = [first for first in active if turns[first].end > turns[second].start]
        for first in (index for index in active if turns[index].speaker != turns[second].speaker):
            for start, end in _intersect_speech(turns[first], turns[second]):
                for turn_index, pair in ((first, _FIRST_SPEAKER_BRACKETS), (second, _SECOND_SPEAKER_BRACKETS)):
                    for word_index, word in enumerate(turns[turn_index].words):
                        if word.start < end and start < word.end:
                            yield (turn_index, word_index), pair
        active.append(second)


def _intersect_speech(first: Turn, second: Turn) -> Iterator[tuple[float, float]]:
    """Yield the intervals in which both turns have words, ignoring gaps that are too short to hold an overlap."""
    margin = _MIN_OVERLAP_SECONDS / 4
    first_speech, second_speech = (
        merge_intervals((word.start - margin, word.end + margin) for word in turn.words) for turn in (first, second)
    )
    for first_start, first_end in first_speech:
        for second_start, second_end in second_speech:
            start, end = max(first_start, second_start) + margin, min(first_end, second_end) - margin
            if round(end - start, 3) >= _MIN_OVERLAP_SECONDS:
                yield start, end
