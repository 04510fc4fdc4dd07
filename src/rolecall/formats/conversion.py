"""Loading a transcript file of any format as `Transcript` records."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

from rolecall.errors import FormatError
from rolecall.formats import read_segments, read_transcript
from rolecall.formats.json import FORMAT, parse
from rolecall.formats.text import read_text, split_filename
from rolecall.language.identification import identify_language
from rolecall.presentation.rewriting import divide_interval
from rolecall.redaction import is_masked, record_masks
from rolecall.transcript import Segment, Speaker, Transcript, Turn, Word

ESTIMATED_TIMES_NOTE = "its source has no word times, so they are estimated"
_SECONDS_PER_WORD = 0.4
"""Sets the end of a last turn that has only a start."""


def is_rolecall_json(path: Path) -> bool:
    """False also for an unreadable file, whose error `read_segments` then reports."""
    with suppress(FormatError):
        return split_filename(path)[1] == ".json" and f'"{FORMAT}"' in read_text(path)
    return False


def load_transcripts(path: Path, languages: Sequence[str]) -> list[Transcript]:
    """Return a transcript for each session in `path`. Its language, unless stored, is detected among `languages`."""
    if is_rolecall_json(path):
        return [read_corrected_transcript(path)]
    sessions = defaultdict(list)
    for segment in read_segments(path):
        if segment.start is None:
            raise FormatError(f"{path}: its turns have no times; convert the JSON from `rolecall transcribe -f json`")
        sessions[segment.session].append(segment)
    if not sessions:  # most formats write a silent recording as an empty file, but JSON never does
        if split_filename(path)[1] == ".json" and not read_text(path).strip():
            raise FormatError(f"{path}: the file is empty; transcribe the recording again")
        return [build_transcript(split_filename(path)[0], [], languages)]
    return [build_transcript(name, segments, languages) for name, segments in sessions.items()]


def read_corrected_transcript(path: Path) -> Transcript:
    """Like `read_transcript`, but where a turn's "text" was edited, its words follow that text."""
    transcript, entries = read_transcript(path), parse(read_text(path))["turns"]
    turns = (
        _apply_text(turn, entry["text"].split()) if isinstance(entry.get("text"), str) else turn
        for turn, entry in zip(transcript.turns, entries, strict=True)
    )
    return replace(transcript, turns=tuple(turns))


def _apply_text(turn: Turn, texts: list[str]) -> Turn:
    """Unchanged words are kept. New ones share the interval of those that they replace, or the gap where they go."""
    if texts == turn.text.split():
        return turn
    words: list[Word] = []
    matcher = SequenceMatcher(None, [word.text for word in turn.words], texts, autojunk=False)
    for operation, first, stop, new_first, new_stop in matcher.get_opcodes():
        if operation == "equal":
            words += turn.words[first:stop]
        elif first < stop:
            words += _spread_words(texts[new_first:new_stop], turn.words[first].start, turn.words[stop - 1].end)
        else:
            start = words[-1].end if words else turn.start
            end = turn.words[first].start if first < len(turn.words) else turn.end
            words += _spread_words(texts[new_first:new_stop], start, max(start, end))
    return replace(turn, words=tuple(words))


def build_transcript(name: str, segments: Sequence[Segment], languages: Sequence[str]) -> Transcript:
    """Return timed `segments` as a transcript, with estimated word times."""
    turns = tuple(map(_build_turn, segments))
    speakers = tuple(Speaker(*item) for item in {turn.speaker: turn.role for turn in turns}.items())
    language = identify_language([word.text for turn in turns for word in turn.words], languages)
    duration = max((turn.end for turn in turns), default=0.0)
    transcript = Transcript(name, duration, turns, speakers, language, notes=(ESTIMATED_TIMES_NOTE,))
    return record_masks(transcript) if any(map(is_masked, transcript.words)) else transcript


def _build_turn(segment: Segment) -> Turn:
    texts, start = segment.text.split(), segment.start or 0.0
    end = round(start + _SECONDS_PER_WORD * len(texts), 3) if segment.end is None else segment.end
    return Turn(segment.speaker or "Speaker 1", start, end, _spread_words(texts, start, end), segment.role)


def _spread_words(texts: Sequence[str], start: float, end: float) -> tuple[Word, ...]:
    return tuple(
        Word(text, *span) for text, span in zip(texts, divide_interval(start, end, map(len, texts)), strict=True)
    )
