"""Converting saved transcripts to other formats, without audio or models."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from rolecall.batch.manifest import normalize_stem
from rolecall.errors import FormatError, RolecallError, UsageError
from rolecall.formats import EXTENSIONS, render_bytes, render_sheet
from rolecall.formats.conversion import ESTIMATED_TIMES_NOTE, is_rolecall_json, load_transcripts
from rolecall.formats.directories import list_transcript_files
from rolecall.formats.text import split_filename
from rolecall.formats.timing_marks import add_timing_marks
from rolecall.formats.xml_packages import is_unedited_package
from rolecall.pipeline.options import SCRIPTS
from rolecall.presentation import NUMBER_FORMS, STYLES, format_transcript
from rolecall.transcript import Segment, Transcript
from rolecall.utils.files import check_overwrite, replace_atomically

logger = logging.getLogger(__name__)

_WORD_TIME_FORMATS = frozenset(("json", "ctm", "textgrid", "eaf", "cha", "srt", "vtt", "html"))
_CSV_HEADER = rb"\A(?:\xef\xbb\xbf)?session,start,end,speaker,role,text\n"


@dataclass(frozen=True, slots=True)
class TextOptions:
    """The parameters of `format_transcript` and `render_bytes`."""

    numbers: str | None = None
    style: str = "verbatim"
    show_pauses: bool = False

    def render(self, transcript: Transcript, format: str) -> bytes:
        formatted = format_transcript(transcript, numbers=self.numbers, style=self.style)
        return render_bytes(formatted, format, show_pauses=self.show_pauses)

    def list_segments(self, transcript: Transcript) -> list[Segment]:
        formatted = format_transcript(transcript, numbers=self.numbers, style=self.style)
        return (add_timing_marks(formatted) if self.show_pauses else formatted).segments()


class Converter:
    """Converts the transcripts in `inputs`, which are files or directories. A file that fails is logged and counted."""

    def __init__(self, inputs: Sequence[Path], options: TextOptions, *, overwrite: bool = False) -> None:
        self._options, self._overwrite = options, overwrite
        self._named_inputs = [path for path in inputs if not path.is_dir()]
        sources = {os.path.realpath(source[0]): source for path in inputs for source in _list_sources(path)}
        self.sources = list(sources.values())
        """Each file, with its directory relative to the input."""
        self.failure_count = self.written_count = 0

    def iter_transcripts(self, excluded: Path | None = None) -> Iterator[tuple[Path, Path, Transcript]]:
        """Yield each transcript with its source file and its output stem, which is relative and unique."""
        used_stems = set()
        for path, directory in self.sources:
            if excluded and os.path.realpath(path) == os.path.realpath(excluded):
                continue
            try:
                transcripts = load_transcripts(path, list(SCRIPTS))
            except RolecallError as error:
                self._report_failure(error)
                continue
            for transcript in transcripts:
                name = split_filename(path)[0] if len(transcripts) == 1 else _to_filename(transcript.name)
                stem, number = directory / name, 1
                while normalize_stem(stem) in used_stems:
                    stem = directory / f"{name}-{(number := number + 1)}"
                if number > 1:
                    logger.warning("%s: its name is taken, so its outputs are named %s", path, stem)
                used_stems.add(normalize_stem(stem))
                yield path, stem, transcript

    def write_outputs(self, formats: Sequence[str], output_directory: Path | None, sheet: Path | None) -> None:
        """Write each transcript in `formats` to `output_directory`, and the turns of all of them to `sheet`."""
        sheet_format = sheet.suffix.lower().lstrip(".") if sheet else ""
        if sheet:
            self._check_sheet(sheet, sheet_format)
        segments: list[Segment] = []
        source_paths = {os.path.realpath(path) for path, _ in self.sources}
        for source, stem, transcript in self.iter_transcripts(excluded=sheet):
            if ESTIMATED_TIMES_NOTE in transcript.notes and (
                self._options.show_pauses or _WORD_TIME_FORMATS & {*formats}
            ):
                logger.warning("%s: %s", source, ESTIMATED_TIMES_NOTE)
            if sheet:
                segments += self._options.list_segments(replace(transcript, name=stem.as_posix()))
            for format in formats if output_directory else ():
                path = Path(output_directory or "", f"{stem}{EXTENSIONS[format]}")
                try:
                    named = replace(transcript, name=stem.name) if format == "cha" else transcript  # CHAT requires it
                    self._write_transcript(named, format, path, os.path.realpath(path) in source_paths)
                except (UsageError, FormatError) as error:
                    self._report_failure(error)
        if sheet and (segments or not self.failure_count):
            self._write_file(sheet, render_sheet(segments, sheet_format))

    def _check_sheet(self, sheet: Path, format: str) -> None:
        if format not in ("xlsx", "csv"):
            raise UsageError(f"`sheet` {sheet} must end in .xlsx or .csv")
        signature = (lambda _: True) if self._overwrite else is_unedited_package if format == "xlsx" else _CSV_HEADER
        try:
            check_overwrite(sheet, "an unedited sheet of turns", signature, self._named_inputs)
        except UsageError as error:
            raise UsageError(str(error).replace("`output`", "`sheet`")) from None

    def _write_transcript(self, transcript: Transcript, format: str, path: Path, is_input: bool) -> None:
        content = self._options.render(transcript, format)
        existing = _read_existing(path)
        if existing == content:
            return
        if is_input:
            raise UsageError(f"{path}: is an input, so it is not overwritten; choose another `output_directory`")
        variants = (TextOptions(*values) for values in product((None, *NUMBER_FORMS), STYLES, (False, True)))
        if existing and not self._overwrite and all(existing != other.render(transcript, format) for other in variants):
            raise UsageError(f"{path}: kept, since it is edited or from another transcript; `overwrite` replaces it")
        self._write_file(path, content)

    def _write_file(self, path: Path, content: bytes) -> None:
        with replace_atomically(path) as temporary_path:
            temporary_path.touch(path.stat().st_mode if path.exists() else 0o666)
            temporary_path.write_bytes(content)
        self.written_count += 1

    def _report_failure(self, error: RolecallError) -> None:
        logger.error("%s", error)
        self.failure_count += 1


def _list_sources(path: Path) -> list[tuple[Path, Path]]:
    """In a directory that has JSON transcripts, only they are sources: its other files may be sheets or notes."""
    if not path.is_dir():
        return [(path, Path())]
    files = list_transcript_files(path)
    if not files:
        raise FormatError(f"{path}: no transcript files in this directory; name a file, or check the path")
    json_files = [file for file in files if split_filename(file)[1] == ".json"]
    if any(map(is_rolecall_json, json_files)) and (skipped := sorted(set(files) - set(json_files))):
        logger.warning(
            "skipped %d file(s) with no JSON transcript, such as %s; name them to convert them",
            len(skipped),
            skipped[0],
        )
        files = json_files
    return [(file, file.parent.relative_to(path)) for file in files]


def _to_filename(session: str) -> str:
    return "".join(character if character.isalnum() or character in " -" else "_" for character in session)[:100] or "_"


def _read_existing(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise UsageError(f"{path}: cannot be replaced ({error.strerror}); choose another `output_directory`") from None
