"""Routes for the library's voices, and for the role pack trained on reviewed transcripts."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from rolecall.formats.seglst import render_segments
from rolecall.library import Voice
from rolecall.personalization.gain import describe_gain
from rolecall.server.errors import ApiError
from rolecall.server.learning import find_source_record
from rolecall.server.recordings import build_attachment, build_status
from rolecall.server.records import Lookup
from rolecall.server.reviewed_pack import select_default_sources
from rolecall.server.service import Service, ServiceDependency

router = APIRouter(prefix="/api", tags=["Learning"])

_MAX_LISTED_ENTRIES = 200


class VoiceRequest(BaseModel):
    name: str


class RenameRequest(VoiceRequest):
    to: str


class TrainingRequest(BaseModel):
    recordings: list[str]
    """Ids from `GET /api/roles`."""


class DefaultPackRequest(BaseModel):
    is_default: bool


@router.get("/voices")
def list_voices(service: ServiceDependency) -> list[Voice]:
    return service.library.voices()


@router.post("/voices/rename", status_code=204)
def rename_voice(service: ServiceDependency, body: RenameRequest) -> None:
    """Rename the voice `name` to `to`, in the stored transcripts too."""
    service.library.rename(body.name, body.to)
    _sync_transcripts(service)


@router.post("/voices/merge", status_code=204)
def merge_voices(service: ServiceDependency, body: RenameRequest) -> None:
    """Merge the voice `name` into the voice `to`."""
    service.library.merge([body.name], body.to)
    _sync_transcripts(service)


@router.post("/voices/forget", status_code=204)
def forget_voice(service: ServiceDependency, body: VoiceRequest) -> None:
    """Delete the voice `name`. In the stored transcripts it becomes "Speaker N"."""
    service.library.forget(body.name)
    _sync_transcripts(service)


@router.get("/voices/{voice_id}")
def get_voice(service: ServiceDependency, voice_id: int) -> dict[str, Any]:
    """Return a voice, what each recording taught it, newest first, and the speakers who may be that voice."""
    voices = service.library.voices()
    voice = next((voice for voice in voices if voice.id == voice_id), None)
    if voice is None:
        raise ApiError(404, "this voice no longer exists", "not_found")
    entries = [
        asdict(entry)
        | {"path": None, "id": record.id if (record := find_source_record(service.store, entry)) else None}
        for entry in reversed(service.library.entries(voice.name)[-_MAX_LISTED_ENTRIES:])
    ]
    suggested = service.store.find_records(Lookup.SUGGESTED_VOICE, voice_id)
    statuses = [build_status(service, record, {voice.id: voice.name}) for record in suggested[-_MAX_LISTED_ENTRIES:]]
    notes = [*describe_gain(service.library, voice_id), service.library.refinements.get_last_attempt(voice_id)]
    return {"voice": voice, "notes": list(filter(None, notes)), "entries": entries, "suggested": statuses}


@router.get("/roles")
def get_training_state(service: ServiceDependency) -> dict[str, Any]:
    """Return the transcripts that can train the pack "reviewed", with the default selection."""
    sources = service.pack.list_sources()
    selected_ids = select_default_sources(sources)
    return {
        "sources": [asdict(source) | {"is_selected": source.id in selected_ids} for source in sources],
        "has_pack": service.pack.path.exists(),
        "is_default": service.pack.is_default,
    }


@router.get("/roles/reviewed.seglst.json", response_class=Response)
def export_reviewed_transcripts(service: ServiceDependency) -> Response:
    """Return all corrected or approved transcripts as one SegLST file, for `rolecall roles train`."""
    return build_attachment(render_segments(service.pack.list_segments()))


@router.post("/roles/train")
def train_roles(service: ServiceDependency, body: Annotated[TrainingRequest | None, Body()] = None) -> dict[str, Any]:
    """Train the role pack "reviewed", make it the default for stored recordings, and return each role's word count."""
    ids = set(body.recordings) if body else select_default_sources(service.pack.list_sources())
    word_counts = service.pack.train(ids)
    service.pack.set_default(True)
    return {"pack": service.pack.name, "words": word_counts}


@router.put("/roles/default", status_code=204)
def set_default_pack(service: ServiceDependency, body: DefaultPackRequest) -> None:
    """Set whether stored recordings that choose no pack use the pack "reviewed"."""
    service.pack.set_default(body.is_default)


@router.delete("/roles/kept/{id}", status_code=204)
def delete_kept_transcript(service: ServiceDependency, id: str) -> None:
    """Erase the text that remains of a recording deleted with `keep_learned`, from the pack too."""
    service.pack.delete_kept(id)


@router.get("/roles/reviewed.pack", response_class=FileResponse)
def get_pack(service: ServiceDependency) -> FileResponse:
    """Return the role pack "reviewed", for `rolecall transcribe --roles`."""
    if not service.pack.path.exists():
        raise ApiError(404, "no pack has been trained yet", "not_found")
    return FileResponse(service.pack.path, filename=service.pack.path.name)


def _sync_transcripts(service: Service) -> None:
    service.worker.sync_speaker_names()
    service.catalog.sync_index()
