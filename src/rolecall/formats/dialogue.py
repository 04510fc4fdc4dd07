"""Free-form transcripts: "Name: text" with or without times, and plain text with no labels at all."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, takewhile

from rolecall.formats.fields import collapse_whitespace, normalize_segments, parse_interval
from rolecall.formats.speaker_labels import could_be_name, split_label
from rolecall.transcript import Segment

_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?"
_TIME = rf"{_CLOCK}|\d+(?:[.,]\d+)? ?s?"
_RANGE_SEPARATOR = r" ?(?:-+>?|\N{EN DASH}|\N{EM DASH}|\N{RIGHTWARDS ARROW}|to|, ) ?"
_BRACKETED = (
    rf"[\[(] ?({_CLOCK}|\d+[.,]\d+ ?s?|\d+ ?s|\d+(?={_RANGE_SEPARATOR}))(?:{_RANGE_SEPARATOR}({_TIME}))? ?[\])]"
)
_TIMESTAMP = rf"(?:{_BRACKETED}|({_CLOCK})(?:{_RANGE_SEPARATOR}({_CLOCK}))?(?![\w%]))"
_BULLET = r"(?:(?:>>|[-*>•\N{EN DASH}\N{EM DASH}]|\d+[.)]) )?"
# A meeting's display name may start with "+", an emoji, or an organisation in brackets.
_NAME_PREFIX = r"(?:\+(?=\d)|[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]+ ?|[\[(][A-Z][^\[\]():]{0,30}[\])] (?=[A-Z]))?"
_NAME = _NAME_PREFIX + r"[^\W_][^:\N{FULLWIDTH COLON}?!\[\]]{0,79}?"

_LEADING_TIMESTAMP = re.compile(rf"{_BULLET}{_TIMESTAMP} ?(?:[-:|\N{{EN DASH}}] )?")
_TIMESTAMP_AFTER_NAME = re.compile(rf"({_NAME}) ?(?:[-|] )?(?<![\d:]){_TIMESTAMP}(?: ?:(?!\d) ?|$|(?<=\]) )")
_TIMESTAMP_AFTER_COLON = re.compile(rf"{_BRACKETED} ?")
_LABEL = re.compile(
    rf"{_BULLET}(?:\[({_NAME})\] ?:|({_NAME}) ?[:\N{{FULLWIDTH COLON}}](?!//|(?<=\d:)\d)"
    r"|\[((?i:speaker|spk)[\w ]*)\]) ?"
)
_DASH_LABEL = re.compile(rf"({_NAME})(?: (?:--?|\N{{EN DASH}}) | ?\N{{EM DASH}} ?)(?=\S)")
_ZOOM_CAPTION_HEADER = re.compile(r"\[(.{1,100})\] (\d\d?:\d\d:\d\d)")
_TEAMS_TURN_HEADER = re.compile(rf"([^:\s][^:]{{0,99}}?)(?:[ \xa0]{{2,}}|\t)({_CLOCK})")
_TEAMS_EVENT = re.compile(r"[^:?!]{0,100}?\b(?:(started|stopped) transcription|(?<!I )(?:joined|left) the meeting)")
_MAX_TEAMS_TITLE_LINES = 12
_SECONDS_PER_DAY = 86_400
_MIN_TIME_OF_DAY_SECONDS = 3600
_MIN_LABELLED_LINE_FRACTION = 0.7
_MAX_LABEL_WORDS = 10
_HORIZONTAL_RULE = re.compile(r"[-=*_~#]{3,}")
_SESSION_HEADING = re.compile(
    r"(?i)[-=*#\[ ]*(?:conversation|call|session|interview|dialog(?:ue)?|transcript|meeting|visit|consultation"
    r"|recording)(?: id| no\.?| number)?[ :#]+[\w-]*\d[\w-]*"
    r"(?: ?[-:(].{0,60})?[-=*#\]: ]*|#+ .+|={2,}.+={2,}|-{3,} ?\w.*-{3,}"
)
_METADATA_LABEL = re.compile(
    r"(?i)(?:\w+ )?(?:title|date|time|duration|length|location|place|subject|topic|participants|attendees|speakers|"
    r"present|file|filename|source|language|notes?|id|summary|transcript)|(?:recorded|transcribed|exported|created|"
    r"generated)(?: \w+)?"
)
_PAGE_FOOTER = re.compile(r"(?i)page \d+(?: of \d+)?|\W*end of (?:the )?(?:transcript|call|recording)\W*")
_SENTENCE_END = re.compile(r"[.?!…\"\N{RIGHT DOUBLE QUOTATION MARK})\]-]$")
_CLAUSE_START = re.compile(r"(?i)(?:i|you|he|she|we|they|it|and|but|so|the|my|one|here|there|that|this)[ ']")
_CLAUSE_WORD = re.compile(r" (?:is|are|was|were|said|says|asked|you|me|this|that|follows|it)\b")


@dataclass(frozen=True, slots=True)
class Line:
    """One parsed line. Its text is `utterance` if `label` proves to be a speaker, and `content` otherwise."""

    number: int
    content: str
    label: str = ""
    utterance: str = ""
    start: float | None = None
    end: float | None = None
    starts_segment: bool = False
    """True if it starts a segment even without a speaker label."""
    has_explicit_speaker: bool = False
    """True if markup identifies `label` as a speaker."""
    fallback_text: str = ""
    """The raw row, if its timestamp may be speech: a wrapped line such as "10:30 suits me" or "Around 10:30"."""

    @property
    def speaker_key(self) -> str:
        return split_label(self.label)[0].casefold()


def read(text: str, session: str) -> list[Segment]:
    raw_rows = _remove_teams_events([row.replace("**", "").strip() for row in text.split("\n")])
    rows = list(map(collapse_whitespace, raw_rows))
    lines = [
        _parse_meeting_header(line_number, raw_row) or _parse_line(line_number, row)
        for line_number, (raw_row, row) in enumerate(zip(raw_rows, rows, strict=True), 1)
        if not _PAGE_FOOTER.fullmatch(row)
    ]
    lines = _apply_dash_labels(_resolve_ambiguous_timestamps(_rebase_times_of_day(lines)))
    headings = {line.number for line in lines if not line.starts_segment and _is_heading(line, rows)}
    parts = [
        _strip_header(list(part))
        for is_heading, part in groupby(lines, key=lambda line: line.number in headings)
        if not is_heading
    ]
    content_lines = [line for part in parts for line in part if line.content or line.starts_segment]
    speaker_lines = find_speaker_lines(content_lines)
    if not speaker_lines and not any(line.starts_segment for line in content_lines):
        return [Segment(session, "", row) for row in rows if row and not _HORIZONTAL_RULE.fullmatch(row)]
    conversations = [segments for part in parts if (segments := build_segments(part, speaker_lines, session))]
    if len(conversations) > 1:
        for index, conversation in enumerate(conversations, 1):
            conversation[:] = [replace(segment, session=f"{session}-{index}") for segment in conversation]
    return normalize_segments([segment for conversation in conversations for segment in conversation if segment.text])


def parse_label(line_number: int, text: str) -> Line:
    """Split a candidate speaker label off the start of `text`."""
    match = _LABEL.match(text)
    if match is None:
        return Line(line_number, text)
    return Line(line_number, text, (match[1] or match[2] or match[3]).strip(), text[match.end() :])


def _remove_teams_events(rows: list[str]) -> list[str]:
    """Blank a Teams transcript's events, such as "Ann stopped transcription", and the title above the first."""
    if not any(map(_TEAMS_TURN_HEADER.fullmatch, rows[: 2 * _MAX_TEAMS_TITLE_LINES])):
        return rows
    events = {index: match[1] for index, row in enumerate(rows) if (match := _TEAMS_EVENT.fullmatch(row))}
    first_index = min(events, default=0)
    has_title = events.get(first_index) == "started" and not any(map(_TEAMS_TURN_HEADER.fullmatch, rows[:first_index]))
    return ["" if index in events or (has_title and index < first_index) else row for index, row in enumerate(rows)]


