"""The record of who speaks when, with each speaker's windows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rolecall.audio import Recording
from rolecall.audio.timeline import Interval
from rolecall.diarization import EmbeddingModel, SpeakerEmbedding, embed_speaker
from rolecall.pipeline.turns import TurnSpan
from rolecall.pipeline.windows import SpeakerWindow
from rolecall.transcript import BACKGROUND
from rolecall.utils.intervals import merge_intervals, subtract_intervals

MAX_FILLED_GAP_SECONDS = 1.0
"""A speaker's reported intervals run through their pauses up to this length, unless another speaks in them."""


@dataclass(frozen=True, slots=True)
class Diarization:
    """The speakers of a recording before any word is known. Detected speakers have provisional labels."""

    windows: Sequence[SpeakerWindow]
    """Each speaker's are consecutive and in time order."""
    intervals: Mapping[tuple[str, int], Sequence[Interval]]
    """By speaker and channel."""
    given_spans: Sequence[TurnSpan] | None = None
    """The user's segments, whose `utterance_indices` index `windows`."""
    notes: tuple[str, ...] = ()

    @property
    def speakers(self) -> list[str]:
        return list(dict.fromkeys(speaker for speaker, _ in self.intervals))

    @property
    def has_given_labels(self) -> bool:
        return self.given_spans is not None

    def embed_speakers(self, recording: Recording, model: EmbeddingModel) -> dict[str, SpeakerEmbedding]:
        """Embed each speaker from their speech that nobody overlaps on their channel."""
        solo_intervals = {
            key: subtract_intervals(intervals, self._list_other_intervals(*key))
            for key, intervals in self.intervals.items()
        }
        by_speaker = defaultdict(list)
        for window in self.windows:
            output = window.lower_output
            by_speaker[window.speaker].append((output, solo_intervals[window.speaker, output.channel]))
        by_speaker.pop(BACKGROUND, None)
        return {speaker: embed_speaker(speech, recording, model) for speaker, speech in by_speaker.items()}

    def list_reported_intervals(self, speaker: str) -> tuple[Interval, ...]:
        """Return a speaker's intervals on all channels, with their short pauses filled."""
        merged = merge_intervals(
            interval for (label, _), intervals in self.intervals.items() if label == speaker for interval in intervals
        )
        if self.has_given_labels:
            return tuple(merged)
        gaps = [(end, start) for (_, end), (start, _) in pairwise(merged) if start - end <= MAX_FILLED_GAP_SECONDS]
        silent_gaps = set(subtract_intervals(gaps, self._list_other_intervals(speaker, None)))
        filled = merged[:1]
        for start, end in merged[1:]:
            if start == filled[-1][1] or (filled[-1][1], start) in silent_gaps:
                filled[-1] = filled[-1][0], end
            else:
                filled.append((start, end))
        return tuple(filled)

    def _list_other_intervals(self, speaker: str, channel: int | None) -> list[Interval]:
        return [
            interval
            for (other, other_channel), intervals in self.intervals.items()
            if other not in (speaker, BACKGROUND) and channel in (None, other_channel)
            for interval in intervals
        ]
