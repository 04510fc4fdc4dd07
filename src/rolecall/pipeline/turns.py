"""Building turns from utterances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rolecall.asr.utterance import Utterance
from rolecall.audio.recording import RecordingOutline
from rolecall.lattice import Lattice, best_words, concatenate, get_best_path_words
from rolecall.transcript import Segment, Turn, Word


@dataclass(slots=True)
class TurnSpan:
    """A turn before its words and role are final."""

    speaker: str
    channel: int
    start: float
    end: float
    utterance_indices: list[int]

    def build_lattice(self, utterances: Sequence[Utterance]) -> Lattice:
        return concatenate([utterances[index].lattice for index in self.utterance_indices])


def build_first_pass_segments(spans: Sequence[TurnSpan], lattices: Sequence[Lattice]) -> list[Segment]:
    """Return each span with the words of its lattice's best path."""
    texts = (" ".join(get_best_path_words(lattice)) for lattice in lattices)
    return [Segment("", span.speaker, text, span.start, span.end) for span, text in zip(spans, texts, strict=True)]


def build_turns(
    spans: Sequence[TurnSpan],
    lattices: Sequence[Lattice],
    roles: Sequence[str | None],
    recording: RecordingOutline,
    *,
    is_given: bool,
) -> tuple[Turn, ...]:
    """Return each span with its final words. With `is_given`, spans keep their times and order, even if empty."""
    turns = []
    for span, lattice, role in zip(spans, lattices, roles, strict=True):
        words = remove_overlaps([_trim_word(word, span.channel, recording) for word in best_words(lattice)])
        if is_given:
            turns.append(Turn(span.speaker, span.start, span.end, words, role, span.channel))
        elif words:
            turns.append(Turn(span.speaker, words[0].start, words[-1].end, words, role, span.channel))
    return tuple(turns if is_given else sorted(turns, key=lambda turn: turn.start))


def _trim_word(word: Word, channel: int, recording: RecordingOutline) -> Word:
    start, end = recording.trim_silence(channel, word.start, word.end)
    return Word(word.text, round(start, 3), round(end, 3), round(word.confidence, 3), word.alternatives)


def remove_overlaps(words: list[Word]) -> tuple[Word, ...]:
    """Separate adjacent words, which can overlap because each is timed by its own best alignment."""
    for index in range(1, len(words)):
        first, second = words[index - 1], words[index]
        if second.start < first.end:
            boundary = second.start if second.start > first.start else first.end
            words[index - 1] = replace(first, end=boundary)
            words[index] = replace(second, start=boundary, end=max(second.end, round(boundary + 0.01, 3)))
    return tuple(words)
