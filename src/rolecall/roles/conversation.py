"""The input representation of the role models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolecall.language.words import normalize
from rolecall.roles.phrases import Documents
from rolecall.transcript import Segment
from rolecall.utils.arrays import Floats, Ints

QUESTION = "?"
_MIN_DECAY_WORDS = 600
_INITIAL_WEIGHT = 3.0


@dataclass(frozen=True, eq=False)
class TokenizedConversation:
    """Turns in order. It has no role labels, so they cannot leak into inference."""

    tokens: list[list[str]]
    """Each turn's normalised words, and its question marks."""
    words: list[list[str]]
    lengths: Ints
    """(turns,): word counts."""
    speaker: Ints
    """(turns,): speaker indices, in order of first appearance."""
    start: Floats
    """(turns,): seconds, or NaN."""
    end: Floats

    @classmethod
    def from_segments(cls, segments: Sequence[Segment]) -> TokenizedConversation:
        tokens = [_tokenize(segment.text) for segment in segments]
        words = [[token for token in turn if token != QUESTION] for turn in tokens]
        speaker_indices = {name: index for index, name in enumerate(get_speaker_names(segments))}
        return cls(
            tokens,
            words,
            np.array([len(turn) for turn in words], np.int64),
            np.array([speaker_indices[segment.speaker] for segment in segments], np.int64),
            np.array([segment.start for segment in segments], np.float64),
            np.array([segment.end for segment in segments], np.float64),
        )

    def __len__(self) -> int:
        return len(self.words)

    @property
    def positions(self) -> Floats:
        """(turns,): the number of words before each turn's midpoint."""
        midpoints: Floats = np.cumsum(self.lengths) - self.lengths / 2
        return midpoints

    def group_documents(self, document_index: Ints) -> Documents:
        """Group turns by `document_index`, (turns,). Early turns, where people introduce themselves, weigh more."""
        decay_words = max(self.lengths.sum() / 3, _MIN_DECAY_WORDS)
        return Documents(
            self.tokens,
            document_index,
            _INITIAL_WEIGHT * np.exp(-self.positions / decay_words),
            int(document_index.max()) + 1,
        )


def get_speaker_names(segments: Sequence[Segment]) -> list[str]:
    """Return the speaker names, indexed as in `TokenizedConversation.speaker`."""
    return list(dict.fromkeys(segment.speaker for segment in segments))


def _tokenize(text: str) -> list[str]:
    *questions, rest = text.split(QUESTION)
    return [token for question in questions for token in (*normalize(question), QUESTION)] + normalize(rest)
