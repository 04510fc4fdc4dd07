"""Ranking unreviewed recordings and passages by how much their correction would teach.

A word's expected error is 1 - its posterior. Corrections adapt named voices only, and a voice gains the most from its
first corrected recordings, so the errors of those speakers weigh more.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rolecall.archive import ArchiveIndex, Filters, IndexedRecording
from rolecall.errors import LibraryError
from rolecall.library import Library
from rolecall.library.names import normalize_name
from rolecall.server.catalog import UNREVIEWED_TAG
from rolecall.transcript import Transcript, Turn, Word

_CANDIDATE_COUNT = 500
"""Only this many recordings, with the most expected errors, are ranked."""
_NEW_VOICE_BONUS = 2.0
"""The errors of a voice with n corrected recordings have the weight 1 + bonus / (1 + n), and others' 1."""
_PASSAGE_WORDS = 12
_PASSAGE_COUNT = 3
_MIN_PASSAGE_ERRORS = 0.25
_MAX_UNCERTAIN_CONFIDENCE = 0.9


@dataclass(frozen=True, slots=True)
class QueueEntry:
    recording: IndexedRecording
    corrected_counts: Mapping[str, int]
    """The number of corrected recordings of each speaker who is a voice of the library."""

    def get_weight(self, speaker: str) -> float:
        count = self.corrected_counts.get(speaker)
        return 1.0 if count is None else 1 + _NEW_VOICE_BONUS / (1 + count)

    @property
    def priority(self) -> float:
        speakers = self.recording.speakers
        weighted_count = sum(self.get_weight(speaker.name) * speaker.word_count for speaker in speakers)
        return self.recording.uncertainty * weighted_count / max(sum(speaker.word_count for speaker in speakers), 1)


def rank_recordings(index: ArchiveIndex, library: Library, filters: Filters) -> tuple[list[QueueEntry], int]:
    """Return the queue, and the number of unreviewed recordings that match `filters`."""
    page = index.list_recordings(replace(filters, tags=(UNREVIEWED_TAG,)), sort="uncertainty", limit=_CANDIDATE_COUNT)
    counts = {}
    with suppress(LibraryError):
        counts = {normalize_name(voice.name): voice.corrected for voice in library.voices() if voice.named}
    entries = [
        QueueEntry(
            recording,
            {
                speaker.name: counts[key]
                for speaker in recording.speakers
                if (key := normalize_name(speaker.name)) in counts
            },
        )
        for recording in page.recordings
    ]
    return sorted(entries, key=lambda entry: -entry.priority), page.total


def describe_entry(entry: QueueEntry, transcript: Transcript) -> dict[str, Any]:
    """Return why `entry` is in the queue, and its worst passages, at most one from each turn."""
    windows = [(turn, *_find_worst_window(turn)) for turn in transcript.turns if turn.words]
    windows.sort(key=lambda window: -window[2] * entry.get_weight(window[0].speaker))
    return {
        "expected_errors": entry.recording.uncertainty,
        "corrected_counts": entry.corrected_counts,
        "uncertain_roles": [
            speaker.name
            for speaker in transcript.speakers
            if speaker.role and (speaker.confidence or 1) < _MAX_UNCERTAIN_CONFIDENCE
        ],
        "passages": [
            {
                "speaker": turn.speaker,
                "start": words[0].start,
                "words": [
                    {"text": word.text, "is_uncertain": word.confidence < _MAX_UNCERTAIN_CONFIDENCE} for word in words
                ],
            }
            for turn, words, errors in windows[:_PASSAGE_COUNT]
            if errors >= _MIN_PASSAGE_ERRORS
        ],
    }


def _find_worst_window(turn: Turn) -> tuple[Sequence[Word], float]:
    """Return the run of `_PASSAGE_WORDS` words with the most expected errors, and their sum."""
    length = min(_PASSAGE_WORDS, len(turn.words))
    sums = np.convolve([1 - word.confidence for word in turn.words], np.ones(length), "valid")
    start = int(sums.argmax())
    return turn.words[start : start + length], float(sums[start])
