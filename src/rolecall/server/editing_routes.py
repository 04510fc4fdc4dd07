"""Routes for the transcript editor."""

import json
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import BaseModel, Field, NonNegativeInt

from rolecall.errors import UsageError
from rolecall.scoring.speaker_statistics import compute_speaker_statistics
from rolecall.server import realignment
from rolecall.server.alternatives import resolve_alternatives
from rolecall.server.clips import PEAKS_PER_SECOND, ClipReader, compute_peaks
from rolecall.server.corrections import CorrectedWord, Correction, Text, TimeSpan, apply_correction
from rolecall.server.errors import ApiError
from rolecall.server.realignment import CONTEXT_SECONDS, Clip
from rolecall.server.recordings import build_status
from rolecall.server.service import Service, ServiceDependency
from rolecall.transcript import Word

router = APIRouter(prefix="/api/recordings", tags=["Editing"])

_MAX_ALIGNMENT_SECONDS = 60
_MAX_ALIGNMENT_WORDS = 200
_MAX_RECOGNITION_SECONDS = 600
_MAX_CONTEXT_WORDS = 41
_WAVEFORM_SECONDS = 60
_clip_reader = ClipReader()


class AlignmentRequest(BaseModel):
    channel: NonNegativeInt = 0
    words: list[CorrectedWord] = Field(
        min_length=1, max_length=_MAX_ALIGNMENT_WORDS, description="In order. Each word's times bound its result."
    )


class RecognitionRequest(TimeSpan):
    channel: NonNegativeInt = 0


class AlternativesRequest(BaseModel):
    words: list[Text] = Field(max_length=_MAX_CONTEXT_WORDS, description="Consecutive words of one turn.")
    index: NonNegativeInt
    alternatives: list[Text] = Field(max_length=20, description="Those of `words[index]`.")


@router.get("/{id}/transcript")
def get_transcript(service: ServiceDependency, id: str) -> Response:
    """Return `transcript` in Rolecall's JSON format, and its `revision`, which is a correction's `base`."""
    record, document = service.store.read_document(id)
    body = f'{{"revision": {json.dumps(record.revision)}, "transcript": {document}}}'
    return Response(body, media_type="application/json")


@router.patch("/{id}/transcript")
def correct_transcript(service: ServiceDependency, id: str, correction: Correction) -> dict[str, Any]:
    """Save a correction and return the new speaker statistics as `talk`. The library is updated asynchronously."""
    record, transcript, has_mask_changes = apply_correction(
        service.store, id, correction, allow_unmasking=service.redaction is None
    )
    if has_mask_changes:
        service.worker.invalidate_playback(id)
    service.worker.sync_speaker_names()
    talk = [asdict(statistics) | {"name": name} for name, statistics in compute_speaker_statistics(transcript).items()]
    return build_status(service, record) | {"talk": talk, "masked_intervals": transcript.masked_intervals}


@router.post("/{id}/alignment")
def align_words(service: ServiceDependency, id: str, request: AlignmentRequest) -> list[tuple[float, float]] | None:
    """Return the start and end of each word by forced alignment, or null if there is no speech. Stores nothing."""
    words = [Word(**dict(word)) for word in request.words]
    start, end = min(word.start for word in words), max(word.end for word in words)
    clip = _read_clip(service, id, request.channel, start, end, _MAX_ALIGNMENT_SECONDS)
    return realignment.align_words(service.transcriber.recognizer, clip, words)


@router.post("/{id}/recognition")
def recognize_interval(service: ServiceDependency, id: str, request: RecognitionRequest) -> list[Word]:
    """Return the words spoken in an interval of the original audio, to replace a mask. Stores nothing."""
    if service.redaction is not None:
        raise ApiError(403, "this server redacts every recording, so unmasking is disabled", "redacted")
    clip = _read_clip(service, id, request.channel, request.start, request.end, _MAX_RECOGNITION_SECONDS)
    language = service.store.read_transcript(id)[1].language
    return realignment.recognize_interval(service.transcriber, clip, (request.start, request.end), language)


@router.post("/{id}/alternatives")
def list_replacements(service: ServiceDependency, id: str, request: AlternativesRequest) -> list[dict[str, Any]]:
    """Return each alternative's `text`, and the `start` and `stop` indices of the words that it replaces."""
    service.store.get_record(id)
    if request.index >= len(request.words):
        raise UsageError(f"`index` ({request.index}) must be less than the word count ({len(request.words)})")
    return [item._asdict() for item in resolve_alternatives(request.words, request.index, request.alternatives)]


@router.get("/{id}/waveform")
def get_waveform(service: ServiceDependency, id: str, minute: Annotated[int, Query(ge=0, le=10_000)]) -> dict[str, Any]:
    """Return the peak amplitudes, in percent of full scale, of one minute of the audio, muted where it is masked."""
    start = minute * _WAVEFORM_SECONDS
    peaks = compute_peaks(service.worker.ensure_playback(id), start, start + _WAVEFORM_SECONDS)
    return {"peaks_per_second": PEAKS_PER_SECOND, "peaks": (100 * peaks).clip(max=100).round().astype(int).tolist()}


def _read_clip(service: Service, id: str, channel: int, start: float, end: float, max_seconds: float) -> Clip:
    """Return the original audio from `start` to `end` seconds, with the encoder's context on each side."""
    record = service.store.get_record(id)
    if not service.store.has_audio(id):
        raise ApiError(404, f"the audio of {record.name} is not available", "no_audio")
    if end - start > max_seconds:
        raise UsageError(f"`start` to `end` ({end - start:g} s) must not exceed {max_seconds:g} s")
    if start > (duration := record.duration or 0):
        raise UsageError(f"`start` ({start:g} s) must not exceed the recording's duration ({duration:g} s)")
    start, path = max(start - CONTEXT_SECONDS, 0), service.store.get_audio_path(id)
    return Clip(start, _clip_reader.read_samples(path, channel, start, end + CONTEXT_SECONDS))
