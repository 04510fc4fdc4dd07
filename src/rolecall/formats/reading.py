"""Format detection and dispatch for transcript files."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rolecall.formats import (
    chat_parsing,
    csv,
    ctm,
    cue_parsing,
    dialogue,
    elan_parsing,
    json,
    rttm,
    seglst,
    stm,
    textgrid,
)
from rolecall.formats.fields import ParseError, collapse_whitespace, convert_parse_errors
from rolecall.formats.office_parsing import TextPart
from rolecall.formats.text import read_parts, read_text, split_filename
from rolecall.transcript import Segment, Transcript

Reader = Callable[[str, str], list[Segment]]
"""Takes the file's text and the default session name."""

_READERS: dict[str, Reader] = {
    ".json": seglst.read,
    ".jsonl": seglst.read,
    ".seglst": seglst.read,
    ".csv": csv.read,
    ".tsv": csv.read,
    ".stm": stm.read,
    ".eaf": elan_parsing.read,
    ".textgrid": textgrid.read,
    ".vtt": cue_parsing.read,
    ".srt": cue_parsing.read,
    ".cha": chat_parsing.read,
    ".txt": dialogue.read,
    ".xlsx": dialogue.read,
    ".docx": dialogue.read,
    ".ctm": ctm.read,
    ".rttm": rttm.read,
}
EXTENSIONS = tuple(_READERS)
"""In the order of preference among one recording's files."""

_COMMENTS = r"(?:;;.*\n\s*)*"
_SIGNATURES: dict[str, Reader] = {
    r'\[\s*[{\]]|\{\s*"': seglst.read,
    r'File type = "ooTextFile': textgrid.read,
    r"WEBVTT|\d+\s*\n[\d:,.]+ *-->|(?:.*\n){0,8}?\d+:\d+:\d+\.\d+ --> [\d:.]+ *\n": cue_parsing.read,
    r"@(?:UTF8|Begin)\s": chat_parsing.read,
    r"(?:<\?xml[^>]*>\s*)?<ANNOTATION_DOCUMENT": elan_parsing.read,
    _COMMENTS + r"(?:SPEAKER|SPKR-INFO)\s.*<NA>": rttm.read,
    _COMMENTS + r"\S+ +[AB\d] +\S+ +\d+\.\d+ +\d+\.\d+\s": stm.read,
    _COMMENTS + r"\S+ +[AB\d] +\d+\.\d+ +\d+\.\d+ +\S": ctm.read,
}
_PAUSE_OR_OVERLAP_MARK = re.compile(r"(?<![^\s⌈⌊])\(\d+\.\d\)(?![^\s⌉⌋])|[⌈⌉⌊⌋]")
_SAMPLE_LINE_COUNT = 400
_MAX_LINES_PER_TURN = 12
"""Text with more lines per labelled or timed turn is prose that happens to contain colons."""


def read_segments(path: Path) -> list[Segment]:
    return _parse_parts(read_parts(path), path)


def read_transcript(path: Path) -> Transcript:
    with convert_parse_errors(path):
        return json.read(read_text(path))


def read_utterances(path: Path) -> list[str]:
    """Return the turns of a transcript without their labels and times, or the lines of any other text."""
    parts = read_parts(path)
    with convert_parse_errors(path):
        is_prose = all(_is_prose(part, split_filename(path)[1]) for part in parts)
    if is_prose:
        return [line for part in parts for line in part.text.split("\n")]
    return [segment.text for segment in _parse_parts(parts, path)]


def _is_prose(part: TextPart, extension: str) -> bool:
    sample = "\n".join(part.text.split("\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT])
    if _select_reader(part, extension) is not dialogue.read:
        return False
    turn_count = sum(bool(segment.speaker) or segment.start is not None for segment in dialogue.read(sample, ""))
    return _MAX_LINES_PER_TURN * turn_count < sum(bool(line.strip()) for line in sample.split("\n"))


def _parse_parts(parts: list[TextPart], path: Path) -> list[Segment]:
    """Each worksheet is a session. If some have a transcript's header, the others are skipped."""
    session, extension = split_filename(path)
    if len(parts) > 1:
        parts = [part for part in parts if csv.has_header(part.text)] or parts
    segments: list[Segment] = []
    for part in filter(lambda part: part.text.strip(), parts):
        with convert_parse_errors(f"{path}, sheet {part.name}" if part.name else path):
            reader, text = _select_reader(part, extension), unicodedata.normalize("NFC", part.text)
            part_segments = reader(text, f"{session}-{part.name}" if len(parts) > 1 else session)
        segments += map(_strip_marks, part_segments) if reader in (dialogue.read, csv.read) else part_segments
    return segments


def _strip_marks(segment: Segment) -> Segment:
    """Remove the marks that `show_pauses` writes."""
    text, count = _PAUSE_OR_OVERLAP_MARK.subn("", segment.text)
    return replace(segment, text=collapse_whitespace(text)) if count else segment


def _select_reader(part: TextPart, extension: str) -> Reader:
    """Select by content signature before `extension`, since any of these formats may be saved as .txt."""
    if part.is_table:
        return csv.read
    prefix = part.text[:10_000].lstrip()
    for signature, reader in _SIGNATURES.items():
        if re.match(signature, prefix):
            return reader
    if re.match(r"(?i)\{\\rtf|%PDF|<\?xml|<!doctype|<html", prefix):
        raise ParseError(1, "this is a formatted document; save it as plain text, .docx or CSV")
    reader = _READERS.get(extension, dialogue.read)
    return csv.read if reader is dialogue.read and csv.is_table(part.text) else reader
