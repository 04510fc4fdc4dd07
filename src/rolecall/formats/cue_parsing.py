"""The reader of SRT, WebVTT, and Teams' cue transcripts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rolecall.formats import dialogue
from rolecall.formats.fields import (
    ParseError,
    collapse_whitespace,
    normalize_segments,
    parse_interval,
    unescape_entities,
)
from rolecall.formats.speaker_labels import could_be_name
from rolecall.transcript import Segment

_TIMING = re.compile(r"\s*([\d:.,]+)\s*-+>\s*(\S+)")
_TEAMS_TIMING = re.compile(r"\d+:(?:0|[1-9]\d?):(?:0|[1-9]\d?)\.(0|[1-9]\d{0,2}) --> [\d:]+\.(0|[1-9]\d{0,2})")
_VOICE = re.compile(r"<v(?:\.[\w.-]+)?\s++([^<>]*)>")
_MARKUP = re.compile(r"</?(?:[biuvc]|font|lang|ruby|rt)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)
_COMMENT_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION)\b")
_MIN_NAMED_CUE_FRACTION = 0.7


class _Cue(NamedTuple):
    line_number: int
    start: float
    end: float
    rows: list[str]


def read(text: str, session: str) -> list[Segment]:
    """Return one segment per cue, or per speaker in a cue. An unlabelled cue keeps the previous speaker."""
    cues = list(_iter_cues(text))
    has_name_rows = _has_name_rows(cues)
    lines: list[dialogue.Line] = []
    for cue in cues:
        rows = [f"<v {cue.rows[0]}>", *cue.rows[1:]] if has_name_rows and len(cue.rows) > 1 else cue.rows
        for index, raw in enumerate(rows):
            lines += _parse_cue_line(cue, raw, starts_segment=index == 0)
    if not lines and not re.search("WEBVTT|-->", text):
        raise ParseError(1, "no subtitle cues found; each needs a line such as 00:00:01,000 --> 00:00:02,500")
    segments = dialogue.build_segments(lines, dialogue.find_speaker_lines(lines), session)
    return normalize_segments([segment for segment in segments if segment.text])


def _has_name_rows(cues: list[_Cue]) -> bool:
    """Return whether each cue's first row is its speaker's name, as in Teams' Word export."""
    names = [
        cue.rows[0]
        for cue in cues
        if len(cue.rows) > 1
        and not re.search(r"[<>:?!]|[,.]$", cue.rows[0])
        and could_be_name(cue.rows[0])
        and not cue.rows[1][:1].islower()
    ]
    has_recurring_name = len(set(names)) < len(names)
    return len(names) >= _MIN_NAMED_CUE_FRACTION * len(cues) and (has_recurring_name or len(names) == len(cues) > 1)


def _iter_cues(text: str) -> Iterator[_Cue]:
    """Blank lines between cues may be missing or doubled."""
    rows = ["", *(row.strip() for row in text.split("\n")), ""]
    timings = [line_number for line_number, row in enumerate(rows) if "-->" in row or _TIMING.match(row)]
    has_integer_milliseconds = _has_integer_milliseconds([rows[line_number] for line_number in timings])
    for line_number, next_timing in zip(timings, [*timings[1:], len(rows)], strict=False):
        row = rows[line_number]
        if has_integer_milliseconds:
            row = re.sub(r"(?<=\.)\d+", lambda digits: digits[0].zfill(3), row)
        timing = _TIMING.match(row)
        start, end = parse_interval(timing[1], timing[2], line_number) if timing else (None, None)
        if start is None or end is None:
            raise ParseError(line_number, "cannot read this cue's times; write 00:00:01.000 --> 00:00:02.500")
        yield _Cue(line_number, start, end, _extract_payload(rows[line_number + 1 : next_timing], line_number + 1))


def _has_integer_milliseconds(timing_rows: list[str]) -> bool:
    """Teams pads no field, so "0:0:7.90" is 7.09 s in a file that also has times such as "0:0:2.340"."""
    matches = [match for row in timing_rows if (match := _TEAMS_TIMING.fullmatch(row))]
    return len(matches) == len(timing_rows) and any(len(digits) == 3 for match in matches for digits in match.groups())


def _extract_payload(rows: list[str], first_line: int) -> list[str]:
    """Return the `rows` between two timing lines, without comments or the next cue's identifier."""
    blocks = [block.split("\n") for block in re.split(r"\n\n+", "\n".join(rows).strip("\n"))]
    if rows and rows[-1] and (len(blocks) > 1 or not rows[0]) and len(blocks[-1]) == 1:
        blocks.pop()
    elif (last := blocks[-1][-1]).isdigit() and (rows[-1] or len(blocks) > 1):
        blocks[-1].remove(last)
    # A comment follows a blank line, so the block directly below the timing line is always text.
    text_count = int(bool(rows and rows[0]))
    payload = [
        row
        for index, block in enumerate(blocks)
        if block and (index < text_count or not _COMMENT_BLOCK.match(block[0]))
        for row in block
    ]
    for row in payload:
        if re.match(r"\d+:\d\d[:\d]*[.,]\d{3}\b", row):
            raise ParseError(first_line + rows.index(row), "a cue's times need --> between them; add it")
    return payload


def _parse_cue_line(cue: _Cue, raw: str, starts_segment: bool) -> list[dialogue.Line]:
    leading_text, *voices = _VOICE.split(raw)
    lines = []
    if _strip_markup(leading_text) or not voices:
        line = dialogue.parse_label(cue.line_number, _strip_markup(leading_text))
        lines.append(replace(line, starts_segment=starts_segment))
    for voice, marked_utterance in zip(voices[::2], voices[1::2], strict=True):
        label, utterance = _strip_markup(voice), _strip_markup(marked_utterance)
        lines.append(
            dialogue.Line(cue.line_number, utterance, label, utterance, starts_segment=True, has_explicit_speaker=True)
        )
    return [replace(line, start=cue.start, end=cue.end) for line in lines]


def _strip_markup(text: str) -> str:
    return collapse_whitespace(unescape_entities(_MARKUP.sub("", text)))
