"""Admission control: limits on the queue length, the live streams, the request size and the read timeout."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rolecall.server.errors import ApiError

MEGABYTE = 1_000_000
_UPLOAD_PATHS = ("/v1/audio/transcriptions", "/api/recordings")
_MAX_NON_UPLOAD_BYTES = 64 * MEGABYTE
"""Enough for a correction that replaces every word of the longest recording."""
_RETRY_HEADERS = {"retry-after": "5"}
_STREAMS_PER_CORE = 4


@dataclass(frozen=True, slots=True)
class Limits:
    max_upload_bytes: int
    max_jobs: int
    """Counts recordings that are being uploaded, streamed, queued or transcribed."""
    read_timeout_seconds: float = 60
    """An upload or a stream that sends no data for this long is ended, which releases its queue slot."""
    max_streams: int | None = None
    """Open WebSockets. None allows _STREAMS_PER_CORE for each core."""
    max_stream_seconds: float = 4 * 3600
    """Limits both a stream's audio and the time for which it is open."""

    @property
    def stream_capacity(self) -> int:
        return self.max_streams or _STREAMS_PER_CORE * (os.process_cpu_count() or 1)


class QueueSlots:
    """An upload or a stream holds a slot until it ends, and a stored recording until it is transcribed."""

    def __init__(self, capacity: int, count_stored_jobs: Callable[[], int]) -> None:
        self.capacity, self._count_stored_jobs = capacity, count_stored_jobs
        self._upload_count = 0

    @property
    def used_count(self) -> int:
        return self._upload_count + self._count_stored_jobs()

    def check_capacity(self) -> None:
        if self.used_count >= self.capacity:
            message = f"the queue is full ({self.capacity} recordings); retry later"
            raise ApiError(429, message, "queue_full", headers=_RETRY_HEADERS)

    @contextmanager
    def reserve_slot(self) -> Iterator[None]:
        """Hold a slot, or raise a 429. Not thread-safe: call it only from the event loop."""
        self.check_capacity()
        self._upload_count += 1
        try:
            yield
        finally:
            self._upload_count -= 1


class AdmissionMiddleware:
    """Rejects requests that exceed the `Limits`, before reading the body where possible."""

    def __init__(self, app: ASGIApp, limits: Limits, slots: QueueSlots) -> None:
        self._app, self._limits, self._slots = app, limits, slots
        self._stream_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await self._admit_stream(scope, receive, send)
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_upload = scope["method"] == "POST" and scope["path"] in _UPLOAD_PATHS
        max_bytes = self._limits.max_upload_bytes if is_upload else _MAX_NON_UPLOAD_BYTES
        body = _LimitedBodyReader(receive, max_bytes, self._limits.read_timeout_seconds)
        try:
            body.check_size(int(Headers(scope=scope).get("content-length", 0)))
            if not is_upload:
                return await self._app(scope, body.receive, send)
            with self._slots.reserve_slot():
                await self._app(scope, body.receive, send)
        except ApiError as error:
            await error.to_response()(scope, receive, send)

    async def _admit_stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Deny the handshake with a 429 if there is no room. `live_socket` enforces the limits of an open stream."""
        try:
            if self._stream_count >= self._limits.stream_capacity:
                message = f"the limit of {self._limits.stream_capacity} live streams is reached; retry later"
                raise ApiError(429, message, "too_many_streams", headers=_RETRY_HEADERS)
            self._slots.check_capacity()
        except ApiError as error:
            return await error.to_response()(scope, receive, send)
        self._stream_count += 1
        try:
            with self._slots.reserve_slot():
                await self._app(scope, receive, send)
        finally:
            self._stream_count -= 1


class _LimitedBodyReader:
    def __init__(self, receive: Receive, max_bytes: int, timeout_seconds: float) -> None:
        self._receive, self._max_bytes, self._timeout_seconds = receive, max_bytes, timeout_seconds
        self._received_bytes = 0
        self._has_more_body = True

    def check_size(self, byte_count: int) -> None:
        if byte_count > self._max_bytes:
            message = f"the request exceeds the limit of {self._max_bytes / MEGABYTE:,g} MB"
            raise ApiError(413, f"{message}; compress or split the recording", "too_large")

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout(self._timeout_seconds if self._has_more_body else None):
                message = await self._receive()
        except TimeoutError:
            raise ApiError(408, f"the upload stalled for {self._timeout_seconds:g} s; retry", "stalled") from None
        self._has_more_body = message.get("more_body", False)
        self._received_bytes += len(message.get("body", b""))
        self.check_size(self._received_bytes)
        return message
