"""Per-speaker conversation metrics: talk time, speaking rate and turn-taking."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from rolecall.transcript import Transcript, Turn
from rolecall.utils.intervals import merge_intervals

_MIN_INTERRUPTION_OVERLAP_SECONDS = 0.3
"""A shorter overlap with the end of another turn is an ordinary speaker change."""


@dataclass(frozen=True, slots=True)
class SpeakerStatistics:
    """One speaker's metrics. Times are seconds. The field names are stored as JSON keys and CSV columns."""

    talk_time: float
    words: int
    words_per_minute: float
    longest_turn: float
    interruptions: int
    """Turns that start during another speaker's turn and end after it, which excludes backchannels."""
    silence: float
    """The total silence before this speaker's turns, excluding the start of the recording."""


def compute_speaker_statistics(transcript: Transcript) -> dict[str, SpeakerStatistics]:
    """Return the metrics of `transcript` by speaker name. Turns without words are ignored."""
    turns = sorted((turn for turn in transcript.turns if turn.words), key=lambda turn: turn.start)
    interruptions, silence = _measure_turn_taking(turns)
    by_speaker: dict[str, list[Turn]] = {speaker.name: [] for speaker in transcript.speakers}
    for turn in turns:
        by_speaker.setdefault(turn.speaker, []).append(turn)
    return {name: _summarize_turns(by_speaker[name], interruptions[name], silence[name]) for name in by_speaker}


def _measure_turn_taking(turns: list[Turn]) -> tuple[Counter[str], defaultdict[str, float]]:
    """Return each speaker's interruption count and seconds of preceding silence. `turns` is sorted by start."""
    interruptions: Counter[str] = Counter()
    silence: defaultdict[str, float] = defaultdict(float)
    if not turns:
        return interruptions, silence
    active = turns[0]
    for turn in turns[1:]:
        silence[turn.speaker] += max(turn.start - active.end, 0.0)
        if turn.end > active.end:
            overlaps = active.start < turn.start <= active.end - _MIN_INTERRUPTION_OVERLAP_SECONDS
            interruptions[turn.speaker] += overlaps and turn.speaker != active.speaker
            active = turn
    return interruptions, silence


def _summarize_turns(turns: list[Turn], interruptions: int, silence: float) -> SpeakerStatistics:
    intervals = merge_intervals(interval for turn in turns for interval in turn.intervals)
    talk_time = sum((end - start for start, end in intervals), 0.0)
    word_count = sum(len(turn.words) for turn in turns)
    return SpeakerStatistics(
        talk_time=round(talk_time, 3),
        words=word_count,
        words_per_minute=round(60 * word_count / talk_time, 1) if talk_time else 0.0,
        longest_turn=round(max((turn.end - turn.start for turn in turns), default=0.0), 3),
        interruptions=interruptions,
        silence=round(silence, 3),
    )
