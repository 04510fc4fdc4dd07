"""Shared by the readers: parse errors, time parsing, field name matching and segment normalization."""

import html
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from statistics import median

from rolecall.errors import FormatError
from rolecall.transcript import Segment

_SYNONYMS = {
    "session": "session conversation call dialog dialogue meeting recording interview encounter visit consultation "
    "file audio audiofile conv chat episode",
    "speaker": "speaker spk spkr participant talker person who party name from author sender voice character tier",
    "role": "role speakerrole participantrole speakertype participanttype",
    "text": "text transcript transcription utterance utterancetext words content speech sentence message said "
    "whatwassaid quote statement caption annotation dialogue dialog line",
    "start": "start begin beginning onset starts tmin timestamp time in from",
    "end": "end stop finish offset ends tmax out to until",
    "duration": "duration dur length",
}
_QUALIFIERS = {
    "session": "id|name|number|no|nr",
    "speaker": "id|name|label",
    "role": "name|label",
    "text": "",
    **dict.fromkeys(
        ("start", "end", "duration"), "(?:time|timestamp|timecode)?(?:in)?(?:m?s|secs?|(?:milli)?seconds)?"
    ),
}
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)(?: ?([ap])m)?")
_TIME_WITH_UNITS = re.compile(r"(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)? ?)?(?:([\d.,]+) ?s(?:ec(?:ond)?s?)?)?")
_THOUSANDS_SEPARATOR = re.compile(r"[ '](?=\d{3}\b)|,(?=\d{3}\b.*\.)|\.(?=\d{3}\b.*,)")
_ENTITY = re.compile(r"&#?\w{2,32};")
_MAX_NAME_LENGTH = 200
_MISSING_VALUES = {"", "-", "na", "n/a", "<na>", "nan", "null", "none", "#n/a", "\N{EN DASH}", "\N{EM DASH}"}
MAX_TIME_SECONDS = 1e13
"""Exceeds any recording's duration, and any Unix timestamp in milliseconds."""


class ParseError(Exception):
    """Invalid content at a 1-based `line`, or in the whole file if `line` is 0. `message` includes the remedy."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line
        self.message = message


@contextmanager
def convert_parse_errors(path: Path | str) -> Iterator[None]:
    """Re-raise a `ParseError` as a `FormatError` that names `path` and the line."""
    try:
        yield
    except ParseError as error:
        location = f"{path}, line {error.line}" if error.line else path
        raise FormatError(f"{location}: {error.message}") from None


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def unescape_entities(text: str) -> str:
    """Decode the HTML entities that end in a semicolon, so "R&D" and "cut&copy" are unchanged."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


@lru_cache(maxsize=64)
def find_fields(names: tuple[str, ...]) -> dict[str, list[int]]:
    """Map each segment field to the indices of the `names` (columns or keys) that may denote it, best first."""
    keys = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name[:_MAX_NAME_LENGTH].lower()) for name in names]
    field_indices: dict[str, list[int]] = {}
    for field, synonyms in _SYNONYMS.items():
        for synonym in synonyms.split():
            pattern = re.compile(f"{synonym}(?:{_QUALIFIERS[field]})?")
            for index, key in enumerate(keys):
                if pattern.fullmatch(key):
                    field_indices.setdefault(field, []).append(index)
    return field_indices


def parse_time(value: object, line: int) -> float | None:
    """Return seconds for a `value` such as 62.5, "62,5", "1:02.5", "0:01:02,500" or "1m 2.5s"; None if empty."""
    if value is None:
        return None
    if type(value) is float and 0 <= value < MAX_TIME_SECONDS:
        return value
    text = collapse_whitespace(unicodedata.normalize("NFKC", str(value))).lower().strip("[]()'")
    if text in _MISSING_VALUES:
        return None
    try:
        time = _parse_time_text(text)
    except ValueError, OverflowError:
        time = math.nan
    if not 0 <= time < MAX_TIME_SECONDS:
        raise ParseError(line, f"{str(value)[:40]!r} is not a time; write seconds (62.5) or h:mm:ss (0:01:02.5)")
    return time


