"""The transcript files of a directory: listing them quickly, and reading any format as a `Transcript`."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rolecall.archive.records import is_named
from rolecall.archive.report_files import is_report
from rolecall.formats.fields import ParseError, convert_parse_errors
from rolecall.transcript import Segment, Transcript

logger = logging.getLogger(__name__)

_FILENAME = re.compile(r"(?is)(.+?)((?:\.seglst)?\.[a-z]+)(?:\.gz)?")
"""The stem and the extension. `formats.text.split_filename` is too slow for every file of every scan."""
_EMBEDDED_DOCUMENT = re.compile(r'<script type="application/json" id="transcript">(.*?)</script>', re.DOTALL)
_UNTIMED_WORD_SECONDS = 0.4
"""The duration of a word in a segment without an end time."""


@dataclass(slots=True)
class DirectoryScan:
    """Paths are relative to the root, with forward slashes."""

    file_versions: dict[str, str] = field(default_factory=dict)
    """One file for each recording."""
    directory_mtimes: dict[str, int] = field(default_factory=dict)


def get_file_version(status: os.stat_result) -> str:
    """The change time reveals an edit that restores the modification time."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def scan_directory(root: Path) -> DirectoryScan:
    """List `root` recursively, without hidden entries and links to directories. Keep each recording's best format."""
    from rolecall.formats.directories import GENERATED_FILENAME, HIDDEN_PREFIXES
    from rolecall.formats.reading import EXTENSIONS

    extensions = [".json", ".html", ".seglst.json", *(extension for extension in EXTENSIONS if extension != ".rttm")]
    ranks = {extension: extensions.index(extension) for extension in extensions}
    scan, pending = DirectoryScan(), [""]
    while pending:
        prefix = pending.pop()
        best_entries: dict[str, tuple[int, os.DirEntry[str]]] = {}
        try:
            scan.directory_mtimes[prefix] = (root / prefix).stat().st_mtime_ns
            entries = list(os.scandir(root / prefix))
        except OSError as error:
            logger.warning("%s: skipped, since it cannot be listed (%s)", root / prefix, error.strerror)
            continue
        for entry in entries:
            if entry.name.startswith(HIDDEN_PREFIXES):
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{entry.name}/")
            elif (name := _FILENAME.fullmatch(entry.name)) and not GENERATED_FILENAME.fullmatch(entry.name):
                rank = ranks.get(name[2].lower())
                if rank is not None and (name[1] not in best_entries or rank < best_entries[name[1]][0]):
                    best_entries[name[1]] = rank, entry
        for _, entry in best_entries.values():
            try:
                if entry.is_file():
                    scan.file_versions[prefix + entry.name] = get_file_version(entry.stat())
            except OSError:  # deleted since it was listed
                continue
    return scan


def get_stem(path: str) -> str:
    """Return `path`, a key of `DirectoryScan.file_versions`, without its extensions."""
    directory, separator, name = path.rpartition("/")
    parts = _FILENAME.fullmatch(name)
    return directory + separator + (parts[1] if parts else name)


def iter_transcript_files(directory: Path) -> Iterator[Path]:
    """Yield one file for each recording under `directory`, sorted by path."""
    return (directory / path for path in sorted(scan_directory(directory).file_versions))


def read_archived_transcripts(path: Path) -> list[Transcript]:
    """Read a file of any format. A report, or text without speakers and times, has no transcript. Raises FormatError.

    Word times that the format lacks are interpolated. Without any times, `duration` is 0 and they give only the order.
    """
    from rolecall.formats import conversion, json, reading
    from rolecall.formats.text import read_text, split_filename

    extension = split_filename(path)[1]
    if extension == ".json":
        if transcript := _read_unedited_json(path):
            return [transcript]
        if conversion.is_rolecall_json(path):
            return [conversion.read_corrected_transcript(path)]
    if extension == ".html":
        with convert_parse_errors(path):
            return [json.read(document[1])] if (document := _EMBEDDED_DOCUMENT.search(read_text(path))) else []
    if is_report(path):
        return []
    sessions: dict[str, list[Segment]] = {}
    for segment in reading.read_segments(path):
        sessions.setdefault(segment.session, []).append(segment)
    return [
        _build_transcript(name, segments)
        for name, segments in sessions.items()
        if any(segment.speaker or segment.start is not None for segment in segments)
    ]


def _read_unedited_json(path: Path) -> Transcript | None:
    """The usual case, without the encoding detection that would dominate the indexing time."""
    from rolecall.formats import json

    with suppress(OSError, UnicodeError, ParseError):
        text = path.read_text(encoding="utf-8")
        transcript = json.read(text)
        if [turn.text for turn in transcript.turns] == [entry.get("text") for entry in json.parse(text)["turns"]]:
            return transcript
    return None


def _build_transcript(name: str, segments: list[Segment]) -> Transcript:
    from rolecall.formats.conversion import build_transcript

    has_times = any(segment.start is not None for segment in segments)
    timed_segments, end = [], 0.0
    for segment in segments:
        start = end if segment.start is None else segment.start
        end = start + _UNTIMED_WORD_SECONDS * len(segment.text.split()) if segment.end is None else segment.end
        # Text formats label an unnamed speaker with the role alone.
        role = segment.role or (segment.speaker if segment.speaker and is_named(segment.speaker, None) else None)
        timed_segments.append(replace(segment, start=start, end=end, role=role))
    transcript = build_transcript(name, timed_segments, ["en"])
    return replace(transcript, language=None, duration=transcript.duration if has_times else 0.0)
