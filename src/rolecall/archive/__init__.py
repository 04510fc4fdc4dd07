"""Search, rules and reports over many transcripts: in an output directory, or in a store that pushes its changes."""

from rolecall.archive.directory import DirectoryArchive
from rolecall.archive.index import ArchiveIndex
from rolecall.archive.records import (
    Filters,
    Hit,
    IndexedRecording,
    IndexInput,
    Outcome,
    RecordingPage,
    SearchResult,
    SpeakerMetrics,
    Verdict,
    parse_date,
)
from rolecall.archive.report import Report, build_report
from rolecall.archive.report_files import render_report
from rolecall.archive.report_html import REPORT_STYLE_SOURCE
from rolecall.archive.rules import EXAMPLE_RULES, Rule, parse_rules, read_rules
from rolecall.archive.sources import iter_transcript_files, read_archived_transcripts
from rolecall.archive.verdicts import check_rules

__all__ = [
    "EXAMPLE_RULES",
    "REPORT_STYLE_SOURCE",
    "ArchiveIndex",
    "DirectoryArchive",
    "Filters",
    "Hit",
    "IndexInput",
    "IndexedRecording",
    "Outcome",
    "RecordingPage",
    "Report",
    "Rule",
    "SearchResult",
    "SpeakerMetrics",
    "Verdict",
    "build_report",
    "check_rules",
    "iter_transcript_files",
    "parse_date",
    "parse_rules",
    "read_archived_transcripts",
    "read_rules",
    "render_report",
]
