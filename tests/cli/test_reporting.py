import logging
import subprocess
import sys
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from rolecall.cli.reporting import ReportingGroup
from tests.cli.helpers import ROLECALL_COMMAND, list_imported_packages

logger = logging.getLogger("rolecall.test")
app = typer.Typer(cls=ReportingGroup)


@app.command()
def warn(
    message: str,
    min_speakers: int = 1,
    output_directory: Annotated[str, typer.Option("-o", "--output")] = "",
    group: Annotated[bool, typer.Option("--group")] = False,
    learn: bool = True,
):
    logger.warning(message)


@app.command()
def inform(message: str):
    logger.info(message)


@app.command()
def log_exception():
    logger.error("job failed", exc_info=IndexError("off by one"))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`min_speakers` must be at least 1, not 0", "--min-speakers must be at least 1, not 0"),
        ("`output_directory` or `output`", "--output or --output"),
        ("`min_speakers=2`, `output='a b'`", "--min-speakers 2, --output a b"),
        ("`group=True`, `group=False`, `learn=False`", "--group, no --group, --no-learn"),
        ("`threads`, `message`, `rolecall voices add`, group", "`threads`, `message`, `rolecall voices add`, group"),
        ("100% a\nb\x1b[2J caf\udce9.wav", "100% a\\nb\\x1b[2J caf\ufffd.wav"),
    ],
)
def test_warning_is_one_line_with_flags(message, expected):
    assert CliRunner().invoke(app, ["warn", message]).stderr == f"rolecall: {expected}\n"


def test_flags_come_from_running_command_only():
    CliRunner().invoke(app, ["warn", "first"])
    assert CliRunner().invoke(app, ["inform", "`min_speakers`"]).stderr == "`min_speakers`\n"


def test_logged_exception_is_printed():
    assert CliRunner().invoke(app, ["log-exception"]).stderr == "rolecall: job failed\nIndexError: off by one\n"


def test_logger_is_restored_after_command():
    package_logger = logging.getLogger("rolecall")
    expected = list(package_logger.handlers), package_logger.level, package_logger.propagate
    CliRunner().invoke(app, ["warn", "message"])
    assert (package_logger.handlers, package_logger.level, package_logger.propagate) == expected


@pytest.mark.parametrize("subcommand", ["", "transcribe", "voices refine"])
def test_help_imports_no_heavy_package(subcommand):
    command = [sys.executable, "-X", "importtime", *ROLECALL_COMMAND[1:], *subcommand.split(), "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    packages = list_imported_packages(result.stderr)
    assert result.stdout.startswith("Usage:") and "typer" in packages
    assert not packages & {"numpy", "pydantic", "pydantic_core", "rich"}
