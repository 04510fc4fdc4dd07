"""Turns and speakers that the user gives in place of diarization."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from rolecall.errors import FormatError
from rolecall.formats import read_segments
from rolecall.pipeline.options import FilePath
from rolecall.transcript import Segment


def load_given_segments(
    source: FilePath | Sequence[Segment], name: str, *, allow_other_name: bool = True
) -> list[Segment]:
    """Return the segments of the recording `name`, each with times and a speaker. Raises FormatError."""
    label, segments = "the segments", source
    if isinstance(segments, str | PathLike):
        label, segments = str(segments), read_segments(Path(segments))
    selected = select_session(segments, name, label, allow_other_name=allow_other_name)
    for number, segment in enumerate(selected, 1):
        if segment.start is None or segment.end is None or not 0 <= segment.start <= segment.end:
            raise FormatError(f"{label}: segment {number} of {name!r} needs a start time, and an end time after it")
    return [replace(segment, speaker=segment.speaker or "Speaker 1") for segment in selected]


def select_session(segments: Sequence[Segment], name: str, label: str, *, allow_other_name: bool) -> list[Segment]:
    """Return the segments of the recording `name`. `allow_other_name` also accepts a sole session of another name."""
    sessions = list(dict.fromkeys(segment.session for segment in segments))
    # RTTM cannot hold a space in a name, and some tools keep the audio file's directory or extension in it.
    matches = [session for session in sessions if session == name] or [
        session
        for session in sessions
        if _normalize_session(name) in (_normalize_session(session), _normalize_session(Path(session).stem))
    ]
    if not matches and allow_other_name:
        matches = sessions
    if len(matches) != 1:
        found = ", ".join(sessions[:3]) + (", ..." if len(sessions) > 3 else "") or "none"
        raise FormatError(f"{label}: no segments for {name!r} (found: {found}); name each recording as its file")
    return [segment for segment in segments if segment.session == matches[0]]


def _normalize_session(name: str) -> str:
    return "_".join(name.casefold().split())
