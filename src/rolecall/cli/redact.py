"""`rolecall redact`: mask saved transcripts, and silence their audio, without recognising again."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rolecall.errors import ModelError, RolecallError
from rolecall.formats import EXTENSIONS, parse_formats

_logger = logging.getLogger(__name__)


def redact_transcripts(
    transcripts: Annotated[
        list[Path], Argument(metavar="TRANSCRIPT", help="JSON transcripts from `transcribe -f json`, or directories.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", readable=False, help="Write the copies here.")],
    audio: Annotated[
        Path | None, Option(metavar="FILE_OR_DIR", help="The recording, or a directory of them, for wav and html.")
    ] = None,
    formats: Annotated[
        list[str] | None,
        Option(
            "--format",
            "-f",
            metavar="LIST",
            help=f"Any of {', '.join(EXTENSIONS)}, wav.  [default: txt, json, and wav with --audio]",
        ),
    ] = None,
    redact_only: Annotated[
        list[str] | None,
        Option(metavar="KINDS", help="Any of name, address, phone, card, account, number, birthdate, email, password."),
    ] = None,
    redact_terms: Annotated[
        Path | None, Option(metavar="FILE", help="Also mask these terms, one on each line.")
    ] = None,
) -> None:
    """Write redacted copies of saved transcripts and of their audio."""
    from rolecall.archive.directory import purge_index
    from rolecall.batch.saved_redaction import list_redaction_tasks, run_redaction_task
    from rolecall.formats.terms import read_terms
    from rolecall.redaction import RedactionConfig, parse_kinds

    config = RedactionConfig(parse_kinds(redact_only), tuple(read_terms(redact_terms)) if redact_terms else ())
    selected = parse_formats(formats or ["txt,json,wav" if audio else "txt,json"], [*EXTENSIONS, "wav"])
    tasks = list_redaction_tasks(transcripts, audio)
    failure_count = 0
    for task in tasks:
        try:
            for note in run_redaction_task(task, config, output, selected).notes:
                _logger.warning("%s: %s", task.path, note)
        except RolecallError as error:
            if len(tasks) == 1 or isinstance(error, ModelError):
                raise
            _logger.error("%s", error)
            failure_count += 1
    purge_index(output)
    _logger.info("Redacted %d of %d transcripts into %s", len(tasks) - failure_count, len(tasks), output)
    if failure_count:
        raise Exit(1)