def _parse_meeting_header(line_number: int, raw_row: str) -> Line | None:
    """Parse Zoom's "[Name] 10:01:05" or Teams' "Name   0:03", in which the name may be any text."""
    if header := _ZOOM_CAPTION_HEADER.fullmatch(raw_row):
        return _attach_times(Line(line_number, raw_row, header[1], has_explicit_speaker=True), (header[2],))
    if (header := _TEAMS_TURN_HEADER.fullmatch(raw_row)) and not header[1].isdigit():
        row = collapse_whitespace(raw_row)
        return _attach_times(Line(line_number, row, header[1].rstrip(" -|"), fallback_text=row), (header[2],))
    return None


def _rebase_times_of_day(lines: list[Line]) -> list[Line]:
    """Zoom's captions have the time of day, so count from the first caption."""
    origin = next((line.start for line in lines if line.has_explicit_speaker), None) or 0.0
    if origin < _MIN_TIME_OF_DAY_SECONDS:
        return lines
    return [
        replace(line, start=(line.start - origin) % _SECONDS_PER_DAY) if line.start is not None else line
        for line in lines
    ]


def _apply_dash_labels(lines: list[Line]) -> list[Line]:
    """Take the labels from "Doctor - text" if that is more frequent than "Doctor: text", and a label recurs."""
    matches = {
        line.number: match
        for line in lines
        if not line.has_explicit_speaker and (match := _DASH_LABEL.match(line.content)) and could_be_name(match[1])
    }
    label_count = len({match[1].casefold() for match in matches.values()})
    is_every_line = len(matches) == sum(bool(line.content) for line in lines) > 1
    if len(matches) <= sum(bool(line.label) and line.number not in matches for line in lines) or not (
        is_every_line or len(matches) > max(label_count, 2)
    ):
        return lines
    return [
        replace(line, label=match[1], utterance=line.content[match.end() :])
        if (match := matches.get(line.number))
        else replace(line, label="")
        for line in lines
    ]


