"""An Excel workbook with a row per turn, and the columns of the CSV format."""

import io
import zipfile
from collections.abc import Sequence

from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.writer.excel import ExcelWriter

from rolecall.errors import FormatError
from rolecall.formats.xml_packages import FIXED_TIMESTAMP, reset_zip_timestamps, sanitize_xml_text
from rolecall.transcript import Segment, Transcript

_COLUMN_WIDTHS = {"session": 24, "start": 9, "end": 9, "speaker": 16, "role": 14, "text": 100}
_MAX_ROWS, _MAX_CELL_LENGTH = 1_048_576, 32_767


def render(transcript: Transcript) -> bytes:
    return render_segments(transcript.segments())


def render_segments(segments: Sequence[Segment]) -> bytes:
    if len(segments) >= _MAX_ROWS or any(len(segment.text) > _MAX_CELL_LENGTH for segment in segments):
        raise FormatError(f"Excel holds {_MAX_ROWS - 1:,} turns of {_MAX_CELL_LENGTH:,} characters; write CSV instead")
    workbook = Workbook(write_only=True)
    workbook.properties.creator = "Rolecall"
    workbook.properties.created = workbook.properties.modified = FIXED_TIMESTAMP
    sheet = workbook.create_sheet("Turns")
    sheet.freeze_panes, sheet.auto_filter.ref = "A2", f"A1:F{len(segments) + 1}"
    for letter, width in zip("ABCDEF", _COLUMN_WIDTHS.values(), strict=True):
        sheet.column_dimensions[letter].width = width
    bold, wrapped = Font(bold=True), Alignment(wrap_text=True)

    def create_text_cell(text: str) -> Cell:
        cell = WriteOnlyCell(sheet, sanitize_xml_text(text))
        cell.data_type = "s"  # otherwise "=1+1" is a formula
        return cell

    header = [create_text_cell(name) for name in _COLUMN_WIDTHS]
    for cell in header:
        cell.font = bold
    sheet.append(header)
    for segment in segments:
        session, *texts = map(create_text_cell, (segment.session, segment.speaker, segment.role or "", segment.text))
        texts[-1].alignment = wrapped
        sheet.append([session, segment.start, segment.end, *texts])
    ExcelWriter(workbook, zipfile.ZipFile(package := io.BytesIO(), "w")).save()  # Workbook.save sets `modified`
    return reset_zip_timestamps(package)
