"""A response that keeps its connection busy while a long job runs, and cancels the job if the client disconnects."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rolecall.server.errors import to_api_error

_logger = logging.getLogger(__name__)

_MAX_INTERVAL_SECONDS = 50.0
"""Under the read timeout of common proxies, which is 60 s."""
_MIN_INTERVAL_SECONDS = 0.1
_TIMEOUT_HEADER = "x-stainless-read-timeout"
"""OpenAI's Python client states its read timeout, in seconds."""
_INTERVALS_PER_TIMEOUT = 3


class Padding(NamedTuple):
    """Bytes that a format's parsers ignore: `filler` may be repeated after `prefix`, with which every body starts."""

    media_type: str
    filler: bytes
    prefix: bytes = b""


class KeepAliveResponse(Response):
    """Sends the response that `job` returns. If that takes longer than one interval, it sends 200 and `padding` first.

    A later failure can no longer change the status. It becomes an error event in an event stream, and otherwise
    aborts the connection, so that no client takes it for a transcript.
    """

    def __init__(self, job: Future[Response], cancel_job: Callable[[], None], padding: Padding) -> None:
        super().__init__()
        self._job, self._cancel_job, self._padding = job, cancel_job, padding

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_body(body: bytes, more_body: bool = True) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": more_body})

        result, disconnect = asyncio.wrap_future(self._job), asyncio.ensure_future(receive())
        interval_seconds, has_started = _get_interval_seconds(Headers(scope=scope)), False
        try:
            while not result.done():
                await asyncio.wait((result, disconnect), timeout=interval_seconds, return_when=asyncio.FIRST_COMPLETED)
                if disconnect.done():
                    if has_started:
                        return
                    raise ClientDisconnect
                if not result.done():
                    if not has_started:
                        headers = [(b"content-type", self._padding.media_type.encode()), (b"x-accel-buffering", b"no")]
                        await send({"type": "http.response.start", "status": 200, "headers": headers})
                        await send_body(self._padding.prefix)
                        has_started = True
                    await send_body(self._padding.filler)
        finally:
            disconnect.cancel()
            if not result.done():
                self._cancel_job()
                self._job.cancel()
            await asyncio.gather(result, return_exceptions=True)  # the upload must stay open while a thread reads it
        if not has_started:
            await result.result()(scope, receive, send)
        elif (error := result.exception()) is None:
            await send_body(bytes(result.result().body).removeprefix(self._padding.prefix), more_body=False)
        else:
            _logger.error("a transcription failed after its response had started: %r", error)
            body = bytes(to_api_error(error).to_response().body)
            if self._padding.media_type.startswith("text/event-stream"):
                await send_body(b"data: " + body + b"\n\n", more_body=False)
            else:
                await send_body(body)  # Uvicorn closes the connection of an incomplete response


def _get_interval_seconds(headers: Headers) -> float:
    try:
        interval_seconds = float(headers.get(_TIMEOUT_HEADER, "inf")) / _INTERVALS_PER_TIMEOUT
    except ValueError:
        return _MAX_INTERVAL_SECONDS
    return max(_MIN_INTERVAL_SECONDS, min(_MAX_INTERVAL_SECONDS, interval_seconds))
