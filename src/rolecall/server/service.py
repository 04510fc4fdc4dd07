"""The state that all routes share, and the fields common to both upload routes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path, PureWindowsPath
from typing import IO, Annotated, Any

from fastapi import Depends, Request, UploadFile
from pydantic import BaseModel, Field, PositiveInt

from rolecall.errors import UsageError
from rolecall.library import Library
from rolecall.library.names import replace_surrogates
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.options import Options
from rolecall.pipeline.transcriber import Transcriber
from rolecall.redaction import RedactionConfig, redact
from rolecall.roles import BUILT_IN_PACKS
from rolecall.server.admission import Limits, QueueSlots
from rolecall.server.catalog import Catalog
from rolecall.server.importing import import_directory
from rolecall.server.records import JobState, Lookup, Record
from rolecall.server.retroactive_redaction import redact_stored_recordings
from rolecall.server.reviewed_pack import ReviewedPack
from rolecall.server.speaker_embeddings import delete_other_models_embeddings
from rolecall.server.store import RecordingStore, create_record
from rolecall.server.worker import Worker
from rolecall.transcript import Transcript

_MAX_FILE_NAME_LENGTH = 255


def create_optional_field(description: str, **constraints: Any) -> Any:
    """The empty example stops the OpenAPI page from submitting a placeholder value."""
    return Field(None, description=description, examples=[""], **constraints)


def get_file_name(upload: UploadFile) -> str:
    """Return the client's file name without directories. It is never used as a path."""
    return replace_surrogates(PureWindowsPath(upload.filename or "").name[-_MAX_FILE_NAME_LENGTH:]) or "recording"


class UploadOptions(BaseModel):
    """The transcription options that a client may set. None of them is a path on the server."""

    roles: str | None = create_optional_field("auto, none, service, clinical, meeting, or reviewed once trained.")
    speakers: PositiveInt | None = create_optional_field("The number of speakers.")
    channel_roles: str | None = create_optional_field("The role on each channel, such as agent,customer.")
    language: str | None = create_optional_field("A code such as en or de. Detected by default.")
    style: str | None = create_optional_field("verbatim, or clean to drop fillers and repeats.")
    numbers: str | None = create_optional_field("digits, or spoken for words.")
    redact: bool = Field(False, description="Mask names, addresses, numbers and passwords.")


class UploadForm(UploadOptions):
    file: UploadFile

    @property
    def file_name(self) -> str:
        return get_file_name(self.file)


class Service:
    """`worker` and `api_executor` share the recogniser, so that a long stored recording blocks no API request."""

    def __init__(self, transcriber: Transcriber, store: RecordingStore, library: Library, limits: Limits) -> None:
        self.transcriber, self.store, self.library, self.limits = transcriber, store, library, limits
        self.redaction: RedactionConfig | None = PipelineConfig.load(transcriber.options, "").redaction
        """Applies to every transcript, whatever its own options."""
        self.queue_slots = QueueSlots(limits.max_jobs, lambda: store.count_records(Lookup.STATE, JobState.WAITING))
        self.catalog, self.pack = Catalog(store), ReviewedPack(store)
        self.worker = Worker(store, transcriber, library, self.catalog, self.pack)
        self.api_executor = ThreadPoolExecutor(1, "api")

    def prepare_store(self, import_directories: Sequence[Path] = ()) -> Iterator[str]:
        """Redact, import and index what needs it, before serving. Yields a description of each step's progress."""
        voice_model = self.transcriber.options.voice_model
        delete_other_models_embeddings(self.store, None if voice_model is None else str(voice_model))
        for count, _ in enumerate(redact_stored_recordings(self.store, self.pack, self.redaction), 1):
            yield f"redacting earlier recordings: {count:,}"
        for directory in import_directories:
            yield f"importing {directory}"
            for count in accumulate(import_directory(self.store, directory, self.redaction)):
                self.catalog.sync_index()
                yield f"importing {directory}: {count:,}"
        yield "indexing transcripts"
        self.catalog.sync_index()

    def is_idle(self) -> bool:
        """Whether no job, upload, API request or live stream is queued or running."""
        return not (self.queue_slots.used_count or self.worker.is_busy)

    def close(self) -> None:
        self.worker.stop()
        self.api_executor.shutdown()
        self.store.close()

    def list_packs(self, *, is_trusted: bool = True) -> dict[str, str]:
        """Map each pack name that clients may send to its `Options.roles` value. The application's default is first."""
        trained = {self.pack.name: str(self.pack.path)} if is_trusted and self.pack.path.exists() else {}
        built_in = {name: name for name in ("auto", *BUILT_IN_PACKS, "none")}
        default = str(self.transcriber.options.roles)
        packs = {Path(default).stem.lower(): default} | built_in | trained
        return trained | packs if self.pack.is_default else packs

    def resolve_options(self, form: UploadOptions) -> dict[str, Any]:
        """Return validated arguments of `Transcriber.transcribe` for a recording to store."""
        default_pack = {"roles": str(self.pack.path)} if self.pack.is_default else {}
        return default_pack | self._validate_options(form, self.list_packs())

    def resolve_api_options(self, form: UploadOptions, is_trusted: bool) -> dict[str, Any]:
        """Like `resolve_options`, for audio that is not stored. Only a trusted client uses what the server learned."""
        options = self._validate_options(form, self.list_packs(is_trusted=is_trusted))
        return options | {"library": self.library.directory if is_trusted else None, "learn": False}

    def add_transcribed(
        self, file_name: str, transcript: Transcript, audio: IO[bytes] | None, options: dict[str, Any], **fields: Any
    ) -> Record:
        """Store a recording that already has a `transcript`. `fields` are those of `Record`."""
        if options.get("redact") or self.redaction:
            transcript = redact(transcript, self.redaction or RedactionConfig())
        options = options | {"redact": transcript.is_redacted}
        if audio is not None:
            return self.store.add_recording(file_name, options, audio, transcript, **fields)
        return self.store.save_records([(create_record(file_name, options, **fields), transcript)])[0]

    def _validate_options(self, form: UploadOptions, packs: dict[str, str]) -> dict[str, Any]:
        options = form.model_dump(include=set(UploadOptions.model_fields), exclude_none=True)
        options["redact"] = form.redact or self.transcriber.options.redact
        if form.redact and self.transcriber.options.redact_only is not None:
            options["redact_only"] = None
        if form.roles is not None:
            if form.roles.lower() not in packs:
                raise UsageError(f"`roles` must be one of {', '.join(packs)}, not {form.roles!r}")
            options["roles"] = packs[form.roles.lower()]
        Options(**options)  # raises UsageError before the job is queued
        return options


async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDependency = Annotated[Service, Depends(_get_service)]
