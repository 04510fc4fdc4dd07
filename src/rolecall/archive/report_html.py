"""A report as one HTML page without scripts or external resources."""

import hashlib
from base64 import b64encode
from itertools import islice
from pathlib import Path

from rolecall.archive import charts
from rolecall.archive.records import Outcome
from rolecall.archive.report import TALK_METRICS, Group, Report
from rolecall.formats.labels import format_timestamp

_STYLE = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
REPORT_STYLE_SOURCE = f"'sha256-{b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"
"""The Content Security Policy source that allows the page's style sheet."""

_MAX_TABLE_ROWS = 1000
_MAX_CHART_SERIES = 8


def render_page(report: Report) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["clock"] = _format_clock
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    roles = [group for group in report.groups if not group.speaker]
    speakers = [group for group in report.groups if group.speaker]
    failures = [
        (recording, verdict)
        for recording in report.recordings
        for verdict in recording.verdicts
        if verdict.outcome is Outcome.FAILED
    ]
    page = template.render(
        report=report,
        style=_STYLE,
        style_source=REPORT_STYLE_SOURCE,
        geometry=charts,
        talk_metrics=TALK_METRICS,
        rule_metrics=report.rule_metrics,
        roles=roles,
        speakers=speakers,
        role_charts=_build_charts(report, roles),
        speaker_charts=_build_charts(report, speakers),
        failures=failures,
        total_duration=sum(recording.duration for recording in report.recordings),
        max_rows=_MAX_TABLE_ROWS,
    )
    return page.encode(errors="replace")


def _build_charts(report: Report, groups: list[Group]) -> tuple[list[Group], list[charts.Chart]]:
    """Return the groups that are plotted, and their charts."""
    periods = {group: report.periods[group] for group in islice(groups, _MAX_CHART_SERIES)}
    pass_rates = (metric._replace(title=f"{metric.title}: pass rate") for metric in report.rule_metrics)
    built = (charts.build_chart(metric, periods) for metric in (*TALK_METRICS, *pass_rates))
    return list(periods), [chart for chart in built if chart]


def _format_clock(seconds: float) -> str:
    return format_timestamp(seconds, 1, hours=seconds >= 3600).partition(".")[0]
