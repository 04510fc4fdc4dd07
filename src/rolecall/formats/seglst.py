"""SegLST and other JSON lists of segments: WhisperX, OpenAI, Rolecall's JSON transcript, and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from rolecall.formats.fields import (
    ParseError,
    are_times_milliseconds,
    collapse_whitespace,
    convert_to_seconds,
    find_fields,
    parse_interval,
)
from rolecall.formats.json import is_rolecall_document, parse
from rolecall.formats.services import read_response
from rolecall.transcript import Segment, Transcript

_LIST_KEYS = ("segments", "turns", "utterances")
_ENTRY_SEPARATOR = re.compile(r"[\s,]*")


def render(transcript: Transcript) -> str:
    return render_segments(transcript.segments())


def render_segments(segments: Iterable[Segment]) -> str:
    """Return `segments` as SegLST, one entry per line. Unknown times are omitted."""
    lines = []
    for segment in segments:
        entry: dict[str, object] = {"session_id": segment.session, "speaker": segment.speaker, "role": segment.role}
        for key, time in (("start_time", segment.start), ("end_time", segment.end)):
            if time is not None:
                entry[key] = round(float(time), 6)
        lines.append(json.dumps(entry | {"words": segment.text}, ensure_ascii=False))
    return "[\n" + ",\n".join(lines) + "\n]\n" if lines else "[]\n"


def read(text: str, session: str) -> list[Segment]:
    if re.match(r"\s*+\{.*\}[ \t]*+\n\s*+\{", text):
        return _read_json_lines(text, session)
    document = parse(text)
    if is_rolecall_document(document):
        session = str(document.get("name", session))
    elif (response := read_response(document, session)) is not None:
        return response
    entries, offset = _find_entries(document, text)
    segments = []
    for index, entry in enumerate(entries):
        try:
            segments.append(_parse_segment(entry, session))
        except ParseError as error:
            raise ParseError(
                _find_entry_line(text, offset, index), f"in segment {index + 1}, {error.message}"
            ) from None
    # SegLST and Rolecall define their unit. A bare list of AssemblyAI's utterances does not.
    has_unknown_unit = not is_rolecall_document(document) and not any("start_time" in entry for entry in entries)
    return convert_to_seconds(segments) if has_unknown_unit and are_times_milliseconds(segments) else segments


def _read_json_lines(text: str, session: str) -> list[Segment]:
    segments = []
    for line_number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                segments.append(_parse_segment(parse(line), session))
        except ParseError as error:
            raise ParseError(line_number, error.message) from None
    return segments


def _find_entries(document: Any, text: str) -> tuple[list[Any], int]:
    """Return the list of segments and the character offset of its first entry in `text`."""
    if isinstance(document, list):
        return document, text.index("[") + 1
    if isinstance(document, dict):
        for key, value in document.items():
            if key.lower() in _LIST_KEYS and isinstance(value, list):
                list_start = re.search(rf'"{key}"\s*:\s*\[', text)
                return value, list_start.end() if list_start else 0
        if any(isinstance(document.get(key), str) for key in ("text", "words")):
            return [document], 0
    raise ParseError(1, 'this JSON has no list of segments; give SegLST, or an object with "segments"')


def _find_entry_line(text: str, offset: int, index: int) -> int:
    """Return the line number of entry `index` by rescanning from `offset`, since `json` keeps no positions."""
    for remaining in range(index, -1, -1):
        separator = _ENTRY_SEPARATOR.match(text, offset)
        offset = separator.end() if separator else offset
        if remaining:
            try:
                offset = json.JSONDecoder().raw_decode(text, offset)[1]
            except json.JSONDecodeError:
                break
    return text.count("\n", 0, offset) + 1


def _parse_segment(entry: Any, session: str) -> Segment:
    if not isinstance(entry, dict):
        raise ParseError(0, 'a segment must be an object, such as {"speaker": "A", "words": "hello"}')
    values = list(entry.values())
    fields = {field: values[indices[0]] for field, indices in find_fields(tuple(entry)).items()}
    words = entry["words"] if isinstance(entry.get("words"), list) else []
    start, end = parse_interval(fields.get("start"), fields.get("end"), 0, fields.get("duration"))
    if "text" not in fields and end is None:
        raise ParseError(0, 'this segment has neither words nor times; add "words"')
    return Segment(
        session=_parse_scalar(fields.get("session")) or session,
        speaker=_parse_scalar(fields.get("speaker")) or _find_majority_speaker(words),
        text=_parse_text(fields.get("text")),
        start=start,
        end=end,
        role=_parse_scalar(fields.get("role")) or None,
    )


def _parse_scalar(value: Any) -> str:
    if isinstance(value, str):
        return collapse_whitespace(value)
    if isinstance(value, dict | list):
        raise ParseError(0, f"expected a name or a word but found {json.dumps(value)[:40]}; write a string")
    return "" if value is None else str(value)


def _parse_text(value: Any) -> str:
    if not isinstance(value, list):
        return _parse_scalar(value)
    words = (word.get("word", word.get("text")) if isinstance(word, dict) else word for word in value)
    return collapse_whitespace(" ".join(map(_parse_scalar, words)))


def _find_majority_speaker(words: list[Any]) -> str:
    """WhisperX may give speakers to a segment's words and none to the segment."""
    votes = Counter(_parse_scalar(word.get("speaker")) for word in words if isinstance(word, dict))
    del votes[""]
    return max(votes, key=votes.__getitem__, default="")
