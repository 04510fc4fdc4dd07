"""Word documents and Excel workbooks, converted to the text that the other readers parse."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

from rolecall.formats.csv import has_header
from rolecall.formats.fields import ParseError, collapse_whitespace

ZIP_MAGIC = b"PK\3\4"
_MAX_UNPACKED_BYTES = 200_000_000
_MAX_COLUMNS = 200
_CLOCK_CELL = re.compile(r"[\[(]?\d+:\d\d[\d:.,]*(?: ?[-\N{EN DASH}>]+ ?[\d:.,]+)?[\])]?")
_HOURS_AND_MINUTES_FORMAT = re.compile(r"(?i)hh?:mm(?!:)")
_OUTSIDE_TEXT_BOX = "not(ancestor::w:txbxContent)"
# python-docx and openpyxl pass on whatever the ZIP and XML parsers, or their own attribute access, raise.
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, LookupError, ValueError, TypeError, AttributeError, OverflowError),
)


class TextPart(NamedTuple):
    """A text file, a document or a worksheet. A worksheet's line numbers are its row numbers."""

    text: str
    name: str = ""
    is_table: bool = False
    """True if `text` is known to be tab-separated."""


def extract_parts(data: bytes) -> list[TextPart]:
    """Return the text of the .docx file `data`, or of each visible, non-empty worksheet of an .xlsx file."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            directories = {name.partition("/")[0] for name in archive.namelist()}
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes > _MAX_UNPACKED_BYTES:
            raise ParseError(0, f"unpacks to over {_MAX_UNPACKED_BYTES // 10**6} MB; save it as CSV or plain text")
        if "word" in directories:
            return [_extract_document(data)]
        if "xl" in directories:
            return _extract_worksheets(data)
    except _CORRUPTION_ERRORS as error:
        raise ParseError(0, "not a text file, and a corrupt .docx or .xlsx; save it as CSV or plain text") from error
    raise ParseError(0, "not a text file, .docx or .xlsx; save it as one of those, or as CSV")


def _extract_document(data: bytes) -> TextPart:
    """Return the tables that have a transcript's header if there are any, and otherwise all text."""
    import docx

    body = docx.Document(io.BytesIO(data)).element.body
    lines, transcript_tables = [], []
    for block in body.xpath(f"(.//w:p | .//w:tbl)[not(ancestor::w:tbl) and {_OUTSIDE_TEXT_BOX}]"):
        if block.tag.endswith("}p"):
            lines.append(_get_paragraph_text(block))
            continue
        rows = [
            [collapse_whitespace(" ".join(map(_get_paragraph_text, cell.xpath(".//w:p")))) for cell in row.tc_lst]
            for row in block.tr_lst
        ]
        if has_header(table := _join_cells(rows)):
            transcript_tables.append(table)
        lines += map(_format_dialogue_row, rows)
    return TextPart("".join(transcript_tables), is_table=True) if transcript_tables else TextPart("\n".join(lines))


def _get_paragraph_text(paragraph: Any) -> str:
    """Return the text with tracked changes accepted. python-docx's `text` omits tracked insertions."""
    runs = paragraph.xpath(f".//w:r[not(ancestor::w:del or ancestor::w:moveFrom) and {_OUTSIDE_TEXT_BOX}]")
    return "".join(run.text for run in runs)


def _format_dialogue_row(cells: list[str]) -> str:
    """Write a headerless row, whose last cell is the text, as "[times] label: text"."""
    *leading, text = cells or [""]
    times = [cell.strip("[]()") for cell in leading if _CLOCK_CELL.fullmatch(cell)]
    labels = [cell for cell in leading if any(map(str.isalpha, cell))]
    return (f"[{' - '.join(times[:2])}] " if times else "") + (f"{labels[0].rstrip(':')}: " if labels else "") + text


def _extract_worksheets(data: bytes) -> list[TextPart]:
    import openpyxl

    parts = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about unsupported styles and extensions
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers declare a range that is too small
            rows = [list(map(_format_cell, row[:_MAX_COLUMNS])) for row in sheet.iter_rows()]
            if sheet.sheet_state == "visible" and any(map(any, rows)):
                is_table = any(sum(map(bool, cells)) > 1 for cells in rows)
                width = max(map(len, rows))
                rows = [cells + [""] * (width - len(cells)) for cells in rows]
                text = _join_cells(rows) if is_table else "\n".join(map("".join, rows))
                parts.append(TextPart(text, sheet.title, is_table))
    return parts


def _format_cell(cell: Any) -> str:
    """Return a time as it is displayed: Excel stores a typed 1:05 as 1 h 5 min, and shows "1:05"."""
    value = cell.value
    if isinstance(value, time):
        value = datetime.combine(datetime.min, value) - datetime.min
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        clock = f"{int(minutes // 60)}:{int(minutes % 60):02d}"
        return clock if _HOURS_AND_MINUTES_FORMAT.match(cell.number_format) else f"{clock}:{seconds:06.3f}"
    return "" if value is None else collapse_whitespace(str(value))


def _join_cells(rows: Iterable[list[str]]) -> str:
    output = io.StringIO()
    csv.writer(output, delimiter="\t", lineterminator="\n").writerows(rows)
    return output.getvalue()
