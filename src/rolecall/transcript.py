"""The immutable transcript records. Times are seconds from the start of the recording."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

MIN_PAUSE_SECONDS = 1.0
"""A shorter silence between a speaker's words counts as part of their speech."""
BACKGROUND = "Background"
"""The speaker label of background speech, which `keep_background` retains."""


@dataclass(frozen=True, slots=True)
class Word:
    """One word as printed, with its punctuation."""

    text: str
    start: float
    end: float
    confidence: float = 1.0
    """The word's posterior probability in the lattice."""
    alternatives: tuple[str, ...] = ()
    """The lattice's competing words for this interval, most probable first."""


@dataclass(frozen=True, slots=True)
class Turn:
    """One speaker's consecutive words. `words` is empty only for a user-supplied segment without speech."""

    speaker: str
    start: float
    end: float
    words: tuple[Word, ...]
    role: str | None = None
    channel: int = 0
    """The 0-based channel index."""

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    @property
    def intervals(self) -> list[tuple[float, float]]:
        """The turn's start to its end, without the pauses of MIN_PAUSE_SECONDS or more between its words."""
        gaps = ((before.end, after.start) for before, after in pairwise(self.words))
        edges = [self.start, *(time for gap in gaps if gap[1] - gap[0] >= MIN_PAUSE_SECONDS for time in gap), self.end]
        return list(zip(edges[::2], edges[1::2], strict=True))


@dataclass(frozen=True, slots=True)
class Speaker:
    """One speaker in a recording."""

    name: str
    """Unique within the transcript: "Speaker 1", or the name that the user gave."""
    role: str | None = None
    """The role with the longest total duration; None if no role pack matches."""
    confidence: float | None = None
    """The probability that `role` is correct."""
    evidence: tuple[str, ...] = ()
    """The phrases that contributed most to `role`."""
    match_score: float | None = None
    """The probability that this is the most similar enrolled speaker. None without an enrolled speaker to compare."""
    intervals: tuple[tuple[float, float], ...] = ()
    """The diarizer's (start, end) intervals, overlap included. Empty if only the turns are known."""


@dataclass(frozen=True, slots=True)
class Segment:
    """One entry of a transcript file of any format: what every reader returns."""

    session: str
    speaker: str
    text: str
    start: float | None = None
    end: float | None = None
    role: str | None = None


@dataclass(frozen=True, slots=True)
class Transcript:
    """Who said what, in which role, in one recording."""

    name: str
    """The recording's file name without its extension."""
    duration: float
    turns: tuple[Turn, ...]
    """Sorted by start time, or in the order of user-supplied segments."""
    speakers: tuple[Speaker, ...]
    language: str | None = None
    pack: str | None = None
    """The role pack that labelled it."""
    notes: tuple[str, ...] = ()
    """Warnings about the recording, such as a truncated file."""
    recorded_at: str | None = None
    """When the recording started, in ISO 8601."""
    is_redacted: bool = False
    """Whether redaction was applied, even if it found nothing to mask."""
    masked_intervals: tuple[tuple[float, float], ...] = ()
    """The (start, end) intervals of the recording to silence. Editing words keeps them; only an unmask removes one."""

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for turn in self.turns for word in turn.words)

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    def segments(self) -> list[Segment]:
        return [Segment(self.name, turn.speaker, turn.text, turn.start, turn.end, turn.role) for turn in self.turns]

    def list_speaker_intervals(self) -> list[Segment]:
        """Return who spoke when, without words: each speaker's `intervals`, or else those of their turns."""
        diarized = {speaker.name: speaker.intervals for speaker in self.speakers}
        intervals: dict[str, list[tuple[float, float]]] = {}
        for turn in self.turns:
            speaker_intervals = intervals.setdefault(turn.speaker, list(diarized.get(turn.speaker, ())))
            if not diarized.get(turn.speaker):
                speaker_intervals += turn.intervals
        return [
            Segment(self.name, name, "", *interval)
            for name, speaker_intervals in intervals.items()
            for interval in speaker_intervals
        ]


@lru_cache(maxsize=1024)
def normalize_role(role: str | None) -> str:
    """Return a comparison key, equal for "Project Manager", "project-manager" and "PROJECT_MANAGER."."""
    return " ".join(re.split(r"[\s_.:-]+", unicodedata.normalize("NFKC", role or "").casefold())).strip()
