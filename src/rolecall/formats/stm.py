"""STM: one timed turn per line. Roles go in comments, since MeetEval would count a `<label>` as a word."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from rolecall.formats import nist
from rolecall.formats.fields import collapse_whitespace
from rolecall.scoring.markup import IgnoredRegion, MarkedSegment
from rolecall.transcript import Segment, Transcript

_ROLE_COMMENT = re.compile(r"^;; role (\S+) (\S+) (.+)", re.MULTILINE)
_LABEL = re.compile(r"<\S*>")
_IGNORE_MARKER = "ignore_time_segment_in_scoring"


def render(transcript: Transcript) -> str:
    name = nist.escape_field(transcript.name)
    lines = [
        f";; role {name} {nist.escape_field(speaker.name)} {collapse_whitespace(speaker.role)}"
        for speaker in transcript.speakers
        if speaker.role
    ]
    for turn in sorted(transcript.turns, key=lambda turn: (turn.channel, turn.start)):
        label = "<o> " if turn.text.startswith("<") else ""  # Otherwise sclite parses that word as the label.
        prefix = f"{name} {turn.channel + 1} {nist.escape_field(turn.speaker)} {turn.start:.3f} {turn.end:.3f}"
        lines.append(collapse_whitespace(f"{prefix} {label}{turn.text}"))
    return "".join(f"{line}\n" for line in lines)


def read(text: str, session: str) -> list[Segment]:
    """Return the scored turns. Each carries its markup and its session's ignored regions, for scoring."""
    roles = {(name, speaker): role.strip() for name, speaker, role in _ROLE_COMMENT.findall(text)}
    segments = []
    timelines: dict[tuple[str, str], list[tuple[float, float, bool]]] = defaultdict(list)
    for line, fields in nist.iter_records(text, "file channel speaker start end words", min_field_count=5):
        name, channel, speaker, _, _, *words = fields
        start, end = nist.parse_required_interval(line, fields[3], fields[4])
        if words and _LABEL.fullmatch(words[0]):
            del words[0]
        utterance = " ".join(words)
        is_ignored = _IGNORE_MARKER in utterance.lower() or speaker.lower() == "excluded_region"
        timelines[name, channel].append((start, end, is_ignored))
        if not is_ignored and speaker.lower() != "inter_segment_gap":
            utterance, tokens = nist.parse_markup(utterance, line)
            role = roles.get((name, speaker))
            segments.append(MarkedSegment(name, speaker, utterance, start, end, role, channel, tokens))
    regions: dict[str, tuple[IgnoredRegion, ...]] = defaultdict(tuple)
    for (name, channel), timeline in timelines.items():
        regions[name] += tuple(_find_ignored_regions(channel, sorted(timeline)))
    return [replace(segment, ignored_regions=regions[segment.session]) for segment in segments]


def _find_ignored_regions(channel: str, timeline: list[tuple[float, float, bool]]) -> Iterator[IgnoredRegion]:
    """As in sclite, a gap belongs to the record after it, and the time after the last record to that record."""
    previous_end = 0.0
    for index, (start, end, is_ignored) in enumerate(timeline, 1):
        if is_ignored:
            yield IgnoredRegion(channel, min(start, previous_end), end if index < len(timeline) else math.inf)
        previous_end = max(previous_end, end)
