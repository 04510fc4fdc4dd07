"""OpenAI's `POST /v1/audio/transcriptions`.

An upload is spooled to an unlinked temporary file, so it does not outlive the request, even if the server is killed.
"""

import io
import threading
from base64 import b64decode
from contextlib import suppress
from pathlib import PurePath
from typing import IO, Annotated, Any, Literal, cast

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response
from pydantic import Field, ValidationInfo, field_validator, model_validator

from rolecall.errors import AudioError
from rolecall.formats.terms import load_terms
from rolecall.server import responses
from rolecall.server.errors import ApiError
from rolecall.server.keep_alive import KeepAliveResponse
from rolecall.server.known_speakers import KnownSpeakers
from rolecall.server.service import Service, ServiceDependency, UploadForm
from rolecall.server.store import get_raw_suffix
from rolecall.transcript import Transcript

router = APIRouter(prefix="/v1", tags=["OpenAI"])
_STREAM_STEM = "<upload>"
"""Replaces the client's file name, which the library could take for a path on the server."""
_MODEL = {"id": "rolecall", "object": "model", "created": 0, "owned_by": "rolecall"}
_REFERENCES_FIELD = "known_speaker_references[]"


class TranscriptionForm(UploadForm):
    """OpenAI's other fields, such as `prompt` and `temperature`, are accepted and ignored."""

    model: str = Field(description="Any name.")
    response_format: responses.ResponseFormat = "json"
    granularities: list[Literal["word", "segment"]] = Field(["segment"], alias="timestamp_granularities[]")
    known_names: list[str] = Field([], alias="known_speaker_names[]", max_length=16)
    known_references: list[str] = Field(
        [], alias="known_speaker_references[]", description="A data URL of each one's speech."
    )
    languages: list[str] = Field([], alias="languages[]", description="Exactly one code sets the language.")
    keywords: list[str] = Field([], alias="keywords[]", max_length=100, description="Terms to bias decoding towards.")
    include: list[Literal["logprobs"]] = Field([], alias="include[]")
    stream: bool = Field(False, description="Respond with server-sent events, after the whole recording is done.")
    learn: bool = Field(False, description="Update the library's known voices. Needs the key or token.")

    @model_validator(mode="before")
    @classmethod
    def _default_references(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Validate missing references too. `validate_default` would report the attribute's name, not the alias."""
        return {_REFERENCES_FIELD: []} | fields

    @field_validator("known_names", "known_references", "languages", "keywords", "include", mode="before")
    @classmethod
    def _drop_empty_strings(cls, values: list[Any]) -> list[Any]:
        """An HTML form, such as the OpenAPI page's, sends an empty list as one empty string."""
        return [value for value in values if value != ""]

    @field_validator("known_references")
    @classmethod
    def _validate_references(cls, urls: list[str], info: ValidationInfo) -> list[str]:
        names = info.data.get("known_names", [])
        if len(names) != len(urls):
            raise ValueError(f"expected one reference for each of the {len(names)} names, got {len(urls)}")
        for name, url in zip(names, urls, strict=True):
            _decode_reference(url, name)
        return urls

    @field_validator("stream")
    @classmethod
    def _validate_stream(cls, stream: bool, info: ValidationInfo) -> bool:
        if stream and info.data.get("response_format") not in responses.STREAMABLE_FORMATS:
            raise ValueError(f"only {', '.join(responses.STREAMABLE_FORMATS)} can be streamed")
        return stream


@router.get("/models")
def list_models() -> dict[str, Any]:
    return {"object": "list", "data": [_MODEL]}


@router.get("/models/{model:path}")
def get_model(model: str) -> dict[str, Any]:
    """Every name is the one recogniser, as in a transcription's `model`."""
    return _MODEL | {"id": model}


@router.post("/audio/transcriptions", response_class=Response)
async def create_transcription(
    request: Request,
    service: ServiceDependency,
    form: Annotated[TranscriptionForm, Form(media_type="multipart/form-data")],
) -> Response:
    """Transcribe a recording. In `diarized_json`, each segment has a `role` as well as a `speaker`."""
    if form.language is None and len(form.languages) == 1:
        form.language = form.languages[0]
    if form.learn and not request.state.is_trusted:
        raise request.app.state.policy.build_key_error()
    job = _TranscriptionJob(service, form, request.state.is_trusted)
    padding = responses.get_padding(form.response_format, is_stream=form.stream)
    return KeepAliveResponse(service.api_executor.submit(job.run), job.cancellation.set, padding)


class _NamedStream:
    """An upload with a `name`, whose extension identifies headerless audio."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self.name = stream, name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._stream, attribute)


class _TranscriptionJob:
    def __init__(self, service: Service, form: TranscriptionForm, is_trusted: bool) -> None:
        self.cancellation = threading.Event()
        self._transcriber, self._form = service.transcriber, form
        self._options = service.resolve_api_options(form, is_trusted) | {"learn": form.learn}
        self._shared_language = service.worker.shared_language if is_trusted else None
        if form.keywords:
            self._options["vocabulary"] = [*form.keywords, *load_terms(self._transcriber.options.vocabulary or ())]

    def run(self) -> Response:
        form, transcript = self._form, self._transcribe_upload()
        if form.stream:
            is_diarized = form.response_format == "diarized_json"
            return responses.build_event_stream(transcript, diarized=is_diarized, logprobs="logprobs" in form.include)
        extras, tokenize = {*form.granularities, *form.include}, self._transcriber.recognizer.tokenizer.encode
        return responses.build_response(transcript, form.response_format, extras, tokenize)

    def _transcribe_upload(self) -> Transcript:
        name = self._form.file_name
        audio = cast("IO[bytes]", _NamedStream(self._form.file.file, _STREAM_STEM + get_raw_suffix(name)))
        known_speakers = self._embed_references() if self._form.known_names else None
        corpus_lm = self._shared_language.build_lm() if self._shared_language else None
        try:
            transcript = self._transcriber.transcribe(
                audio, name=name, cancellation=self.cancellation, corpus_lm=corpus_lm, **self._options
            )
        except AudioError as error:
            raise _wrap_audio_error(error, name, "file") from error
        known_names = known_speakers.names(transcript, audio) if known_speakers else {}
        return responses.assign_speaker_labels(transcript, known_names, self._form.known_names)

    def _embed_references(self) -> KnownSpeakers:
        known_speakers = KnownSpeakers(self._transcriber)
        for name, url in zip(self._form.known_names, self._form.known_references, strict=True):
            try:
                known_speakers.add(name, io.BytesIO(_decode_reference(url, name)))
            except AudioError as error:
                raise _wrap_audio_error(error, f"the reference for {name}", _REFERENCES_FIELD) from error
        return known_speakers


def _decode_reference(url: str, name: str) -> bytes:
    """Return the content of speaker `name`'s base64 data URL. Other URLs are rejected, never fetched."""
    header, _, content = url.partition(",")
    if header.lower().startswith("data:") and header.lower().endswith(";base64"):
        with suppress(ValueError):
            return b64decode(content)
    raise ValueError(f"the reference for {name} is not a data URL; send data:audio/wav;base64,...")


def _wrap_audio_error(error: AudioError, source_name: str, param: str) -> ApiError:
    """Return a 400 whose message starts with `source_name`, the client's name for the audio."""
    message = str(error)
    if not message.startswith(f"{source_name}: "):
        message = f"{source_name}: {message.partition(': ')[2] or message}"
    return ApiError(400, message.replace(_STREAM_STEM, PurePath(source_name).stem), "invalid_audio", param)
