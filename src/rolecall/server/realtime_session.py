"""The client's events and the session object of OpenAI's Realtime API, with the beta protocol's spelling."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, StringConstraints, TypeAdapter

from rolecall.live.g711 import G711_SAMPLE_RATE
from rolecall.live.stream import MAX_ENDPOINT_SECONDS, MIN_ENDPOINT_SECONDS

LOGPROBS = "item.input_audio_transcription.logprobs"
LIVE_EVENTS = "rolecall.events"
"""An `include` value for partials and revisions, which OpenAI's events cannot express."""
_EAGERNESS_SECONDS = {"high": 0.4, "medium": 0.8, "auto": 0.8, "low": 1.5}
_BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_BETA_FIELDS = {
    "input_audio_transcription": "transcription",
    "input_audio_noise_reduction": "noise_reduction",
    "turn_detection": "turn_detection",
}
_Text = Annotated[str, StringConstraints(max_length=10_000)]


class PcmFormat(BaseModel):
    type: Literal["audio/pcm"] = "audio/pcm"
    rate: Literal[24000] = 24000


class G711Format(BaseModel):
    type: Literal["audio/pcmu", "audio/pcma"]

    @property
    def rate(self) -> int:
        return G711_SAMPLE_RATE


class ServerVad(BaseModel):
    """Only `silence_duration_ms` has an effect."""

    type: Literal["server_vad"] = "server_vad"
    threshold: float = Field(default=0.5, ge=0, le=1)
    prefix_padding_ms: NonNegativeInt = 300
    silence_duration_ms: int = Field(default=500, ge=0, le=round(1000 * MAX_ENDPOINT_SECONDS))

    @property
    def endpoint_seconds(self) -> float:
        return max(self.silence_duration_ms / 1000, MIN_ENDPOINT_SECONDS)


class SemanticVad(BaseModel):
    type: Literal["semantic_vad"]
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"

    @property
    def endpoint_seconds(self) -> float:
        return _EAGERNESS_SECONDS[self.eagerness]


class Transcription(BaseModel):
    model: _Text | None = "rolecall"
    language: _Text | None = None
    languages: list[_Text] | None = Field(default=None, max_length=100)
    keywords: list[_Text] | None = Field(default=None, max_length=100)
    prompt: _Text | None = None


class AudioInput(BaseModel):
    format: PcmFormat | G711Format = Field(default=PcmFormat(), discriminator="type")
    transcription: Transcription | None = Transcription()
    noise_reduction: dict[Literal["type"], _Text] | None = None
    turn_detection: ServerVad | SemanticVad | None = Field(default=ServerVad(), discriminator="type")


class Audio(BaseModel):
    input: AudioInput = AudioInput()


class Session(BaseModel):
    type: Literal["transcription"] = "transcription"
    include: list[Literal["item.input_audio_transcription.logprobs", "rolecall.events"]] | None = None
    audio: Audio = Audio()

    def apply_update(self, update: dict[str, Any]) -> Session:
        """Return a copy in which the fields that `update` omits are unchanged. Raises ValidationError."""
        return Session.model_validate(_merge_fields(self.model_dump(), update))

    def apply_beta_update(self, update: dict[str, Any]) -> Session:
        fields = {name: update[beta_name] for beta_name, name in _BETA_FIELDS.items() if beta_name in update}
        if (name := update.get("input_audio_format")) is not None:
            fields["format"] = {"type": _BETA_FORMATS.get(str(name), name)}
        return self.apply_update({"audio": {"input": fields}, "include": update.get("include", self.include)})

    def to_beta_fields(self) -> dict[str, Any]:
        fields = self.audio.input.model_dump()
        format_name = next(name for name, value in _BETA_FORMATS.items() if value == self.audio.input.format.type)
        beta_fields = {beta_name: fields[name] for beta_name, name in _BETA_FIELDS.items()}
        return beta_fields | {"input_audio_format": format_name, "include": self.include}


def _merge_fields(current: Any, update: Any) -> Any:
    if not (isinstance(current, dict) and isinstance(update, dict)):
        return update
    return current | {key: _merge_fields(current.get(key), value) for key, value in update.items()}


class EventHeader(BaseModel):
    event_id: _Text | None = None


class SessionUpdate(EventHeader):
    type: Literal["session.update", "transcription_session.update"]
    session: dict[str, Any]


class AudioAppend(EventHeader):
    model_config = ConfigDict(val_json_bytes="base64")
    type: Literal["input_audio_buffer.append"]
    audio: bytes


class BufferCommand(EventHeader):
    type: Literal["input_audio_buffer.commit", "input_audio_buffer.clear"]


type ClientEvent = Annotated[SessionUpdate | AudioAppend | BufferCommand, Field(discriminator="type")]
CLIENT_EVENT_ADAPTER = TypeAdapter[ClientEvent](ClientEvent)
