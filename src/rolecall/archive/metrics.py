"""What a report needs from each transcript: its date and its talk metrics."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise

from rolecall.archive.records import SpeakerMetrics
from rolecall.presentation.disfluency import is_backchannel
from rolecall.scoring.speaker_statistics import compute_speaker_statistics
from rolecall.transcript import BACKGROUND, Transcript
from rolecall.utils.dates import parse_name_date
from rolecall.utils.intervals import merge_intervals

_QUESTION_END = re.compile("[?\u061f\uff1f]\\W*$")


def get_recorded_at(transcript: Transcript, fallback: datetime | None) -> datetime:
    """Return the naive local time from `recorded_at`, the name, `fallback` or the clock, in that order."""
    recorded_at = None
    with suppress(ValueError):
        recorded_at = datetime.fromisoformat(transcript.recorded_at or "")
    if recorded_at and recorded_at.utcoffset() == timedelta(0):  # metadata is in UTC wherever it was recorded
        with suppress(OverflowError, OSError, ValueError):
            recorded_at = recorded_at.astimezone()
    recorded_at = recorded_at or parse_name_date(transcript.name) or fallback or datetime.now()
    return recorded_at.replace(tzinfo=None, microsecond=0)


def measure_longest_silence(transcript: Transcript) -> float:
    """Return the most seconds between two words of the participants. 0 for a transcript without times."""
    turns = (turn for turn in transcript.turns if turn.speaker != BACKGROUND and transcript.duration)
    speech = merge_intervals((word.start, word.end) for turn in turns for word in turn.words)
    return round(max((after[0] - before[1] for before, after in pairwise(speech)), default=0.0), 2)


def measure_speakers(transcript: Transcript) -> tuple[SpeakerMetrics, ...]:
    """Return each participant's metrics. A "yes" that answers a question is not a backchannel."""
    question_counts: Counter[str] = Counter()
    backchannel_counts: Counter[str] = Counter()
    roles = {speaker.name: speaker.role for speaker in transcript.speakers}
    asker = None
    for turn in sorted(transcript.turns, key=lambda turn: turn.start):
        texts = [word.text for word in turn.words]
        if not texts or turn.speaker == BACKGROUND:
            continue
        roles[turn.speaker] = roles.get(turn.speaker) or turn.role
        question_counts[turn.speaker] += sum(bool(_QUESTION_END.search(text)) for text in texts)
        backchannel_counts[turn.speaker] += asker in (None, turn.speaker) and is_backchannel(texts)
        asker = turn.speaker if _QUESTION_END.search(texts[-1]) else None
    return tuple(
        SpeakerMetrics(
            name,
            roles[name],
            statistics.talk_time if transcript.duration else 0.0,
            statistics.words,
            statistics.interruptions,
            question_counts[name],
            backchannel_counts[name],
        )
        for name, statistics in compute_speaker_statistics(transcript).items()
        if statistics.words and name != BACKGROUND
    )
