"""A report's file formats, and recognising a report among other files."""

import zipfile
from contextlib import suppress
from pathlib import Path

from rolecall.archive import report_html, report_sheets
from rolecall.archive.report import Report
from rolecall.errors import UsageError

_RENDERERS = {"html": report_html.render_page, "xlsx": report_sheets.render_workbook, "csv": report_sheets.render_csv}
_HEAD_BYTES = 4096


def render_report(report: Report, format: str) -> bytes:
    """Return the content of a file in `format`: "html", "xlsx" or "csv"."""
    if format not in _RENDERERS:
        raise UsageError(f"unknown `format` {format!r}; choose from {', '.join(_RENDERERS)}")
    return _RENDERERS[format](report)


def get_report_format(path: Path) -> str:
    format = path.suffix.lower().removeprefix(".")
    if format not in _RENDERERS:
        raise UsageError(f"{path}: not the name of a report; end `output` with .html, .xlsx or .csv")
    return format


def is_report(path: Path) -> bool:
    """Whether `render_report` wrote `path`."""
    with suppress(OSError, KeyError, zipfile.BadZipFile):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as workbook, workbook.open("docProps/core.xml") as properties:
                return f">{report_sheets.GENERATOR}<".encode() in properties.read(_HEAD_BYTES)
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            head = file.read(_HEAD_BYTES)
        is_page = f'<meta name="generator" content="{report_sheets.GENERATOR}">' in head
        return is_page or head.startswith(",".join(report_sheets.RECORDING_COLUMNS))
    return False
