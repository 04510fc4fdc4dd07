"""The `rolecall` command: its subcommands, and how errors become messages and exit statuses."""

import errno
import io
import os
import sys
from typing import Annotated

import typer

from rolecall.cli import lattice, lm, roles, voices
from rolecall.cli.convert import convert_transcripts
from rolecall.cli.live import live
from rolecall.cli.redact import redact_transcripts
from rolecall.cli.report import report
from rolecall.cli.reporting import ReportingGroup, get_exit_status, reporter
from rolecall.cli.score import score
from rolecall.cli.search import search
from rolecall.cli.serve import serve
from rolecall.cli.transcribe import DashedFilenameCommand, transcribe
from rolecall.errors import RolecallError, StorageError

app = typer.Typer(
    help="Turn recorded conversations into transcripts that say who said what, in which role.",
    cls=ReportingGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(cls=DashedFilenameCommand)(transcribe)
app.command()(live)
app.command("convert")(convert_transcripts)
app.command("redact")(redact_transcripts)
app.command()(search)
app.command()(report)
app.command()(score)
app.add_typer(roles.app, name="roles")
app.add_typer(voices.app, name="voices")
app.add_typer(lm.app, name="lm")
app.add_typer(lattice.app, name="lattice")
app.command()(serve)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"rolecall {version('rolecall')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows, redirected output would use the ANSI code page
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except RolecallError as error:
        reporter.report_error(error)
        sys.exit(get_exit_status(error))
    except OSError as error:  # other writes raise StorageError, so this one was to standard output
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # otherwise Python flushes again at exit
        reporter.report_error(StorageError(f"standard output: cannot write ({error.strerror}); free some space"))
        sys.exit(1)
