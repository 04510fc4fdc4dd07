"""Redaction of each new turn in the light of the conversation before it."""

from collections.abc import Sequence
from dataclasses import replace

from rolecall.redaction import RedactionConfig, is_masked, redact_words
from rolecall.transcript import Transcript, Turn

_RECENT_TURNS = 60
_CUE_TURNS = 2
_MAX_JOINED_WORDS = 80


class LiveRedactor:
    def __init__(self, config: RedactionConfig) -> None:
        self._config = config
        self._turns: list[Turn] = []
        self._retained_indices: set[int] = set()
        """The turns with masks and their cues, so that a repetition is masked however late it comes."""

    def redact_turn(self, turn: Turn, language: str | None, known_names: Sequence[str]) -> Turn:
        """Mask `turn`'s private values, and the words that later speech could make private.

        A speaker's consecutive turns are joined, as they would be offline, since a value may span them.
        """
        previous = self._turns[-1] if self._turns else None
        if previous and previous.speaker == turn.speaker and len(previous.words) < _MAX_JOINED_WORDS:
            self._turns[-1] = replace(previous, end=turn.end, words=previous.words + turn.words)
        else:
            self._turns.append(turn)
        count = len(self._turns)
        indices = sorted(self._retained_indices.union(range(max(count - _RECENT_TURNS, 0), count)))
        transcript = Transcript("", turn.end, tuple(self._turns[index] for index in indices), (), language)
        joined = redact_words(transcript, self._config, known_names, is_ongoing=True).turns[-1]
        if any(map(is_masked, joined.words)):
            self._retained_indices.update(range(max(count - 1 - _CUE_TURNS, 0), count))
        words = [word for word in joined.words if (word.end if is_masked(word) else word.start) >= turn.start]
        return replace(turn, words=tuple(replace(word, start=max(word.start, turn.start)) for word in words))
