"""Routes for the review application's recordings."""

import hashlib
import io
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Form, UploadFile
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from rolecall.batch.inputs import MEDIA_SUFFIXES
from rolecall.errors import LibraryError, StorageError
from rolecall.formats import BINARY_MEDIA_TYPES, EXTENSIONS, html, playback, render_bytes
from rolecall.pipeline.options import SCRIPTS
from rolecall.presentation import format_transcript
from rolecall.redaction import Kind, anonymize_speakers
from rolecall.server.errors import ApiError, remove_server_details
from rolecall.server.importing import read_uploaded_transcript
from rolecall.server.learning import get_library_version
from rolecall.server.records import JobState, Lookup, Record
from rolecall.server.retroactive_redaction import restore_unredacted
from rolecall.server.service import (
    Service,
    ServiceDependency,
    UploadForm,
    UploadOptions,
    create_optional_field,
    get_file_name,
)
from rolecall.server.voice_matching import resolve_suggestion

router = APIRouter(prefix="/api", tags=["Recordings"])

_MAX_UNIX_TIME = 32_503_680_000  # the year 3000


class RecordingForm(UploadForm):
    """A `file` named *.json is a transcript in Rolecall's format, and is imported without audio."""

    transcript: UploadFile | None = create_optional_field("The JSON transcript of `file`, which is then only stored.")
    modified: float | None = create_optional_field(
        "The file's Unix time, which dates it if its metadata and name do not.", ge=0, le=_MAX_UNIX_TIME
    )


class SuggestionAnswer(BaseModel):
    speaker: str
    voice: str
    is_accepted: bool


@router.get("/settings")
def get_settings(service: ServiceDependency) -> dict[str, Any]:
    """Return the choices and limits for uploads and exports. The first of `packs` is the default."""
    return {
        "packs": list(service.list_packs()),
        "formats": EXTENSIONS,
        "upload_bytes": service.limits.max_upload_bytes,
        "languages": sorted(SCRIPTS),
        "redact": service.redaction is not None,
        "media_suffixes": sorted(MEDIA_SUFFIXES),
    }


@router.get("/state")
def get_state(service: ServiceDependency) -> dict[str, Any]:
    """For polling: a `version` that changes with any stored data, and each running job's `progress`."""
    version = f"{service.store.version}:{get_library_version(service.library)}:{service.catalog.is_checking_rules:d}"
    return {"version": version, "progress": service.worker.progress}


@router.get("/recordings")
def list_recordings(service: ServiceDependency) -> dict[str, Any]:
    """Return all recordings, newest first, with the settings. `/api/archive` has filters and paging."""
    voice_names = get_voice_names(service)
    statuses = [build_status(service, record, voice_names) for record in reversed(service.store.list_records())]
    return {"recordings": statuses} | get_settings(service)


@router.post("/recordings", status_code=202)
def add_recording(
    service: ServiceDependency, form: Annotated[RecordingForm, Form(media_type="multipart/form-data")]
) -> dict[str, Any]:
    """Store and enqueue a recording. After the response, the job survives a restart."""
    options = service.resolve_options(form)
    upload = form.transcript or (form.file if form.file_name.lower().endswith(".json") else None)
    if upload is None:
        record = service.store.add_recording(form.file_name, options, form.file.file, modified_at=form.modified)
    else:
        transcript = read_uploaded_transcript(get_file_name(upload), upload.file)
        fields: dict[str, Any] = {"modified_at": form.modified}
        if form.transcript is None:
            fields["file_digest"] = hashlib.sha256(render_bytes(transcript, "json")).hexdigest()
        audio = form.file.file if form.transcript else None
        record = service.add_transcribed(form.file_name, transcript, audio, options, **fields)
    service.worker.wake()
    return build_status(service, record)


@router.get("/recordings/{id}")
def get_status(service: ServiceDependency, id: str) -> dict[str, Any]:
    return build_status(service, service.store.get_record(id))


@router.delete("/recordings/{id}", status_code=204)
def delete_recording(service: ServiceDependency, id: str, keep_learned: bool = False) -> None:
    """Delete the audio, the transcript and, unless `keep_learned`, their contributions to the library and role pack."""
    service.worker.delete_recording(id, keep_learned=keep_learned)


@router.post("/recordings/{id}/retry")
def retry_recording(
    service: ServiceDependency, id: str, form: Annotated[UploadOptions | None, Body()] = None
) -> dict[str, Any]:
    """Retry a failed library update, or a failed transcription, with new options if the body has them."""
    with service.store.lock_records():
        record = service.store.get_record(id)
        if record.state is JobState.FAILED:
            service.queue_slots.check_capacity()
            options = service.resolve_options(form) if form else record.options
            if form and "redact" not in form.model_fields_set:
                options["redact"] |= record.options["redact"]
            record = service.store.update_record(
                id, options=options, state=JobState.WAITING, attempts=0, error_message=None
            )
        elif record.error_message:
            record = service.store.update_record(id, update_pending_since=time.time(), error_message=None)
    service.worker.wake()
    return build_status(service, record)


