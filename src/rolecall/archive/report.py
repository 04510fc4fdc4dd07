"""A report's data: totals by role, by speaker and over time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import TYPE_CHECKING, NamedTuple

from rolecall.archive.records import NO_FILTERS, Filters, IndexedRecording, Outcome, SpeakerMetrics, is_named
from rolecall.archive.rules import Rule
from rolecall.transcript import normalize_role

if TYPE_CHECKING:
    from rolecall.archive.index import ArchiveIndex

type LinkFactory = Callable[[str, float | None], str | None]
"""Takes a recording's key and a time in seconds, or None for its start, and returns a URL."""

_MAX_DAILY_SPAN_DAYS = 45
_MAX_WEEKLY_SPAN_DAYS = 270


class Group(NamedTuple):
    """A named speaker in one role or, if `speaker` is None, everybody in that role."""

    speaker: str | None
    role: str | None

    @property
    def label(self) -> str:
        return f"{self.speaker} ({self.role})" if self.speaker and self.role else self.speaker or self.role or "no role"


@dataclass(slots=True)
class Totals:
    """The sums over one group's recordings. A ratio is None if its denominator is 0."""

    recording_count: int = 0
    talk_time: float = 0.0
    total_talk_time: float = 0.0
    """The talk time of all speakers in those recordings."""
    timed_word_count: int = 0
    interruption_count: int = 0
    question_count: int = 0
    backchannel_count: int = 0
    longest_silence: float = 0.0
    outcome_counts: Counter[tuple[str, Outcome]] = field(default_factory=Counter)
    word_count: int = 0
    total_word_count: int = 0

    def add_recording(self, recording: IndexedRecording, speakers: Sequence[SpeakerMetrics]) -> None:
        """Add the part that `speakers` have in `recording`."""
        self.recording_count += 1
        self.longest_silence = max(self.longest_silence, recording.longest_silence)
        for speaker in recording.speakers:
            self.total_talk_time += speaker.talk_time
            self.total_word_count += speaker.word_count
        for speaker in speakers:
            self.talk_time += speaker.talk_time
            self.word_count += speaker.word_count
            self.timed_word_count += speaker.word_count if speaker.talk_time else 0
            self.interruption_count += speaker.interruption_count
            self.question_count += speaker.question_count
            self.backchannel_count += speaker.backchannel_count
            for verdict in recording.verdicts:
                if verdict.speaker == speaker.name:
                    self.outcome_counts[verdict.rule, verdict.outcome] += 1

    @property
    def talk_share(self) -> float | None:
        """The fraction of the talk time, or of the words if no transcript has times."""
        return (
            _divide(self.talk_time, self.total_talk_time)
            if self.total_talk_time
            else _divide(self.word_count, self.total_word_count)
        )

    @property
    def words_per_minute(self) -> float | None:
        return _divide(60 * self.timed_word_count, self.talk_time)

    def get_checked_count(self, rule: str) -> int:
        return self.outcome_counts[rule, Outcome.PASSED] + self.outcome_counts[rule, Outcome.FAILED]

    def get_pass_rate(self, rule: str) -> float | None:
        return _divide(self.outcome_counts[rule, Outcome.PASSED], self.get_checked_count(rule))


class Metric(NamedTuple):
    """One column of every summary table, and one chart."""

    title: str
    compute: Callable[[Totals], float | None]
    decimals: int = 1
    is_fraction: bool = False

    def format_value(self, value: float | None) -> str:
        return "" if value is None else f"{value:,.{self.decimals}{'%' if self.is_fraction else 'f'}}"


TALK_METRICS = (
    Metric("Recordings", lambda totals: totals.recording_count, 0),
    Metric("Talk share", lambda totals: totals.talk_share, 0, is_fraction=True),
    Metric("Words per minute", lambda totals: totals.words_per_minute, 0),
    Metric("Interruptions per recording", lambda totals: totals.interruption_count / totals.recording_count, 2),
    Metric("Questions per recording", lambda totals: totals.question_count / totals.recording_count),
    Metric("Backchannels per recording", lambda totals: totals.backchannel_count / totals.recording_count, 2),
    Metric("Longest silence (s)", lambda totals: totals.longest_silence if totals.total_talk_time else None),
)


@dataclass(frozen=True, slots=True)
class Report:
    title: str
    filters: Filters
    rules: Sequence[Rule]
    recordings: list[IndexedRecording]
    """Newest first."""
    overall: Totals
    groups: dict[Group, Totals]
    """The roles and then the named speakers, each by descending number of recordings."""
    period_unit: str
    """"day", "week" or "month"."""
    periods: dict[Group, dict[date, Totals]]
    """Each group's totals by the first day of the period, in order."""
    get_link: LinkFactory

    @property
    def rule_metrics(self) -> list[Metric]:
        return [_create_rule_metric(rule.name) for rule in self.rules]


def build_report(
    index: ArchiveIndex,
    filters: Filters = NO_FILTERS,
    get_link: LinkFactory = lambda key, seconds: None,
    title: str = "Recordings",
) -> Report:
    """Summarise the recordings in `index` that match `filters`, with the verdicts of `index.rules`."""
    rules, recordings = index.rules, list(index.iter_recordings(filters))
    span_days = (recordings[0].recorded_at - recordings[-1].recorded_at).days if recordings else 0
    unit = "day" if span_days <= _MAX_DAILY_SPAN_DAYS else "week" if span_days <= _MAX_WEEKLY_SPAN_DAYS else "month"
    overall = Totals()
    groups: defaultdict[Group, Totals] = defaultdict(Totals)
    periods: defaultdict[Group, defaultdict[date, Totals]] = defaultdict(lambda: defaultdict(Totals))
    role_spellings: dict[str, str | None] = {}
    for recording in reversed(recordings):
        overall.add_recording(recording, recording.speakers)
        members: defaultdict[Group, list[SpeakerMetrics]] = defaultdict(list)
        for speaker in recording.speakers:
            role = role_spellings.setdefault(normalize_role(speaker.role), speaker.role)
            members[Group(None, role)].append(speaker)
            if is_named(speaker.name, role):
                members[Group(speaker.name, role)].append(speaker)
        period = _get_period_start(recording.recorded_at.date(), unit)
        for group, speakers in members.items():
            groups[group].add_recording(recording, speakers)
            periods[group][period].add_recording(recording, speakers)
    order = sorted(groups, key=lambda group: (bool(group.speaker), -groups[group].recording_count, group.label))
    sorted_groups = {group: groups[group] for group in order}
    sorted_periods = {group: dict(periods[group]) for group in order}
    return Report(title, filters, rules, recordings, overall, sorted_groups, unit, sorted_periods, get_link)


def _create_rule_metric(rule: str) -> Metric:
    return Metric(rule, lambda totals: totals.get_pass_rate(rule), 0, is_fraction=True)


def _get_period_start(day: date, unit: str) -> date:
    return day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[unit])


def _divide(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
