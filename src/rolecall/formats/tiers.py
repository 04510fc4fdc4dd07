"""Shared by TextGrid and ELAN: each speaker's turns and words, as intervals that never overlap."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rolecall.formats.labels import format_turn_labels
from rolecall.transcript import Transcript, Turn, Word

WORD_TIER_SUFFIX = " - words"

TierInterval = tuple[int, int, str]
"""Start and end in milliseconds, and text."""


@dataclass(frozen=True, slots=True)
class SpeakerTiers:
    label: str
    """Unique within the transcript."""
    turns: list[TierInterval]
    words: list[TierInterval]


def build_tiers(transcript: Transcript) -> list[SpeakerTiers]:
    turns_by_speaker = defaultdict(list)
    labels: dict[str, str] = {}
    for turn, label in zip(transcript.turns, format_turn_labels(transcript), strict=True):
        turns_by_speaker[turn.speaker].append(turn)
        labels[turn.speaker] = label if labels.get(turn.speaker, label) == label else turn.speaker
    tiers: list[SpeakerTiers] = []
    for speaker, turns in turns_by_speaker.items():
        label = labels[speaker]
        while any(label == tier.label for tier in tiers):
            label += f" {len(tiers) + 1}"
        words = (word for turn in turns for word in turn.words)
        tiers.append(SpeakerTiers(label, _merge_overlapping(turns), _merge_overlapping(words)))
    return tiers


def _merge_overlapping(spans: Iterable[Turn | Word]) -> list[TierInterval]:
    """Return `spans` as sorted intervals of positive length, merging those that overlap."""
    intervals: list[TierInterval] = []
    for span in sorted(spans, key=lambda span: span.start):
        start = max(round(1000 * span.start), 0)
        end, text = max(round(1000 * span.end), start + 1), span.text
        if intervals and start < intervals[-1][1]:
            start, earlier_end, earlier_text = intervals.pop()
            end, text = max(end, earlier_end), f"{earlier_text} {text}"
        intervals.append((start, end, text))
    return intervals
