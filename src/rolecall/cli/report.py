"""`rolecall report`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from rolecall.cli.search import (
    DirectoryArgument,
    SinceOption,
    UntilOption,
    create_filters,
    open_archive,
    warn_of_unknown_labels,
)

logger = logging.getLogger(__name__)


def report(
    directory: DirectoryArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A .html, .xlsx or .csv file.")],
    rules: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of rules to check.")] = None,
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="Only recordings with this speaker.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
) -> None:
    """Summarise a directory of transcripts by role, by speaker and over time, and check rules."""
    from rolecall.archive import read_rules
    from rolecall.batch.manifest import read_sources

    parsed_rules = read_rules(rules) if rules else ()
    filters = create_filters(None, speaker, since, until)
    with open_archive(directory) as archive:
        result = archive.write_report(output, parsed_rules, filters, read_sources(directory))
    warn_of_unknown_labels(archive.index, [role for rule in parsed_rules for role in (rule.role, rule.after_role)], [])
    for rule in parsed_rules:
        pass_rate, count = result.overall.get_pass_rate(rule.name), result.overall.get_checked_count(rule.name)
        logger.info(
            "%s: %s", rule.name, f"passed in {pass_rate:.1%} of {count}" if count else "applies to no recording"
        )
    logger.info("Wrote %s, on %d recording%s", output, len(result.recordings), "s" * (len(result.recordings) != 1))