def _parse_line(line_number: int, row: str) -> Line:
    if _HORIZONTAL_RULE.fullmatch(row):
        return Line(line_number, "")
    if timestamp := _LEADING_TIMESTAMP.match(row):
        line = parse_label(line_number, row[timestamp.end() :])
        if row[0].isdigit() and line.content and not line.label:
            line = replace(line, fallback_text=row)
        return _attach_times(line, timestamp.groups())
    if (timestamp := _TIMESTAMP_AFTER_NAME.match(row)) and could_be_name(timestamp[1]):
        fallback_text = row if timestamp[0][-1].isdigit() else ""
        line = Line(line_number, row, timestamp[1], row[timestamp.end() :], fallback_text=fallback_text)
        return _attach_times(line, timestamp.groups()[1:])
    line = parse_label(line_number, row)
    if line.label and (timestamp := _TIMESTAMP_AFTER_COLON.match(line.utterance)):
        return _attach_times(replace(line, utterance=line.utterance[timestamp.end() :]), timestamp.groups())
    return line


def _attach_times(line: Line, groups: tuple[str | None, ...]) -> Line:
    start, end = [*filter(None, groups), None][:2]
    start_seconds, end_seconds = parse_interval(start, end, line.number)
    return replace(line, start=start_seconds, end=end_seconds, starts_segment=True)


def _resolve_ambiguous_timestamps(lines: list[Line]) -> list[Line]:
    """Keep an ambiguous timestamp only if its layout is the predominant one in the file."""
    ambiguous_counts = Counter(bool(line.label) for line in lines if line.fallback_text)
    unambiguous_count = sum(bool(line.label or line.starts_segment) for line in lines if not line.fallback_text)
    accepted = {
        has_label
        for has_label, count in ambiguous_counts.items()
        if count > max(1, unambiguous_count, ambiguous_counts[not has_label])
    }
    return [
        Line(line.number, line.fallback_text) if line.fallback_text and bool(line.label) not in accepted else line
        for line in lines
    ]


def _is_heading(line: Line, rows: list[str]) -> bool:
    """Return whether `line` is a heading such as "Call 2" or "## Second visit" that continues no sentence."""
    previous = rows[line.number - 2] if line.number > 1 else ""
    continues = line.content[:1].islower() and previous and not _SENTENCE_END.search(previous)
    return bool(_SESSION_HEADING.fullmatch(line.content)) and not continues


def _strip_header(lines: list[Line]) -> list[Line]:
    """Drop leading metadata such as "Date: ...", and the other non-recurring labels of the first paragraph."""
    counts = Counter(line.speaker_key for line in lines)
    header = list(
        takewhile(lambda line: not line.starts_segment and (not line.label or counts[line.speaker_key] == 1), lines)
    )
    metadata_indices = [index for index, line in enumerate(header) if _METADATA_LABEL.fullmatch(line.label)]
    if not metadata_indices:
        return lines
    last = metadata_indices[-1]
    blank_indices = [index for index in range(last, len(header)) if not header[index].content]
    if blank_indices and any(line.label for line in lines[blank_indices[0] :]):
        last = blank_indices[0]
    return lines[last + 1 :]


