"""Showing a live transcript on standard output."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rolecall.formats.labels import format_timestamp
from rolecall.live.events import Endpoint, Event, Final, LabelledTurn, Partial, Revision, serialize_event

type EventHandler = Callable[[Sequence[Event]], None]

_COLORS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_REVISABLE_TURNS = 6
_LABEL_WIDTH = 22


def describe_revisions(revisions: Sequence[Revision], labels: dict[int, str]) -> list[str]:
    """Return one line for each change of label among `revisions`. `labels` has the printed label of each turn."""
    times: dict[tuple[str, str], list[str]] = {}
    for revision in revisions:
        times.setdefault((labels[revision.index], revision.label), []).append(_format_time(revision.turn.start))
        labels[revision.index] = revision.label
    return [
        f"{old} at {starts[0]}{f' and {len(starts) - 1} more' if starts[1:] else ''} is now {new}"
        for (old, new), starts in times.items()
    ]


def _format_time(seconds: float) -> str:
    return format_timestamp(seconds, 1, hours=seconds >= 3600)


class LineView:
    """For a pipe: a line for each final turn, and a line in parentheses for each revision."""

    def __init__(self) -> None:
        self._labels: dict[int, str] = {}

    def show_events(self, events: Sequence[Event]) -> None:
        revisions = []
        for event in events:
            if isinstance(event, Revision):
                revisions.append(event)
            elif isinstance(event, Final):
                self._labels[event.index] = event.label
                print(f"[{_format_time(event.turn.start)}] {event.label}: {event.turn.text}", flush=True)
        for line in describe_revisions(revisions, self._labels):
            print(f"({line})", flush=True)


class TerminalView:
    """Redraws the latest turns and the partials in place. Older turns scroll up, and their revisions are noted."""

    def __init__(self, display: Live) -> None:
        self._display = display
        self._recent: dict[int, LabelledTurn] = {}
        self._printed_labels: dict[int, str] = {}
        self._partials: dict[int, Partial] = {}

    def show_events(self, events: Sequence[Event]) -> None:
        late_revisions = []
        for event in events:
            match event:
                case Revision() if event.index in self._printed_labels:
                    late_revisions.append(event)
                case Final() | Revision():
                    self._recent[event.index] = event
                case Partial():
                    self._partials[event.channel] = event
                case Endpoint():
                    self._partials.pop(event.channel, None)
        console = self._display.console
        for line in describe_revisions(late_revisions, self._printed_labels):
            console.print(Text(f"({line})", "dim"))
        while len(self._recent) > _REVISABLE_TURNS or (self._recent and self._is_too_tall()):
            oldest = self._recent.pop(next(iter(self._recent)))
            self._printed_labels[oldest.index] = oldest.label
            console.print(_build_table([oldest], []))
        if events:
            self._display.update(self._build_current_table(), refresh=True)

    def _build_current_table(self) -> Table:
        return _build_table(list(self._recent.values()), list(self._partials.values()))

    def _is_too_tall(self) -> bool:
        console = self._display.console
        return len(console.render_lines(self._build_current_table())) >= console.height


def _build_table(turns: Sequence[LabelledTurn], partials: Sequence[Partial]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(width=_LABEL_WIDTH)
    table.add_column(overflow="fold")
    for event in turns:
        color = _COLORS[(int(event.turn.speaker.split()[-1]) - 1) % len(_COLORS)]
        table.add_row(_format_time(event.turn.start), Text(event.label, f"bold {color}"), Text(event.turn.text))
    for partial in partials:
        table.add_row(_format_time(partial.start), Text("…", "dim"), Text(partial.text, "dim italic"))
    return table


def _print_json_lines(events: Sequence[Event]) -> None:
    for event in events:
        print(json.dumps(serialize_event(event)), flush=True)


@contextmanager
def open_view(*, as_json: bool) -> Iterator[EventHandler]:
    if as_json or not sys.stdout.isatty():
        yield _print_json_lines if as_json else LineView().show_events
        return
    with Live(console=Console(), auto_refresh=False, redirect_stderr=False) as display:
        yield TerminalView(display).show_events
