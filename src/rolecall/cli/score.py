"""`rolecall score`."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rolecall.errors import FormatError

if TYPE_CHECKING:
    from rolecall.scoring.report import Report

logger = logging.getLogger(__name__)
_MAX_LISTED_SESSIONS = 5


def score(
    reference: Annotated[Path, typer.Argument(help="The reference transcript in any format, or a directory of them.")],
    hypothesis: Annotated[Path, typer.Argument(help="The transcript to score, or a directory of them.")],
    language: Annotated[str, typer.Option(metavar="CODE", help="The language by whose rules text is compared.")] = "en",
    collar: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="Leave this out of DER on each side of a reference boundary."),
    ] = 0.0,
    skip_missing: Annotated[
        bool, typer.Option("--skip-missing", help="Leave out sessions that the hypothesis lacks.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts and rates as JSON.")] = False,
) -> None:
    """Count a transcript's errors in words, speakers and roles."""
    from rolecall.formats.directories import read_file_or_directory

    reference_segments, hypothesis_segments = read_file_or_directory(reference), read_file_or_directory(hypothesis)
    if not reference_segments:
        raise FormatError(f"{reference}: the reference is empty; give one that contains words or turns")

    from rolecall.scoring import report

    result = report.score(
        reference_segments, hypothesis_segments, language=language, collar=collar, skip_missing=skip_missing
    )
    if not (result.wer or result.der or result.mr):
        raise FormatError(
            f"{reference} and {hypothesis} have nothing to compare; both need words, or both need speakers with times"
        )
    if result.missing:
        treatment = "left out" if skip_missing else "counted as silence (--skip-missing leaves them out)"
        logger.warning("sessions missing from the hypothesis, %s: %s", treatment, _format_sessions(result.missing))
    if result.unscored:
        logger.warning("sessions missing from the reference, not scored: %s", _format_sessions(result.unscored))
    typer.echo(_format_json(result) if as_json else "\n".join(_format_lines(result)))


def _format_sessions(names: tuple[str, ...]) -> str:
    omitted_count = len(names) - _MAX_LISTED_SESSIONS
    return ", ".join(names[:_MAX_LISTED_SESSIONS]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _format_json(report: Report) -> str:
    document = asdict(report)
    for name in ("wer", "cpwer", "der", "mr"):
        if metric := getattr(report, name):
            document[name]["rate"] = metric.rate
    return json.dumps(document, indent=2)


def _format_lines(report: Report) -> Iterator[str]:
    for name, errors in (("WER", report.wer), ("cpWER", report.cpwer)):
        if errors:
            edits = f"{errors.substitutions} substituted, {errors.deletions} deleted, {errors.insertions} inserted"
            yield f"{name:5} {errors.rate:7.2%}  {edits} in {errors.length} words"
    if der := report.der:
        breakdown = f"{der.missed:.1f} s missed, {der.false_alarm:.1f} s false alarm, {der.confusion:.1f} s confused"
        yield f"DER   {der.rate:7.2%}  {breakdown} in {der.length:.1f} s"
    if mr := report.mr:
        decimals, unit = (1, "s") if report.mr_unit == "seconds" else (0, "words")
        yield f"MR    {mr.rate:7.2%}  {mr.wrong:.{decimals}f} of {mr.length:.{decimals}f} {unit} under the wrong role"
    if report.sessions > 1:
        yield f"{report.sessions} sessions"
