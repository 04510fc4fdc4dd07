"""Reading a directory of transcripts, which may have each recording in several formats."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from rolecall.errors import FormatError
from rolecall.formats.reading import EXTENSIONS, read_segments
from rolecall.formats.text import split_filename
from rolecall.transcript import Segment

logger = logging.getLogger(__name__)
GENERATED_FILENAME = re.compile(r"talk-figures\.csv|.+\.new(?:-\d+)?\..+")
"""A batch's metrics table, and its new versions of user-edited files."""
HIDDEN_PREFIXES = (".", "~$")
_OFFICE_EXTENSIONS = (".docx", ".xlsx")


@dataclass
class TranscriptFiles:
    """What was read from a file or a directory, and what was not."""

    segments: dict[Path, list[Segment]] = field(default_factory=dict)
    unused_copies: dict[Path, list[Path]] = field(default_factory=dict)
    """For a file that was read, the same recording's files in less preferred formats."""
    skipped: list[Path] = field(default_factory=list)
    """The other visible files."""


def read_file_or_directory(path: Path) -> list[Segment]:
    """Return the segments of all of `read_transcript_files(path)`."""
    return [segment for segments in read_transcript_files(path).segments.values() for segment in segments]


def read_transcript_files(path: Path) -> TranscriptFiles:
    """Read a file, or a directory recursively. A session name in several directories gets its directory as prefix."""
    if not path.is_dir():
        return TranscriptFiles({path: read_segments(path)})
    files = TranscriptFiles()
    for directory_files in _iter_directories(path):
        _read_directory(directory_files, files)
    if not files.segments:
        raise FormatError(f"{path}: no transcript files in this directory; name a file, or check the path")
    session_counts = Counter(session for segments in files.segments.values() for session in _get_sessions(segments))
    for file, segments in files.segments.items():
        segments[:] = [
            replace(segment, session=(file.parent.relative_to(path) / segment.session).as_posix())
            if session_counts[segment.session] > 1
            else segment
            for segment in segments
        ]
    return files


def list_transcript_files(directory: Path) -> list[Path]:
    """Return each recording's file in the preferred format, recursively, without reading any."""
    return [copies[0] for paths in _iter_directories(directory) for copies in _group_copies(paths)]


def _iter_directories(root: Path) -> Iterator[list[Path]]:
    """Yield the sorted visible files of each visible directory."""
    for parent, subdirectories, names in os.walk(root):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith(HIDDEN_PREFIXES))
        yield list(filter(Path.is_file, paths))


def _group_copies(paths: list[Path]) -> list[list[Path]]:
    """Return the transcripts among one directory's `paths`, grouped by recording, the preferred format first."""
    copies: dict[str, list[tuple[int, Path]]] = {}
    for path in paths:
        stem, extension = split_filename(path)
        if extension in EXTENSIONS and not GENERATED_FILENAME.fullmatch(path.name):
            copies.setdefault(stem, []).append((EXTENSIONS.index(extension), path))
    return [[path for _, path in sorted(group)] for group in copies.values()]


def _read_directory(paths: list[Path], files: TranscriptFiles) -> None:
    """Add one directory's `paths` to `files`."""
    groups = _group_copies(paths)
    files.skipped += sorted(set(paths).difference(*groups))
    sessions: set[str] = set()
    for path, *unused in groups:
        try:
            segments = read_segments(path)
        except FormatError as error:
            if split_filename(path)[1] not in _OFFICE_EXTENSIONS:
                raise
            logger.warning("skipped %s", error)  # most workbooks beside transcripts are reports
            continue
        if duplicates := _get_sessions(segments) & sessions:
            raise FormatError(f"{path}: session {min(duplicates)} is also in another file here; keep one of them")
        sessions |= _get_sessions(segments)
        files.segments[path] = segments
        if unused:
            files.unused_copies[path] = unused


def _get_sessions(segments: list[Segment]) -> set[str]:
    return {segment.session for segment in segments}
