"""A WebSocket with blocking calls and limits. Each stream runs in its own thread, so that none can stall another."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from starlette.status import (
    WS_1000_NORMAL_CLOSURE,
    WS_1008_POLICY_VIOLATION,
    WS_1009_MESSAGE_TOO_BIG,
    WS_1011_INTERNAL_ERROR,
)
from starlette.websockets import WebSocket, WebSocketDisconnect

from rolecall.errors import ModelError, RolecallError, StorageError
from rolecall.server.admission import MEGABYTE, Limits
from rolecall.server.errors import INTERNAL_ERROR_MESSAGE

_logger = logging.getLogger(__name__)

SUBPROTOCOL = "realtime"
_MAX_REASON_BYTES = 123


class StreamError(RolecallError):
    """A stream's failure, with a machine-readable `code`, and the status to close the socket with."""

    def __init__(self, message: str, code: str, close_status: int = WS_1008_POLICY_VIOLATION) -> None:
        super().__init__(message)
        self.code, self.close_status = code, close_status


def describe_validation_error(error: ValidationError) -> tuple[str, str]:
    """Return the path of the first invalid field, and a message that names it."""
    detail = error.errors()[0]
    path = ".".join(map(str, detail["loc"]))
    return path, f"{path or 'the message'}: {detail['msg']}"


class BlockingSocket:
    """Call its methods from the stream's thread."""

    def __init__(self, websocket: WebSocket, limits: Limits, max_message_bytes: int) -> None:
        self.is_writable = True
        """False once the client has gone or stopped reading. Messages that it has already sent can still be read."""
        self._websocket, self._limits, self._max_message_bytes = websocket, limits, max_message_bytes
        self._loop, self._start_time = asyncio.get_running_loop(), time.monotonic()

    def receive_messages(self) -> Iterator[str | bytes]:
        """Yield messages until the client disconnects. Raises StreamError past a limit."""
        while True:
            self.check_duration(time.monotonic() - self._start_time)
            try:
                message = self._run_with_timeout(self._websocket.receive())
            except TimeoutError:
                raise StreamError(f"no message for {self._limits.read_timeout_seconds:g} s", "stalled") from None
            if message["type"] == "websocket.disconnect":
                self.is_writable = False
                return
            data = message.get("text") or message.get("bytes") or ""
            if len(data) > self._max_message_bytes:
                text = f"a message exceeds the limit of {self._max_message_bytes / MEGABYTE:g} MB; send shorter pieces"
                raise StreamError(text, "too_large", WS_1009_MESSAGE_TOO_BIG)
            yield data

    def check_duration(self, seconds: float) -> None:
        if seconds > self._limits.max_stream_seconds:
            limit = f"{self._limits.max_stream_seconds / 60:g} minutes"
            raise StreamError(f"the stream exceeds the limit of {limit}; open another", "session_expired")

    def send_json(self, message: dict[str, Any]) -> None:
        if self.is_writable:
            try:
                self._run_with_timeout(self._websocket.send_text(json.dumps(message)))
            except WebSocketDisconnect, RuntimeError, OSError:  # TimeoutError is an OSError
                self.is_writable = False

    def _run_with_timeout[Result](self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        limited = asyncio.wait_for(coroutine, self._limits.read_timeout_seconds)
        return asyncio.run_coroutine_threadsafe(limited, self._loop).result()


async def serve_socket(
    websocket: WebSocket,
    run_protocol: Callable[[BlockingSocket], None],
    format_error: Callable[[StreamError], dict[str, Any]] | None,
    max_message_bytes: int = MEGABYTE,
) -> None:
    """Accept `websocket`, call `run_protocol` in a new thread, and close with the cause of any failure.

    `format_error` builds the message that precedes such a close. With None, nothing is sent.
    """
    await websocket.accept(SUBPROTOCOL if SUBPROTOCOL in websocket.scope["subprotocols"] else None)
    socket = BlockingSocket(websocket, websocket.app.state.service.limits, max_message_bytes)

    def run_to_close() -> tuple[int, str]:
        try:
            run_protocol(socket)
        except Exception as error:
            failure = _to_stream_error(error)
            if format_error is None:
                _logger.warning("%s: a stream ended early: %s", websocket.scope["path"], failure)
            else:
                socket.send_json(format_error(failure))
            return failure.close_status, str(failure)
        return WS_1000_NORMAL_CLOSURE, ""

    executor = ThreadPoolExecutor(1, "stream")
    closing = executor.submit(run_to_close)
    executor.shutdown(wait=False)
    status, reason = await asyncio.wrap_future(closing)
    if socket.is_writable:
        with suppress(WebSocketDisconnect, RuntimeError, OSError):
            await websocket.close(status, reason.encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore"))


def _to_stream_error(error: Exception) -> StreamError:
    match error:
        case StreamError():
            return error
        case ValidationError():
            return StreamError(describe_validation_error(error)[1], "invalid_value")
        case ModelError() | StorageError():
            return StreamError(str(error), "server_error", WS_1011_INTERNAL_ERROR)
        case RolecallError():
            return StreamError(str(error), "invalid_value")
    _logger.error("a live stream failed", exc_info=error)
    return StreamError(INTERNAL_ERROR_MESSAGE, "server_error", WS_1011_INTERNAL_ERROR)
