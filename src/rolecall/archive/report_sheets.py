"""A report as a workbook, or as CSV with a row per recording and speaker."""

import csv
import io
from collections.abc import Iterator
from datetime import date
from itertools import islice
from typing import NamedTuple

from rolecall.archive.records import IndexedRecording, Outcome, SpeakerMetrics
from rolecall.archive.report import TALK_METRICS, Report, Totals
from rolecall.errors import UsageError

GENERATOR = "Rolecall report"
RECORDING_COLUMNS = ("recording", "date", "duration", "longest_silence", "speaker", "role")

_SPEAKER_COLUMNS = (
    "talk_time",
    "talk_share",
    "words",
    "words_per_minute",
    "interruptions",
    "questions",
    "backchannels",
)
_MAX_SHEET_ROWS, _MAX_SHEET_LINKS = 1_048_576, 65_000
_COLUMN_WIDTH, _TEXT_COLUMN_WIDTH = 20, 80


class _Moment(NamedTuple):
    """A cell that shows `seconds`, and links to that time in the recording `key`."""

    key: str
    seconds: float


class _Fraction(NamedTuple):
    """A cell that is shown as a percentage."""

    value: float


type _Row = list[str | float | date | _Moment | _Fraction | None]


def render_csv(report: Report) -> bytes:
    from rolecall.formats.csv import escape_cell

    def format_cell(cell: object) -> object:
        return escape_cell(cell) if isinstance(cell, str) else cell[-1] if isinstance(cell, tuple) else cell

    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(format_cell, row) for row in _list_recording_rows(report))
    text = output.getvalue()
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", errors="replace")  # Excel needs the byte order mark


def render_workbook(report: Report) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import Cell, WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    from rolecall.formats.xml_packages import sanitize_xml_text

    sheets = {
        "Summary": _list_summary_rows(report),
        "Over time": _list_period_rows(report),
        **({"Rules": _list_rule_rows(report), "Failed checks": _list_failure_rows(report)} if report.rules else {}),
        "Recordings": _list_recording_rows(report),
    }
    workbook = Workbook(write_only=True)
    workbook.properties.creator = GENERATOR
    link_count = 0

    def create_cell(value: str | float | date | _Moment | _Fraction | None) -> Cell | float | date | None:
        nonlocal link_count
        if not isinstance(value, str | tuple):
            return value
        cell = WriteOnlyCell(sheet, sanitize_xml_text(value) if isinstance(value, str) else value[-1])
        if isinstance(value, str):
            cell.data_type = "s"  # otherwise "=1+1" is a formula
        elif isinstance(value, _Fraction):
            cell.number_format = "0.0%"
        elif link_count < _MAX_SHEET_LINKS and (url := report.get_link(*value)):
            cell.hyperlink, cell.style = url, "Hyperlink"
            link_count += 1
        return cell

    for title, rows in sheets.items():
        header, *body = islice(rows, _MAX_SHEET_ROWS + 1)
        if len(body) >= _MAX_SHEET_ROWS:
            raise UsageError(
                f"the sheet {title!r} exceeds {_MAX_SHEET_ROWS:,} rows; narrow it with `since` and `until`"
            )
        sheet, link_count = workbook.create_sheet(title), 0
        sheet.freeze_panes, sheet.auto_filter.ref = "B2", f"A1:{get_column_letter(len(header))}{len(body) + 1}"
        header_cells = list(map(create_cell, header))
        for number, (name, cell) in enumerate(zip(header, header_cells, strict=True), 1):
            width = _TEXT_COLUMN_WIDTH if name in ("text", "Condition") else max(_COLUMN_WIDTH, len(str(name)) + 4)
            sheet.column_dimensions[get_column_letter(number)].width = width
            if isinstance(cell, Cell):
                cell.font = Font(bold=True)
        sheet.append(header_cells)
        for row in body:
            sheet.append(list(map(create_cell, row)))
    workbook.save(output := io.BytesIO())
    return output.getvalue()


def _list_metric_titles(report: Report) -> _Row:
    return [metric.title for metric in (*TALK_METRICS, *report.rule_metrics)]


def _list_metric_cells(report: Report, totals: Totals) -> _Row:
    values = ((metric, metric.compute(totals)) for metric in (*TALK_METRICS, *report.rule_metrics))
    return [
        None if value is None else _Fraction(value) if metric.is_fraction else round(value, 2)
        for metric, value in values
    ]


def _list_summary_rows(report: Report) -> Iterator[_Row]:
    yield ["Speaker", "Role", *_list_metric_titles(report)]
    for group, totals in report.groups.items():
        yield [group.speaker or "(all)", group.role, *_list_metric_cells(report, totals)]


def _list_period_rows(report: Report) -> Iterator[_Row]:
    yield ["Speaker", "Role", report.period_unit.capitalize(), *_list_metric_titles(report)]
    for group, periods in report.periods.items():
        for period, totals in periods.items():
            yield [group.speaker or "(all)", group.role, period, *_list_metric_cells(report, totals)]


def _list_rule_rows(report: Report) -> Iterator[_Row]:
    yield ["Rule", "Condition", "Passed", "Failed", "Not applicable", "Pass rate"]
    for rule in report.rules:
        passed, failed = (
            report.overall.outcome_counts[rule.name, outcome] for outcome in (Outcome.PASSED, Outcome.FAILED)
        )
        rate = report.overall.get_pass_rate(rule.name)
        counts = passed, failed, len(report.recordings) - passed - failed
        yield [rule.name, rule.describe(), *counts, None if rate is None else _Fraction(rate)]


def _list_failure_rows(report: Report) -> Iterator[_Row]:
    yield ["recording", "date", "rule", "speaker", "time", "text"]
    for recording in report.recordings:
        for verdict in recording.verdicts:
            if verdict.outcome is Outcome.FAILED:
                moment = None if verdict.time is None else _Moment(recording.key, verdict.time)
                yield [recording.name, recording.recorded_at, verdict.rule, verdict.speaker, moment, verdict.text]


def _list_recording_rows(report: Report) -> Iterator[_Row]:
    """A verdict is in the row of the speaker who is held to it; "not applicable" is in all the recording's rows."""
    yield [
        *RECORDING_COLUMNS,
        *_SPEAKER_COLUMNS,
        *(name for rule in report.rules for name in (rule.name, f"{rule.name} time")),
    ]
    for recording in report.recordings:
        for speaker in recording.speakers or (SpeakerMetrics("", None, 0.0, 0, 0, 0, 0),):
            row = _list_speaker_cells(recording, speaker)
            for verdict in recording.verdicts:
                if verdict.speaker in (speaker.name, None):
                    row += [
                        str(verdict.outcome),
                        None if verdict.time is None else _Moment(recording.key, verdict.time),
                    ]
                else:
                    row += [None, None]
            yield row


def _list_speaker_cells(recording: IndexedRecording, speaker: SpeakerMetrics) -> _Row:
    totals = Totals()
    totals.add_recording(recording, [speaker])
    share, pace = totals.talk_share, totals.words_per_minute
    return [
        *(recording.name, recording.recorded_at, round(recording.duration, 2), recording.longest_silence),
        *(speaker.name, speaker.role, speaker.talk_time),
        None if share is None else _Fraction(round(share, 3)),
        speaker.word_count,
        None if pace is None else round(pace, 1),
        *(speaker.interruption_count, speaker.question_count, speaker.backchannel_count),
    ]
