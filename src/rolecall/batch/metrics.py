"""The metrics table: one CSV row of speaker statistics per recording and speaker."""

import csv
import io
from collections.abc import Iterable
from dataclasses import asdict, fields

from rolecall.formats.csv import escape_cell
from rolecall.scoring.speaker_statistics import SpeakerStatistics, compute_speaker_statistics
from rolecall.transcript import Transcript

MetricsRow = dict[str, str | float | None]

_COLUMNS = [
    "recording",
    "source",
    "duration",
    "language",
    "speaker",
    "role",
    *(field.name for field in fields(SpeakerStatistics)),
]


def build_metrics_rows(transcript: Transcript) -> list[MetricsRow]:
    """Return one row per speaker. A recording without speech gets one row, so that the table lists it."""
    common_cells: MetricsRow = {"duration": round(transcript.duration, 3), "language": transcript.language}
    roles = {speaker.name: speaker.role for speaker in transcript.speakers}
    return [
        common_cells | {"speaker": name, "role": roles.get(name)} | asdict(statistics)
        for name, statistics in compute_speaker_statistics(transcript).items()
    ] or [common_cells]


def render_metrics_table(rows: Iterable[MetricsRow]) -> bytes:
    output = io.StringIO()
    writer = csv.DictWriter(output, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({name: escape_cell(cell) if isinstance(cell, str) else cell for name, cell in row.items()})
    text = output.getvalue()
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the byte order mark