def find_speaker_lines(lines: list[Line]) -> set[Line]:
    """Return the `lines` whose label is a speaker, not the start of a sentence that contains a colon."""
    segment_starts = [line for line in lines if line.starts_segment and line.content]
    if any(line.has_explicit_speaker for line in lines):
        return {line for line in lines if line.has_explicit_speaker}
    if segment_starts and sum(bool(line.label) for line in segment_starts) >= 0.9 * len(segment_starts):
        counts = Counter(line.speaker_key for line in segment_starts)
        speaker_keys = {
            line.speaker_key
            for line in segment_starts
            if counts[line.speaker_key] > 1 or not _CLAUSE_WORD.search(line.label)
        }
        return {line for line in lines if line.label and line.speaker_key in speaker_keys}
    candidates = [line for line in lines if line.label and len(line.speaker_key.split()) <= _MAX_LABEL_WORDS]
    counts = Counter(line.speaker_key for line in candidates)
    speaker_keys = {
        line.speaker_key for line in candidates if counts[line.speaker_key] > 1 and _recurs_as_name(line, counts)
    }
    speaker_keys |= _find_single_turn_speakers(lines, counts)
    speaker_lines = [line for line in candidates if line.speaker_key in speaker_keys]
    return set(speaker_lines) if _is_dialogue(lines, speaker_lines) else set()


def _recurs_as_name(line: Line, counts: Counter[str]) -> bool:
    """A phrase such as "Project manager" must label over 5% of the turns, which "and I said" does not."""
    fraction = counts[line.speaker_key] / counts.total()
    return (could_be_name(line.label) and not line.label.islower()) or fraction > 0.05


def _find_single_turn_speakers(lines: list[Line], counts: Counter[str]) -> set[str]:
    """Return the labels that occur once, resemble a name or the other labels, and are not inside a sentence."""
    labelled = [line for line in lines if line.label]
    if not labelled:
        return set()
    preceding_texts = [previous.content for previous, line in pairwise(lines) if counts[line.speaker_key] > 1]
    punctuated = sum(bool(_SENTENCE_END.search(text)) for text in preceding_texts) > 0.8 * len(preceding_texts)
    is_lowercase = max(labelled, key=lambda line: counts[line.speaker_key]).label[0].islower()
    has_turn_per_line = len(labelled) >= _MIN_LABELLED_LINE_FRACTION * len(lines)
    speaker_keys = set()
    for previous, line in zip([None, *lines], lines, strict=False):
        if counts[line.speaker_key] != 1 or _METADATA_LABEL.fullmatch(line.label):
            continue
        preceding = previous.content if previous and previous.number == line.number - 1 else ""
        is_continuation = bool(preceding) and not line.starts_segment and not _SENTENCE_END.search(preceding)
        if punctuated and is_continuation and len(preceding) > 30:
            continue
        is_clause = bool(_CLAUSE_START.match(line.label) or _CLAUSE_WORD.search(line.label))
        is_name = could_be_name(line.label) or (len(line.speaker_key.split()) <= 2 and not is_clause)
        same_case = line.label[0].islower() == is_lowercase
        starts_sentence = not is_continuation and line.utterance[:1].isupper()
        fills_line = has_turn_per_line and not (punctuated and is_continuation) and not is_clause
        if (is_name and (same_case or starts_sentence or fills_line)) or (fills_line and starts_sentence):
            speaker_keys.add(line.speaker_key)
    return speaker_keys


def _is_dialogue(lines: list[Line], speaker_lines: list[Line]) -> bool:
    """Text before the first label is dropped as a title, so it must be short or the labels must recur."""
    if not speaker_lines:
        return False
    title_word_count = sum(len(line.content.split()) for line in lines if line.number < speaker_lines[0].number)
    return (
        title_word_count == 0
        or (len(speaker_lines) > 1 and title_word_count <= 30)
        or len(speaker_lines) >= 2 * len({line.speaker_key for line in speaker_lines})
    )


def build_segments(lines: list[Line], speaker_lines: set[Line], session: str) -> list[Segment]:
    """Start a segment at each line that has `starts_segment` or is in `speaker_lines`; append the other lines."""
    segments: list[Segment] = []
    texts: list[list[str]] = []
    roles: dict[str, str | None] = {}
    speaker = ""
    has_host = any(line.label == "Host" or line.label.endswith("(Host)") for line in speaker_lines)
    for line in lines:
        has_label = line in speaker_lines
        if has_label:
            speaker, role = split_label(line.label, guest_is_role=has_host)
            roles[speaker] = role or roles.get(speaker)
        if has_label or line.starts_segment:
            start, end = line.start, line.end
            if start is None and segments and not any(texts[-1]):  # The timestamp was on a separate line.
                start, end = segments[-1].start, segments[-1].end
            segments.append(Segment(session, speaker, "", start, end, roles.get(speaker)))
            texts.append([])
        if segments:
            texts[-1].append(line.utterance if has_label else line.content)
    return [
        replace(segment, text=collapse_whitespace(" ".join(text)))
        for segment, text in zip(segments, texts, strict=True)
    ]
