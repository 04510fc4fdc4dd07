"""Plain text: one timed, labelled line per turn. `dialogue` parses it."""

from rolecall.formats.fields import collapse_whitespace
from rolecall.formats.labels import format_timestamp, format_turn_labels
from rolecall.transcript import Transcript


def render(transcript: Transcript) -> str:
    hours = transcript.duration >= 3600
    lines = []
    for turn, label in zip(transcript.turns, format_turn_labels(transcript), strict=True):
        if turn.words:
            start, end = (format_timestamp(time, 1, hours) for time in (turn.start, turn.end))
            lines.append(f"[{start} - {end}] {label}: {collapse_whitespace(turn.text)}\n")
    return "".join(lines)
