"""The routes of live transcription. The middleware has checked each socket's Host, Origin, key and admission."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, WebSocket
from pydantic import Field

from rolecall.live import serialize_event
from rolecall.server import realtime, twilio
from rolecall.server.access import AccessPolicy
from rolecall.server.errors import ApiError
from rolecall.server.live_recordings import LiveRecordings
from rolecall.server.live_socket import BlockingSocket, StreamError, serve_socket
from rolecall.server.service import Service, ServiceDependency, UploadOptions

WEBSOCKET_SETTINGS: dict[str, Any] = {
    "ws": "websockets-sansio",
    "ws_max_size": realtime.MAX_MESSAGE_BYTES,
    "ws_per_message_deflate": False,
    "ws_ping_timeout": None,  # a pong waits behind unread audio; the read timeout detects dead clients
}
"""For `uvicorn.Config`."""
_router = APIRouter(tags=["Live"])


class _RecordQuery(UploadOptions):
    sample_rate: int
    name: str | None = Field(None, pattern=r"^[^/\\\p{C}]{1,100}$")


def add_live_routes(app: FastAPI) -> None:
    """`app.state` must have `service` and `policy`."""
    app.state.live_recordings = LiveRecordings(app.state.service)
    app.include_router(_router)


@_router.get("/api/streams")
def list_streams(request: Request, service: ServiceDependency) -> dict[str, Any]:
    """Return the Twilio calls and browser recordings in progress, with the settings for a new one."""
    recordings = request.app.state.live_recordings.list_recordings()
    return {
        "streams": [recording.describe() for recording in recordings if recording.end_time is None],
        "packs": list(service.list_packs()),
        "redact": service.transcriber.options.redact,
    }


@_router.get("/api/streams/{id}")
def get_stream(request: Request, id: str, skip: Annotated[int, Query(ge=0)] = 0) -> dict[str, Any]:
    """Return a stream's finals and revisions after the first `skip`, and its current partials."""
    recordings: LiveRecordings = request.app.state.live_recordings
    for recording in recordings.list_recordings():
        if recording.id == id:
            return recording.read_events(skip)
    raise ApiError(404, "no stream has this id; one that has ended is among the recordings", "not_found")


@_router.websocket("/v1/realtime")
async def serve_realtime(websocket: WebSocket) -> None:
    """The query may hold the fields of `UploadOptions`."""
    service: Service = websocket.app.state.service
    is_beta = "realtime=v1" in websocket.headers.get("openai-beta", "")

    def run_protocol(socket: BlockingSocket) -> None:
        form = UploadOptions.model_validate(dict(websocket.query_params))
        realtime.RealtimeConnection(socket, service, form, is_trusted=websocket.state.is_trusted, is_beta=is_beta).run()

    await serve_socket(websocket, run_protocol, realtime.format_error, realtime.MAX_MESSAGE_BYTES)


@_router.websocket("/v1/twilio")
async def serve_twilio(websocket: WebSocket) -> None:
    """Twilio cannot send the API key, so its signature authenticates it."""
    policy: AccessPolicy = websocket.app.state.policy
    signature, hosts = websocket.headers.get("x-twilio-signature", ""), [websocket.url.netloc, *policy.allowed_hosts]
    target = websocket.url.path + (f"?{websocket.url.query}" if websocket.url.query else "")
    if not (policy.twilio_token and twilio.is_valid_signature(signature, policy.twilio_token, hosts, target)):
        message = "X-Twilio-Signature is missing or incorrect, or the server was started without TWILIO_AUTH_TOKEN"
        return await websocket.send_denial_response(ApiError(403, message, "invalid_signature").to_response())
    await serve_socket(
        websocket, partial(twilio.run_media_stream, recordings=websocket.app.state.live_recordings), None
    )


@_router.websocket("/api/record")
async def serve_recorder(websocket: WebSocket) -> None:
    """The Record page sends 16-bit mono PCM in binary messages, and then any text. It gets the stream's events."""
    recordings: LiveRecordings = websocket.app.state.live_recordings

    def run_protocol(socket: BlockingSocket) -> None:
        query = _RecordQuery.model_validate(dict(websocket.query_params))
        name = query.name or datetime.now().astimezone().strftime("Recording %Y-%m-%d %H-%M-%S")
        with recordings.record(name, query, query.sample_rate, 1) as recording:
            socket.send_json({"type": "started", "id": recording.id})
            for data in socket.receive_messages():
                for event in recording.push(data) if isinstance(data, bytes) else recording.flush():
                    socket.send_json(serialize_event(event))
                socket.check_duration(recording.stream.duration)
                if isinstance(data, str):
                    break
        socket.send_json({"type": "saved", "recording": recording.recording_id})

    def format_error(error: StreamError) -> dict[str, Any]:
        return {"type": "error", "message": str(error)}

    await serve_socket(websocket, run_protocol, format_error)