@router.post("/recordings/{id}/suggestions")
def answer_suggestion(service: ServiceDependency, id: str, answer: SuggestionAnswer) -> dict[str, Any]:
    """Confirm or reject that `speaker` is the library's `voice`."""
    voice = service.library.voice(answer.voice)
    record = resolve_suggestion(service.store, id, answer.speaker, voice, is_accepted=answer.is_accepted)
    service.worker.sync_speaker_names()
    return build_status(service, record)


@router.post("/recordings/{id}/unredact")
def unredact_recording(service: ServiceDependency, id: str) -> dict[str, Any]:
    """Restore the transcript that a server started with `redact` masked after it had been stored."""
    if service.redaction is not None:
        raise ApiError(403, "this server redacts every transcript", "redacted")
    restore_unredacted(service.store, id)
    service.worker.invalidate_playback(id)
    service.worker.sync_speaker_names()
    return get_status(service, id)


@router.get("/recordings/{id}/audio", response_class=FileResponse)
def get_audio(service: ServiceDependency, id: str) -> FileResponse:
    """Return the recording as Opus, muted where the transcript is redacted."""
    return FileResponse(service.worker.ensure_playback(id), media_type=playback.MEDIA_TYPE)


@router.get("/recordings/{id}/export/{format}", response_class=Response)
def export_transcript(service: ServiceDependency, id: str, format: str, style: str = "verbatim") -> Response:
    """Return the corrected transcript in any output format of `rolecall transcribe`. `style` may be clean."""
    record, transcript = service.store.read_transcript(id)
    audio_path = service.store.get_audio_path(id) if service.store.has_audio(id) else None
    if format == "wav" and format in _list_formats(service, record):
        playback.write_wav(transcript, service.store.get_audio_path(id), audio := io.BytesIO())
        return build_attachment(audio.getvalue(), "audio/wav")
    if record.options["redact"] and (service.redaction is None or Kind.NAME in service.redaction.kinds):
        transcript = anonymize_speakers(transcript)
    if style != "verbatim":
        transcript = format_transcript(transcript, style=style)
    if format == "html":
        return build_attachment(html.render(transcript, audio_path, redacted=record.options["redact"]))
    return build_attachment(render_bytes(transcript, format), BINARY_MEDIA_TYPES.get(format, "text/plain"))


def build_attachment(content: str | bytes, media_type: str = "text/plain") -> Response:
    return Response(content, media_type=media_type, headers={"content-disposition": "attachment"})


def get_voice_names(service: Service) -> dict[int, str]:
    """Map the ids of the named voices to their names. An unreadable library has none, so recordings stay readable."""
    with suppress(LibraryError, StorageError):
        if service.store.list_values(Lookup.SUGGESTED_VOICE):
            return {voice.id: voice.name for voice in service.library.voices() if voice.named}
    return {}


def build_status(service: Service, record: Record, voice_names: dict[int, str] | None = None) -> dict[str, Any]:
    """`voice_names` is the result of `get_voice_names`, for callers that build many statuses."""
    if voice_names is None:
        voice_names = get_voice_names(service) if record.suggestions else {}
    original = next((copy for copy in service.store.find_copies(record) if copy.created_at < record.created_at), None)
    pack = {"roles": Path(record.options["roles"]).stem.lower()} if "roles" in record.options else {}
    fields = ("id", "name", "file_name", "state", "duration", "speakers", "revision", "reviewed")
    return {field: getattr(record, field) for field in fields} | {
        "added": record.created_at,
        "problem": record.error_message and remove_server_details(record.error_message),
        "progress": service.worker.progress.get(record.id),
        "learning": record.update_pending_since is not None,
        "options": record.options | pack,
        "formats": _list_formats(service, record),
        "has_audio": service.store.has_audio(record.id),
        "is_imported": record.source is not None,
        "can_unredact": record.has_unredacted_copy and service.redaction is None,
        "duplicate_of": original and {"id": original.id, "name": original.name},
        "suggestions": [
            asdict(suggestion) | {"voice": voice_names[suggestion.voice_id]}
            for suggestion in record.suggestions
            if suggestion.voice_id in voice_names and suggestion.speaker in record.speakers
        ],
    }


def _list_formats(service: Service, record: Record) -> dict[str, str]:
    has_redacted_audio = (record.options["redact"] or record.is_redacted) and service.store.has_audio(record.id)
    return EXTENSIONS | {"wav": ".wav"} if has_redacted_audio else EXTENSIONS
