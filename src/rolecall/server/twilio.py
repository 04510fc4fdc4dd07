"""Twilio Media Streams. Nothing is sent back: the call is followed through /api/streams, and kept as a recording."""

import hmac
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from rolecall.live.g711 import G711_SAMPLE_RATE, decode_g711
from rolecall.server.live_recordings import LiveRecordings
from rolecall.server.live_socket import BlockingSocket, StreamError, describe_validation_error
from rolecall.server.service import UploadOptions
from rolecall.server.twilio_tracks import TrackAligner

_MAX_INVALID_MESSAGES = 50
"""In a row. Fewer are skipped."""
type _Track = Literal["inbound", "outbound"]


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, val_json_bytes="base64")


class _MediaFormat(_Model):
    encoding: Literal["audio/x-mulaw"] = "audio/x-mulaw"
    sample_rate: Literal[8000] = 8000


class _Start(_Model):
    call_sid: str = Field(pattern=r"^[\w-]{1,100}$")
    tracks: set[_Track] = Field(min_length=1)
    custom_parameters: dict[str, Any] = {}
    media_format: _MediaFormat = _MediaFormat()


class _Media(_Model):
    track: _Track = "inbound"
    chunk: NonNegativeInt = 0
    timestamp: NonNegativeInt
    payload: bytes


class _StartMessage(_Model):
    event: Literal["start"]
    start: _Start


class _MediaMessage(_Model):
    event: Literal["media"]
    media: _Media


class _OtherMessage(_Model):
    event: Literal["connected", "stop", "dtmf", "mark"]


type _Message = Annotated[_StartMessage | _MediaMessage | _OtherMessage, Field(discriminator="event")]
_MESSAGE_ADAPTER = TypeAdapter[_Message](_Message)


def is_valid_signature(signature: str, auth_token: str, hosts: Iterable[str], target: str) -> bool:
    """Check X-Twilio-Signature against the URL of `target`, a path and query, on each of the server's public `hosts`.

    The signed URL may differ from the requested one by the default port or a trailing slash.
    """
    urls = (
        f"{scheme}://{host.removesuffix(':443')}{port}{target.removesuffix('/')}{slash}"
        for scheme in ("wss", "https", "ws")
        for host in hosts
        for port in ("", ":443")
        for slash in ("", "/")
    )
    digests = (b64encode(hmac.digest(auth_token.encode(), url.encode(errors="replace"), "sha1")) for url in urls)
    return any(hmac.compare_digest(digest, signature.encode(errors="replace")) for digest in digests)


def run_media_stream(socket: BlockingSocket, recordings: LiveRecordings) -> None:
    """With both tracks, inbound is channel 0. The TwiML parameters are read as `UploadOptions`."""
    messages = _parse_messages(socket)
    start = next((message.start for message in messages if isinstance(message, _StartMessage)), None)
    if start is None:
        return
    tracks, form = sorted(start.tracks), UploadOptions.model_validate(start.custom_parameters)
    aligner = TrackAligner(len(tracks))
    with recordings.record(start.call_sid, form, G711_SAMPLE_RATE, len(tracks)) as recording:
        try:
            for media in (message.media for message in messages if isinstance(message, _MediaMessage)):
                if media.track in tracks:
                    samples = decode_g711(media.payload, "mulaw")
                    audio = aligner.add_frame(tracks.index(media.track), media.chunk, media.timestamp, samples)
                    recording.push(audio)
                    socket.check_duration(recording.stream.duration)
        finally:
            recording.push(aligner.flush())


def _parse_messages(socket: BlockingSocket) -> Iterator[_Message]:
    """Yield the valid messages before "stop"."""
    invalid_count = 0
    for data in socket.receive_messages():
        try:
            message = _MESSAGE_ADAPTER.validate_json(data)
        except ValidationError as error:
            invalid_count += 1
            path, description = describe_validation_error(error)
            if invalid_count >= _MAX_INVALID_MESSAGES or path.startswith("start.start."):
                raise StreamError(description, "invalid_event") from None
            continue
        if message.event == "stop":
            return
        invalid_count = 0
        yield message
