"""Formatting of speaker labels and timestamps."""

import re
from collections import defaultdict

from rolecall.formats.fields import collapse_whitespace
from rolecall.transcript import Transcript

_DEFAULT_SPEAKER_NAME = re.compile(r"Speaker \d+")


def format_turn_labels(transcript: Transcript) -> list[str]:
    """Label each turn: "agent"; "Maria (agent)" for a named speaker or a shared role; "Speaker 1" with no role."""
    speakers_by_role = defaultdict(set)
    for turn in transcript.turns:
        speakers_by_role[turn.role].add(turn.speaker)
    labels = []
    for turn in transcript.turns:
        if turn.role is None:
            label = turn.speaker
        elif len(speakers_by_role[turn.role]) == 1 and (
            turn.speaker == turn.role or _DEFAULT_SPEAKER_NAME.fullmatch(turn.speaker)
        ):
            label = turn.role
        else:
            label = f"{turn.speaker} ({turn.role})"
        labels.append(collapse_whitespace(label.replace(":", " ")))
    return labels


def format_timestamp(time: float, decimals: int, hours: bool = True) -> str:
    """Format `time` in seconds as hh:mm:ss.fff, or as mm:ss.fff if `hours` is false."""
    total_seconds, fraction = divmod(round(max(time, 0.0) * 10**decimals), 10**decimals)
    minutes, second = divmod(total_seconds, 60)
    leading = f"{minutes // 60:02d}:{minutes % 60:02d}" if hours else f"{minutes:02d}"
    return f"{leading}:{second:02d}.{fraction:0{decimals}d}"
