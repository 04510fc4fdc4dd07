"""The run of `rolecall live`: streaming until the source ends or a signal arrives, and saving the transcript."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from rolecall.batch.task import OUTPUT_EXTENSIONS, render_output
from rolecall.cli.live_view import open_view
from rolecall.cli.reporting import reporter
from rolecall.errors import StorageError
from rolecall.formats import render_bytes
from rolecall.live import Event, LiveStream
from rolecall.live.sources import LiveSource
from rolecall.transcript import Transcript
from rolecall.utils.files import replace_atomically, translate_storage_errors

logger = logging.getLogger(__name__)

_AUDIO_FORMATS = ("html", "wav")
_AUTOSAVE_INTERVAL_SECONDS = 15.0
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class TranscriptFiles:
    """One output file for each format, under a name that no existing file has."""

    def __init__(self, output_directory: Path, name: str, formats: Sequence[str]) -> None:
        with translate_storage_errors(output_directory):
            output_directory.mkdir(parents=True, exist_ok=True)
            if not os.access(output_directory, os.W_OK):
                raise PermissionError("permission denied")
        if all(format in _AUDIO_FORMATS for format in formats):  # these cannot be written until the end
            formats = [*formats, "txt"]
        for self.name in chain([name], (f"{name}-{number}" for number in count(2))):
            self.paths = {format: output_directory / (self.name + OUTPUT_EXTENSIONS[format]) for format in formats}
            if not any(map(os.path.lexists, self.paths.values())):
                break

    def save_live(self, transcript: Transcript) -> None:
        """Write the formats that need no audio."""
        for format in self.paths.keys() - _AUDIO_FORMATS:
            self._write_file(format, render_bytes(transcript, format))

    def save_closed(self, transcript: Transcript, stream: LiveStream) -> None:
        for format in self.paths:
            self._write_file(format, render_output(transcript, format, stream.finish_audio(), False))

    def _write_file(self, format: str, content: bytes) -> None:
        with replace_atomically(self.paths[format]) as temporary_path:
            temporary_path.write_bytes(content)


@contextmanager
def _catch_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second Ctrl-C raises KeyboardInterrupt as usual."""
    is_stopped = threading.Event()

    def handle_signal(number: int, _frame: object) -> None:
        if is_stopped.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        is_stopped.set()

    previous_handlers = {number: signal.signal(number, handle_signal) for number in _STOP_SIGNALS}
    try:
        yield is_stopped
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def transcribe_source(source: LiveSource, stream: LiveStream, files: TranscriptFiles, *, as_json: bool) -> None:
    """Show the events of `source`. However that ends, the final turns are saved before the offline pipeline runs."""
    paths = ", ".join(map(str, files.paths.values()))
    save_time = time.monotonic()
    with _catch_stop_signals() as is_stopped, open_view(as_json=as_json) as show_events:

        def show_or_stop(events: list[Event]) -> None:
            try:
                show_events(events)
            except OSError:  # the pipe or the terminal has closed
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                is_stopped.set()

        logger.info("Listening. Ctrl-C ends the transcript and saves it.")
        try:
            for audio in source.read_audio(is_stopped):
                show_or_stop(stream.push(audio))
                if time.monotonic() - save_time >= _AUTOSAVE_INTERVAL_SECONDS:
                    save_time = time.monotonic()
                    with suppress(StorageError):  # the last save reports it
                        files.save_live(stream.get_transcript())
            show_or_stop(stream.flush())
        finally:
            files.save_live(stream.get_transcript())
    with reporter.show_progress() as update_progress:
        transcript = stream.close(lambda fraction: update_progress("Finalizing (Ctrl-C keeps the live text)", fraction))
    files.save_closed(transcript, stream)
    for note in (*transcript.notes, *filter(None, [source.warning])):
        logger.warning("%s", note)
    logger.info("Saved %s", paths)
