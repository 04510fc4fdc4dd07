"""Messages and progress on standard error.

Code under `rolecall` logs through `logging`, and names Python parameters in backticks. The reporter prints each record
on one line, with the running command's flags in place of those parameters.
"""

import logging
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from rolecall.errors import UsageError

if TYPE_CHECKING:
    from rich.progress import Progress

MESSAGE_PREFIX = "rolecall: "
EXIT_INTERRUPTED = 130
_SPEED_ESTIMATE_SECONDS = 1800
_PARAMETER_PATTERN = re.compile(r"`(\w+)(?:=([^`]+))?`")


def get_exit_status(error: Exception) -> int:
    return 2 if isinstance(error, UsageError) else 1


def index_options(command: TyperCommand) -> dict[str, TyperOption]:
    """Map each option's parameter name, and each of its flags spelled as an identifier, to the option."""
    return {
        name.lstrip("-").replace("-", "_"): option
        for option in command.params
        if isinstance(option, TyperOption)
        for name in (option.name or "", *option.opts)
    }


def substitute_flags(message: str, options: Mapping[str, TyperOption]) -> str:
    """Replace each backticked parameter that is in `options` with its flag, and leave any other unchanged.

    `min_speakers` becomes --min-speakers, `channel=0` --channel 0, `group=True` --group and `learn=False` --no-learn.
    """

    def format_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in options:
            return match[0]
        option = options[name]
        flag = max(option.opts, key=len)
        if value is None or (option.is_flag and value == "True"):
            return flag
        if option.is_flag and value == "False":
            return option.secondary_opts[0] if option.secondary_opts else f"no {flag}"
        return f"{flag} {value.strip('\'"')}"

    return _PARAMETER_PATTERN.sub(format_flag, message)


def _escape_text(text: str) -> str:
    """Escape the line breaks and terminal codes, and replace the undecodable bytes, that a file name may contain."""
    decoded = os.fsencode(text).decode(errors="replace") if re.search("[\udc80-\udcff]", text) else text
    return re.sub("[\0-\x1f]", lambda match: repr(match[0])[1:-1], decoded)


class Reporter(logging.Handler):
    """Prints log records, and on a terminal a progress bar below them. Thread-safe.

    Warnings and errors get `MESSAGE_PREFIX`. Rich is imported only to draw a bar, since its import is slow.
    """

    def __init__(self) -> None:
        super().__init__()
        self._options: dict[str, TyperOption] = {}
        self._progress: Progress | None = None

    @property
    def is_terminal(self) -> bool:
        return sys.stderr.isatty()

    @contextmanager
    def capture_logs(self, command: TyperCommand) -> Iterator[None]:
        """Handle the package's log records while `command` runs. Its flags stay in effect for `report_error`."""
        self._options = index_options(command)
        logger = logging.getLogger("rolecall")
        level, propagate = logger.level, logger.propagate
        logger.addHandler(self)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        try:
            yield
        finally:
            logger.removeHandler(self)
            logger.setLevel(level)
            logger.propagate = propagate

    def emit(self, record: logging.LogRecord) -> None:
        self._print_line(record.getMessage(), MESSAGE_PREFIX if record.levelno >= logging.WARNING else "")
        if record.exc_info and record.exc_info[1]:
            traceback.print_exception(record.exc_info[1])

    def report_error(self, error: Exception) -> None:
        self._print_line(str(error), MESSAGE_PREFIX)

    @contextmanager
    def show_progress(self, *, estimate_remaining: bool = True) -> Iterator[Callable[[str, float], None]]:
        """Yield a callback that takes a description and the completed fraction, in [0, 1].

        The bar shows the remaining time, or without `estimate_remaining` the elapsed time. Only a terminal gets one.
        """
        if not self.is_terminal:
            yield lambda description, fraction: None
            return

        from rich import console, progress

        remaining_columns = progress.TimeRemainingColumn(), progress.TextColumn("left")
        bar = self._progress = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            *(remaining_columns if estimate_remaining else [progress.TimeElapsedColumn()]),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=4,
            speed_estimate_period=_SPEED_ESTIMATE_SECONDS,
        )
        task_id = bar.add_task("", total=1.0)
        bar_lock = threading.Lock()

        def update_progress(description: str, fraction: float) -> None:
            with bar_lock:
                if self._progress is bar:  # a worker thread may still call after an interrupt has closed the bar
                    bar.update(task_id, description=_escape_text(description), completed=fraction)
                    bar.start()  # not earlier, since the first run's model download draws its own bar

        try:
            yield update_progress
        finally:
            with bar_lock:
                self._progress = None
                if bar.live.is_started:
                    bar.stop()

    def _print_line(self, message: str, prefix: str) -> None:
        line = prefix + _escape_text(substitute_flags(message, self._options))
        if self._progress:
            self._progress.console.out(line, highlight=False)
        else:
            with suppress(BrokenPipeError):  # a closed standard error is no reason to stop the work
                print(line, file=sys.stderr, flush=True)


reporter = Reporter()


class ReportingGroup(TyperGroup):
    """A command group that attaches `reporter` for the duration of the subcommand that it runs."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, remaining_args = super().resolve_command(ctx, args)
        if isinstance(command, TyperCommand):
            ctx.with_resource(reporter.capture_logs(command))
        return name, command, remaining_args

    def get_help_option(self, ctx: Any) -> TyperOption | None:
        """Typer validates the default None with Pydantic, whose import would slow down every subcommand's --help."""
        if option := super().get_help_option(ctx):
            option.default = False
        return option
