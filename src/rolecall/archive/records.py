"""The records that the archive takes and returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from rolecall.errors import UsageError
from rolecall.transcript import Transcript, normalize_role
from rolecall.utils.dates import parse_name_date

_DEFAULT_SPEAKER_NAME = re.compile(r"(?i)speaker(?:[ _]?\d+)?")


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_APPLICABLE = "not applicable"


@dataclass(frozen=True, slots=True)
class Verdict:
    """One rule's result in one recording."""

    rule: str
    outcome: Outcome
    time: float | None = None
    """The second at which the phrase starts, or else at which it was due. None without a time to point to."""
    speaker: str | None = None
    """The speaker who is held to the rule."""
    text: str = ""
    """What was said at `time`, or why the rule does not apply."""


@dataclass(frozen=True, slots=True)
class SpeakerMetrics:
    """One speaker's counts in one recording."""

    name: str
    role: str | None
    talk_time: float
    """Seconds."""
    word_count: int
    interruption_count: int
    question_count: int
    backchannel_count: int

    @property
    def label(self) -> str:
        """The speaker's name, or the role of an unnamed speaker."""
        return self.name if is_named(self.name, self.role) else self.role or self.name


@dataclass(frozen=True, slots=True)
class IndexInput:
    """A transcript to store under `key`."""

    key: str
    transcript: Transcript
    version: str = ""
    """The caller's revision, which `ArchiveIndex.get_versions` returns."""
    recorded_at: datetime | None = None
    """Used if the transcript has no `recorded_at` and no date in its name. The default is the present."""
    tags: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class IndexedRecording:
    key: str
    name: str
    recorded_at: datetime
    """The naive local time."""
    duration: float
    """Seconds; 0 for a transcript without times."""
    longest_silence: float
    """The most seconds between two words in which nobody speaks."""
    uncertainty: float
    """The expected number of word errors: the sum of 1 - confidence."""
    speakers: tuple[SpeakerMetrics, ...]
    verdicts: tuple[Verdict, ...]


@dataclass(frozen=True, slots=True)
class RecordingPage:
    recordings: list[IndexedRecording]
    total: int
    """The number of recordings on all pages."""


@dataclass(frozen=True, slots=True)
class Hit:
    """One occurrence of a query."""

    key: str
    """For a directory, the transcript's path within it."""
    recording: str
    recorded_at: datetime
    start: float | None
    end: float | None
    """`start` and `end` are seconds, or None in a transcript without times."""
    speaker: str
    role: str | None
    text: str
    """The transcript's words, between the context in `before` and `after`."""
    before: str
    after: str
    score: float
    """The estimated posterior probability that the query was said here."""
    is_exact: bool
    """False if `text` differs from the query, which is a competing hypothesis or sounds like it."""


@dataclass(frozen=True, slots=True)
class SearchResult:
    hits: list[Hit]
    has_more: bool
    """Whether `limit` cut the hits short."""


@dataclass(frozen=True, slots=True)
class Filters:
    """Conditions that must all hold. Names and roles are compared without case."""

    role: str | None = None
    speaker: str | None = None
    since: date | None = None
    until: date | None = None
    """`since` and `until` are inclusive."""
    name: str | None = None
    """Text that the recording's name contains, whatever the punctuation."""
    tags: Sequence[str] = ()
    rule: str | None = None
    outcome: Outcome | str | None = None
    """A verdict on `rule`, or on any rule if that is None. `rule` alone selects the recordings that failed it."""

    def __post_init__(self) -> None:
        if self.since and self.until and self.since.toordinal() > self.until.toordinal():
            raise UsageError(f"`since` ({self.since}) is after `until` ({self.until}); swap them")
        if self.outcome and self.outcome not in Outcome:
            raise UsageError(f"unknown `outcome` {self.outcome!r}; choose from {', '.join(Outcome)}")


NO_FILTERS = Filters()


def is_named(speaker: str, role: str | None) -> bool:
    """Whether the label `speaker` identifies a person outside its recording, unlike "Speaker 1" or the role itself."""
    return not _DEFAULT_SPEAKER_NAME.fullmatch(speaker) and normalize_role(speaker) != normalize_role(role)


def parse_date(text: str, parameter: str) -> date:
    """Parse a typed date. A month or a year means its first day, or its last if `parameter` is "until"."""
    normalized = text.strip().replace("/", "-")
    if period := re.fullmatch(r"([12]\d{3})(?:-(0?[1-9]|1[0-2]))?", normalized):
        year, month = int(period[1]), int(period[2] or (12 if parameter == "until" else 1))
        if parameter != "until":
            return date(year, month, 1)
        return date.fromordinal(date(year + month // 12, month % 12 + 1, 1).toordinal() - 1)
    if parsed := parse_name_date(normalized):
        return parsed.date()
    raise UsageError(f"`{parameter}`: {text!r} is not an unambiguous date; write it as YYYY-MM-DD")
