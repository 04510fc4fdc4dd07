"""`rolecall convert`."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rolecall.errors import UsageError
from rolecall.formats import BINARY_MEDIA_TYPES, EXTENSIONS, parse_formats

logger = logging.getLogger(__name__)


def convert_transcripts(
    transcripts: Annotated[
        list[Path], Argument(metavar="TRANSCRIPT", help="Saved transcripts, best in JSON, or directories of them.")
    ],
    output_directory: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", readable=False, help="Write files here, instead of printing."),
    ] = None,
    formats: Annotated[
        list[str] | None,
        Option("--format", "-f", metavar="LIST", help=f"Any of {', '.join(EXTENSIONS)}, with commas.  [default: txt]"),
    ] = None,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", readable=False, help="Write all turns to one .xlsx or .csv file.")
    ] = None,
    numbers: Annotated[str | None, Option(metavar="FORM", help="digits or spoken.  [default: as saved]")] = None,
    style: Annotated[str, Option(metavar="NAME", help="verbatim, or clean to drop fillers and repeats.")] = "verbatim",
    show_pauses: Annotated[
        bool, Option("--show-pauses", help="Mark pauses and overlaps in txt, docx, csv, xlsx and cha.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Also replace files that have been edited.")] = False,
) -> None:
    """Write saved transcripts in other formats, or as one sheet."""
    from rolecall.batch.conversion import Converter, TextOptions
    from rolecall.presentation import check_text_options

    options = TextOptions(numbers and numbers.lower(), style.lower(), show_pauses)
    check_text_options("digits" if options.numbers is None else options.numbers, options.style)
    format_names = parse_formats(formats or ["txt"])
    if output_directory and output_directory.suffix.lower() in (".xlsx", ".csv") and not output_directory.is_dir():
        raise UsageError(f"`output_directory` is a directory; for one table, use `sheet={output_directory}`")
    if sheet and formats and not output_directory:
        raise UsageError("`formats` needs `output_directory`; the format of `sheet` is its extension")
    converter = Converter(transcripts, options, overwrite=overwrite)
    if output_directory or sheet:
        converter.write_outputs(format_names, output_directory, sheet)
        logger.info("Wrote %d file(s).", converter.written_count)
    else:
        if format_names[0] in BINARY_MEDIA_TYPES and sys.stdout.isatty():
            raise UsageError(f"{format_names[0]} is a binary format; add -o DIR to write a file")
        loaded = list(converter.iter_transcripts()) if len(converter.sources) == 1 else None
        if loaded is None or len(loaded) > 1 or len(format_names) > 1:
            raise UsageError("several files cannot share standard output; add -o DIR to write each, or use `sheet`")
        sys.stdout.buffer.writelines(options.render(transcript, format_names[0]) for _, _, transcript in loaded)
    if output_directory and output_directory.is_dir():
        from rolecall.archive.directory import purge_index

        purge_index(output_directory)
    raise typer.Exit(1 if converter.failure_count else 0)
