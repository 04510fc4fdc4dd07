"""OpenAI's Realtime transcription protocol. Nothing of a session is stored."""

from contextlib import ExitStack, suppress
from typing import Any, Literal

from pydantic import ValidationError

from rolecall.errors import UsageError
from rolecall.formats.terms import load_terms
from rolecall.live import LiveStream
from rolecall.live.g711 import decode_g711
from rolecall.server.admission import MEGABYTE
from rolecall.server.live_socket import BlockingSocket, StreamError, describe_validation_error
from rolecall.server.realtime_items import ItemWriter, generate_id
from rolecall.server.realtime_session import (
    CLIENT_EVENT_ADAPTER,
    LIVE_EVENTS,
    AudioAppend,
    BufferCommand,
    EventHeader,
    ServerVad,
    Session,
    SessionUpdate,
    Transcription,
)
from rolecall.server.service import Service, UploadOptions

MAX_MESSAGE_BYTES = 21 * MEGABYTE
"""Holds OpenAI's largest append: 15 MiB in base64."""


def format_error(error: StreamError, param: str | None = None, event_id: str | None = None) -> dict[str, Any]:
    error_type = "server_error" if error.code == "server_error" else "invalid_request_error"
    detail = {"type": error_type, "code": error.code, "message": str(error), "param": param, "event_id": event_id}
    return {"type": "error", "event_id": generate_id("event"), "error": detail}


class RealtimeConnection:
    """An invalid event gets an `error` event, and leaves the session as it was."""

    def __init__(
        self, socket: BlockingSocket, service: Service, form: UploadOptions, *, is_trusted: bool, is_beta: bool
    ) -> None:
        self._socket, self._service, self._form = socket, service, form
        self._is_trusted, self._is_beta = is_trusted, is_beta
        self._id = generate_id("sess")
        self._writer = ItemWriter(self._send_event, is_beta=is_beta)
        self._arguments = self._build_stream_arguments(self._writer.session)
        self._exit_stack = ExitStack()
        self._stream: LiveStream | None = None

    def run(self) -> None:
        with self._exit_stack:
            self._send_session("created", self._is_beta)
            try:
                for data in self._socket.receive_messages():
                    self._handle_message(data)
                    if not self._socket.is_writable:
                        return
            except StreamError:
                self._flush_stream()
                raise

    @property
    def _seconds(self) -> float:
        return self._writer.time_offset + (self._stream.duration if self._stream else 0.0)

    def _handle_message(self, data: str | bytes) -> None:
        try:
            match event := CLIENT_EVENT_ADAPTER.validate_json(data):
                case AudioAppend():
                    self._append_audio(event.audio)
                case SessionUpdate():
                    self._update_session(event)
                case BufferCommand(type="input_audio_buffer.commit"):
                    self._commit_buffer(data)
                case BufferCommand():
                    self._clear_buffer()
        except ValidationError as error:
            path, message = describe_validation_error(error)
            self._reject_message(data, message, "invalid_value", path or None)
        except UsageError as error:
            self._reject_message(data, str(error), "invalid_value")

    def _reject_message(self, data: str | bytes, message: str, code: str, param: str | None = None) -> None:
        event_id = None
        with suppress(ValidationError):
            event_id = EventHeader.model_validate_json(data).event_id
        self._socket.send_json(format_error(StreamError(message[:500], code), param, event_id))

    def _append_audio(self, data: bytes) -> None:
        audio_format = self._writer.session.audio.input.format
        is_pcm = audio_format.type == "audio/pcm"
        second_bytes = audio_format.rate * (2 if is_pcm else 1)
        self._socket.check_duration(self._seconds + len(data) / second_bytes)
        if self._stream is None:
            self._stream = self._exit_stack.enter_context(self._service.transcriber.stream(**self._arguments))
        law: Literal["mulaw", "alaw"] = "mulaw" if audio_format.type == "audio/pcmu" else "alaw"
        for start in range(0, len(data), second_bytes):  # so that a long append's first items are sent early
            piece = data[start : start + second_bytes]
            if self._socket.is_writable:
                self._writer.write_events(self._stream.push(piece if is_pcm else decode_g711(piece, law)))

    def _commit_buffer(self, data: str | bytes) -> None:
        if self._seconds - self._writer.item_start < 1e-3:  # event times are rounded to milliseconds
            message = "the input audio buffer is empty; append audio before committing"
            return self._reject_message(data, message, "input_audio_buffer_commit_empty")
        item_id = self._writer.item_id
        if self._stream:
            self._writer.write_events(self._stream.flush(), precedes_commit=True)
        if self._writer.item_id == item_id:  # turn detection has not committed it
            self._writer.commit_item(self._seconds)

    def _clear_buffer(self) -> None:
        if self._stream:
            self._stream.flush()
        self._writer.discard_item(self._seconds)
        self._send_event("input_audio_buffer.cleared")

    def _flush_stream(self) -> None:
        if self._stream:
            self._writer.write_events(self._stream.flush())

    def _update_session(self, event: SessionUpdate) -> None:
        is_beta = event.type == "transcription_session.update"
        current = self._writer.session
        session = current.apply_beta_update(event.session) if is_beta else current.apply_update(event.session)
        arguments = self._build_stream_arguments(session)
        if (session.audio.input.turn_detection is None) != (current.audio.input.turn_detection is None):
            self._flush_stream()
        if arguments != self._arguments:
            self._flush_stream()
            self._writer.time_offset, self._stream = self._seconds, None
            self._exit_stack.close()
        self._writer.session, self._arguments = session, arguments
        self._send_session("updated", is_beta)

    def _build_stream_arguments(self, session: Session) -> dict[str, Any]:
        """Return validated arguments for `Transcriber.stream`."""
        settings = session.audio.input
        transcription, form = settings.transcription or Transcription(), self._form
        languages = [transcription.language] if transcription.language else transcription.languages or []
        if len(languages) == 1:
            form = form.model_copy(update={"language": languages[0]})
        arguments = self._service.resolve_api_options(form, self._is_trusted)
        if transcription.keywords:
            server_terms = load_terms(self._service.transcriber.options.vocabulary or ()) if self._is_trusted else []
            arguments["vocabulary"] = [*load_terms(transcription.keywords), *server_terms]
        return arguments | {
            "sample_rate": settings.format.rate,
            "partials": LIVE_EVENTS in (session.include or ()),
            "endpoint_seconds": (settings.turn_detection or ServerVad()).endpoint_seconds,
        }

    def _send_session(self, action: str, is_beta: bool) -> None:
        session = self._writer.session
        fields = session.to_beta_fields() if is_beta else session.model_dump()
        header = {"id": self._id, "object": "realtime.transcription_session"}
        self._send_event(f"{'transcription_session' if is_beta else 'session'}.{action}", session=header | fields)

    def _send_event(self, event_type: str, /, **fields: Any) -> None:
        self._socket.send_json({"type": event_type, "event_id": generate_id("event")} | fields)
