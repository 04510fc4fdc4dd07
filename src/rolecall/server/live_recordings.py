"""Streams that are kept as recordings, and whose transcript can be followed while they last."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rolecall.live import Endpoint, Event, Final, LiveStream, Partial, Revision, serialize_event
from rolecall.live.ingest import SPILL_EXTENSION, AudioPiece
from rolecall.server.service import Service, UploadOptions

_RETENTION_SECONDS = 30.0
"""An ended stream can be read this long, so that a client that polls gets its last turns."""


class LiveRecording:
    """The stream's thread writes, and request threads read."""

    def __init__(self, stream: LiveStream) -> None:
        self.id, self.stream = secrets.token_hex(16), stream
        self.recording_id: str | None = None
        """In the store, once the stream has ended."""
        self.end_time: float | None = None
        self._turn_events: list[dict[str, Any]] = []
        self._partials: dict[int, dict[str, Any]] = {}

    def push(self, audio: AudioPiece) -> list[Event]:
        return self._log_events(self.stream.push(audio))

    def flush(self) -> list[Event]:
        return self._log_events(self.stream.flush())

    def describe(self) -> dict[str, Any]:
        state = {"ended": self.end_time is not None, "recording": self.recording_id}
        return {"id": self.id, "name": self.stream.name, "duration": self.stream.duration} | state

    def read_events(self, first_index: int) -> dict[str, Any]:
        description, events = self.describe(), self._turn_events[first_index:]
        return description | {"events": events, "partials": [*self._partials.copy().values()]}

    def _log_events(self, events: Iterable[Event]) -> list[Event]:
        for event in events:
            match event:
                case Final() | Revision():
                    self._turn_events.append(serialize_event(event))
                case Partial():
                    self._partials[event.channel] = serialize_event(event)
                case Endpoint():
                    self._partials.pop(event.channel, None)
        return list(events)


class LiveRecordings:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._recordings: dict[str, LiveRecording] = {}

    def list_recordings(self) -> list[LiveRecording]:
        self._drop_expired()
        return list(self._recordings.copy().values())

    @contextmanager
    def record(self, name: str, form: UploadOptions, sample_rate: int, channel_count: int) -> Iterator[LiveRecording]:
        """Yield a new stream. However the block ends, its audio is stored and queued for the offline pipeline."""
        service = self._service
        options = service.resolve_options(form)
        arguments = {"sample_rate": sample_rate, "channels": channel_count, "library": service.library.directory}
        with service.transcriber.stream(name=name, **arguments, **options) as stream:
            recording = LiveRecording(stream)
            self._drop_expired()
            self._recordings[recording.id] = recording
            try:
                yield recording
            finally:
                try:
                    self._store_audio(recording, options)
                finally:
                    recording.end_time = time.monotonic()

    def _store_audio(self, recording: LiveRecording, options: dict[str, Any]) -> None:
        stream = recording.stream
        try:
            recording.flush()
        finally:
            if stream.duration:
                record = self._service.store.add_recording(
                    stream.name + SPILL_EXTENSION, options, stream.finish_audio()
                )
                recording.recording_id = record.id
                self._service.worker.wake()

    def _drop_expired(self) -> None:
        for recording in self._recordings.copy().values():
            if recording.end_time is not None and time.monotonic() - recording.end_time > _RETENTION_SECONDS:
                self._recordings.pop(recording.id, None)
