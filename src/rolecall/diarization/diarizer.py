"""The interface between diarization and the rest of the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from rolecall.audio.timeline import Interval
from rolecall.diarization.analysis import ChannelAnalysis


@dataclass(frozen=True, slots=True)
class SpeakerCount:
    """Inclusive bounds on the number of speakers over all channels. Background talk does not count."""

    minimum: int = 1
    maximum: int | None = None


@dataclass(frozen=True, slots=True)
class SpeakerTrack:
    """When one speaker is active on one channel. The intervals of different tracks may overlap."""

    speaker: int | None
    """An index that is unique to the speaker within the recording, or None for background talk."""
    channel: int
    intervals: Sequence[Interval]


class Diarizer(Protocol):
    def diarize(self, channels: Sequence[ChannelAnalysis], count: SpeakerCount) -> list[SpeakerTrack]:
        """Find the speakers. There are fewer than `count.minimum` only if there is too little speech to divide."""
