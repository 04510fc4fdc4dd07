"""Transcript readers and writers. Each format is one module, imported on first use."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from rolecall.errors import UsageError
from rolecall.formats.timing_marks import add_timing_marks
from rolecall.transcript import Segment, Transcript

EXTENSIONS = {
    "txt": ".txt",
    "json": ".json",
    "seglst": ".seglst.json",
    "srt": ".srt",
    "vtt": ".vtt",
    "rttm": ".rttm",
    "ctm": ".ctm",
    "stm": ".stm",
    "textgrid": ".TextGrid",
    "csv": ".csv",
    "html": ".html",
    "docx": ".docx",
    "xlsx": ".xlsx",
    "eaf": ".eaf",
    "cha": ".cha",
}
"""The file extension of each format that `render_bytes` writes."""
BINARY_MEDIA_TYPES = {
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
"""The media type of each format that is not text."""
_TIMING_MARK_FORMATS = ("txt", "csv", "docx", "xlsx")


def parse_formats(values: Iterable[str], choices: Iterable[str] = EXTENSIONS) -> list[str]:
    """Return the distinct format names in `values`, each of which is a list such as "txt, .SRT"."""
    names = [name.lstrip(".") for name in " ".join(values).lower().replace(",", " ").split()]
    for name in names or [""]:
        if name not in choices:
            raise UsageError(f"there is no format {name!r}; choose from {', '.join(choices)}")
    return list(dict.fromkeys(names))


def render(transcript: Transcript, format: str, *, show_pauses: bool = False) -> str:
    """Return the file content of `transcript` in the text format `format`, a key of `EXTENSIONS`. Save it as UTF-8."""
    if format in BINARY_MEDIA_TYPES:
        raise UsageError(f"`format` {format!r} is binary; call `render_bytes`")
    return render_bytes(transcript, format, show_pauses=show_pauses).decode()


def render_bytes(transcript: Transcript, format: str, *, show_pauses: bool = False) -> bytes:
    """Return the file content of `transcript` in any `format` of `EXTENSIONS`.

    `show_pauses` marks pauses and overlaps in txt, csv, docx, xlsx and cha.
    """
    if format not in EXTENSIONS:
        raise UsageError(f"unknown `format` {format!r}; choose from {', '.join(EXTENSIONS)}")
    writer = import_module(f"{__name__}.{format}")
    if show_pauses and format in _TIMING_MARK_FORMATS:
        transcript = add_timing_marks(transcript)
    content: str | bytes = writer.render(transcript, show_pauses) if format == "cha" else writer.render(transcript)
    return content.encode() if isinstance(content, str) else content


def render_sheet(segments: Sequence[Segment], format: str) -> bytes:
    """Return one table of the `segments` of any number of transcripts. `format` is "xlsx" or "csv"."""
    if format not in ("xlsx", "csv"):
        raise UsageError(f"a sheet's `format` is xlsx or csv, not {format!r}")
    content: str | bytes = import_module(f"{__name__}.{format}").render_segments(segments)
    return content.encode() if isinstance(content, str) else content


def read_segments(path: Path | str) -> list[Segment]:
    """Return the entries of the transcript file `path`, of any format, in file order.

    The session defaults to the file name without its extension, and the speaker to "". Raises `FormatError`.
    """
    from rolecall.formats import reading

    return reading.read_segments(Path(path))


def read_transcript(path: Path | str) -> Transcript:
    """Return the complete transcript in the "json" format file `path`. Raises `FormatError`."""
    from rolecall.formats import reading

    return reading.read_transcript(Path(path))