def _parse_time_text(text: str) -> float:
    if clock := _CLOCK.fullmatch(text):
        hours = int(clock[1] or 0)
        if clock[4]:  # A spreadsheet shows 0:01:02 as 12:01:02 AM.
            hours = hours % 12 + 12 * (clock[4] == "p")
        return round(3600 * hours + 60 * int(clock[2]) + _parse_decimal(clock[3]), 6)
    if units := _TIME_WITH_UNITS.fullmatch(text):
        return 3600 * int(units[1] or 0) + 60 * int(units[2] or 0) + _parse_decimal(units[3] or "0")
    return _parse_decimal(text)


def _parse_decimal(text: str) -> float:
    return float(_THOUSANDS_SEPARATOR.sub("", text).replace(",", "."))


def parse_interval(start: object, end: object, line: int, duration: object = None) -> tuple[float | None, float | None]:
    """Return (start, end) in seconds. `duration` applies if `end` is empty; `line` is for errors."""
    start_seconds, end_seconds = parse_time(start, line), parse_time(end, line)
    if start_seconds is not None and end_seconds is None and (length := parse_time(duration, line)) is not None:
        end_seconds = round(start_seconds + length, 6)
    if start_seconds is not None and end_seconds is not None and end_seconds < start_seconds:
        raise ParseError(
            line, f"the end ({end_seconds:g} s) is before the start ({start_seconds:g} s); correct one of them"
        )
    return start_seconds, end_seconds


def normalize_segments(segments: list[Segment]) -> list[Segment]:
    """Unify label spellings ("DOCTOR" becomes an earlier "Doctor"), and default each end to the next start."""
    speakers: dict[str, str] = {}
    roles: dict[str, str] = {}
    normalized = []
    for segment, next_segment in zip(segments, [*segments[1:], None], strict=False):
        end = segment.end
        next_start = next_segment.start if next_segment and next_segment.session == segment.session else None
        if end is None and segment.start is not None and next_start is not None:
            end = max(segment.start, next_start)
        speaker = speakers.setdefault(_normalize_name(segment.speaker), segment.speaker)
        role = segment.role and roles.setdefault(_normalize_name(segment.role), segment.role)
        normalized.append(Segment(segment.session, speaker, segment.text, segment.start, end, role))
    return normalized


def split_at_pauses[Word: Segment](channels: Iterable[Iterable[Word]], min_pause_seconds: float) -> list[list[Word]]:
    """Split each channel's timed words at pauses and speaker changes. Return the groups sorted by start time."""
    groups: list[list[Word]] = []
    for words in channels:
        previous = None
        for word in words:
            pause = (word.start or 0.0) - (previous.end or 0.0) if previous else 0.0
            if previous is None or word.speaker != previous.speaker or pause >= min_pause_seconds:
                groups.append([])
            groups[-1].append(previous := word)
    return sorted(groups, key=lambda group: group[0].start or 0.0)


def group_words(channels: Iterable[Iterable[Segment]], min_pause_seconds: float) -> list[Segment]:
    """Join the groups of `split_at_pauses` into one segment each."""
    return [
        replace(group[0], text=" ".join(word.text for word in group), end=group[-1].end)
        for group in split_at_pauses(channels, min_pause_seconds)
    ]


def are_times_milliseconds(segments: list[Segment]) -> bool:
    """Detect an undeclared unit, as in Whisper's TSV: integer times with a median of over 30 per word."""
    word_durations = []
    for segment in segments:
        if segment.start is not None and segment.end is not None and segment.text:
            if segment.start % 1 or segment.end % 1:
                return False
            word_durations.append((segment.end - segment.start) / len(segment.text.split()))
    return bool(word_durations) and median(word_durations) > 30


def convert_to_seconds(segments: list[Segment]) -> list[Segment]:
    """Convert the times of `segments` from milliseconds."""
    return [
        replace(segment, start=segment.start and segment.start / 1000, end=segment.end and segment.end / 1000)
        for segment in segments
    ]


@lru_cache(maxsize=256)
def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")
