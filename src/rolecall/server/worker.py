"""The background thread that transcribes queued recordings, updates the library, and applies its voices."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from rolecall.errors import AudioError, LibraryError, RolecallError, StorageError, UsageError
from rolecall.formats.playback import write_playback
from rolecall.library import Library
from rolecall.pipeline.transcriber import Transcriber
from rolecall.server import learning
from rolecall.server.catalog import Catalog
from rolecall.server.errors import INTERNAL_ERROR_MESSAGE, ApiError
from rolecall.server.records import JobState, Lookup, Record
from rolecall.server.reviewed_pack import ReviewedPack
from rolecall.server.shared_language import SharedLanguage
from rolecall.server.speaker_embeddings import save_embeddings
from rolecall.server.speaker_names import sync_speaker_names
from rolecall.server.store import RecordingNotFoundError, RecordingStore, create_private_file
from rolecall.server.voice_matching import VoiceMatcher

_logger = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3
_DEBOUNCE_SECONDS = 2.0
_DEBOUNCE_PER_AUDIO_SECOND = 1 / 60
"""A library update encodes the recording again, so its delay after the last correction grows with the duration."""
_POLL_INTERVAL_SECONDS = 0.5
_ERROR_BACKOFF_SECONDS = 2.0
_STOP_TIMEOUT_SECONDS = 10


class Worker:
    """Takes its jobs from the store, so it resumes them after a restart."""

    def __init__(
        self, store: RecordingStore, transcriber: Transcriber, library: Library, catalog: Catalog, pack: ReviewedPack
    ) -> None:
        self.progress: dict[str, float] = {}
        """The completed fraction of the running transcription, by recording id."""
        self._store, self._transcriber, self._library = store, transcriber, library
        self._catalog, self._pack = catalog, pack
        self.shared_language = SharedLanguage(store, transcriber)
        self._matcher = VoiceMatcher(store, library, transcriber)
        self._wake_event, self._stop_event = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="recordings", daemon=True)
        self._playback_lock = threading.Lock()
        self._pending_playback_ids: list[str] = []
        self._urgent_match_ids: list[str] = []
        self._running_id: str | None = None
        self._withdrawn: dict[str, Record] = {}

    @property
    def is_busy(self) -> bool:
        return self._running_id is not None

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake_event.set()

    def stop(self) -> None:
        """Stop the thread. A library update is uninterruptible and may outlast the timeout; a restart repeats it."""
        self._stop_event.set()
        self.wake()
        self._thread.join(_STOP_TIMEOUT_SECONDS)

    def sync_speaker_names(self) -> None:
        """Update the transcripts' speaker names. Library errors are ignored, so that transcripts stay readable."""
        with suppress(LibraryError, StorageError):
            sync_speaker_names(self._store, self._library)

    def ensure_playback(self, id: str) -> Path:
        """Return the path of a recording's Opus audio, encoding it now unless the idle worker already has."""
        path = self._store.get_playback_path(self._store.get_record(id).id)
        if path.exists():
            return path
        with self._playback_lock:
            while not path.exists():
                record, transcript = self._store.read_transcript(id)
                if not self._store.has_audio(id):
                    raise ApiError(404, f"the audio of {record.name} is not available", "no_audio")
                with create_private_file(path) as file:
                    write_playback(transcript, self._store.get_audio_path(id), file, redacted=record.options["redact"])
                if not self._store.find_record(id):  # deleted during encoding
                    path.unlink(missing_ok=True)
        return path

    def invalidate_playback(self, id: str) -> None:
        """Delete the Opus audio after the masks have changed. Waits for an encoding that may have the earlier masks."""
        with self._playback_lock:
            self._store.get_playback_path(id).unlink(missing_ok=True)

    def delete_recording(self, id: str, *, keep_learned: bool) -> None:
        """Delete a recording after, unless `keep_learned`, what it taught. A failed call can be repeated."""
        record = self._store.get_record(id)
        try:
            if not keep_learned:
                self._withdrawn[id] = record
                learning.withdraw_recording(self._store, self._library, record)
            self._pack.release_recording(id, keep_learned=keep_learned)
            self._store.delete_recording(id)
        finally:
            if self._running_id != id or self._store.find_record(id):
                self._withdrawn.pop(id, None)
        self._catalog.sync_index()

    def _run_loop(self) -> None:
        self.sync_speaker_names()
        while not self._stop_event.is_set():
            self._wake_event.clear()
            try:
                with suppress(LibraryError):  # a job that needs the library reports the error
                    self._urgent_match_ids += self._matcher.flag_affected_recordings()
                if job := self._select_job():
                    self._run_job(*job)
                else:
                    self._wake_event.wait(_POLL_INTERVAL_SECONDS)
                self._catalog.sync_index()
            except Exception:
                _logger.exception("background job failed")
                self._stop_event.wait(_ERROR_BACKOFF_SECONDS)

    def _select_job(self) -> tuple[Callable[[str], object], str] | None:
        """Return (job, recording id). Library updates go first, because they may improve queued transcriptions."""
        waiting = self._store.find_records(Lookup.STATE, JobState.WAITING)
        corrected = self._store.find_records(Lookup.UPDATE_PENDING)
        for record in corrected:
            delay_seconds = _DEBOUNCE_SECONDS + _DEBOUNCE_PER_AUDIO_SECOND * (record.duration or 0)
            if waiting or abs(time.time() - (record.update_pending_since or 0)) > delay_seconds:
                return self._update_library, record.id
        if self._urgent_match_ids:
            return self._match_voices, self._urgent_match_ids.pop()
        if waiting:
            return self._transcribe_recording, waiting[0].id
        if draft_id := self.shared_language.find_due_draft():
            return self._rescore_draft, draft_id
        if self._pending_playback_ids:
            return self._prepare_playback, self._pending_playback_ids.pop(0)
        unmatched = self._store.find_latest_record(Lookup.MATCH_PENDING)
        return (
            (self._match_voices, unmatched.id) if unmatched and self._matcher.named_voices and not corrected else None
        )

    def _run_job(self, job: Callable[[str], object], id: str) -> None:
        self._running_id = id
        try:
            with suppress(RecordingNotFoundError):  # deleted concurrently
                job(id)
        finally:
            if record := self._withdrawn.get(id):  # the job may have added contributions after the withdrawal
                learning.withdraw_recording(self._store, self._library, record)
                self._withdrawn.pop(id, None)
            self._running_id = None
        self.sync_speaker_names()

    def _transcribe_recording(self, id: str) -> None:
        record = self._store.get_record(id)
        if record.attempts >= _MAX_ATTEMPTS:
            message = f"the server crashed {record.attempts} times on this recording; split it, or add memory"
            self._store.update_record(id, state=JobState.FAILED, error_message=message)
            return
        self._store.update_record(id, attempts=record.attempts + 1)
        self.progress = {id: 0.0}
        try:
            draft = self._transcriber.create_draft(
                self._store.get_audio_path(id),
                name=record.name,
                progress=partial(self._on_progress, id),
                corpus_lm=self.shared_language.build_lm(),
                **self._get_options(record),
            )
            draft = learning.store_lesson(self._library, draft)
            if self._transcriber.options.voice_model is None:  # a draft has the packaged model's embeddings
                save_embeddings(self._store, id, draft.transcript, draft.embeddings)
            digest = learning.compute_audio_digest(self._store, id)
            self._store.update_record(id, draft.transcript, attempts=0, audio_digest=digest)
            self.shared_language.keep_draft(id, draft)
            self._pending_playback_ids.append(id)
            self._urgent_match_ids.append(id)
        except CancelledError:
            self._store.update_record(id, attempts=record.attempts)
        except Exception as error:
            self._store.update_record(id, state=JobState.FAILED, error_message=self._report_error(error, record))
        finally:
            self.progress = {}

    def _prepare_playback(self, id: str) -> None:
        with suppress(AudioError):  # a request for the audio reports it
            self.ensure_playback(id)

    def _rescore_draft(self, id: str) -> None:
        if self.shared_language.rescore_draft(id, self._get_options) and self._store.get_record(id).is_redacted:
            self.invalidate_playback(id)

    def _get_options(self, record: Record) -> dict[str, Any]:
        """The trained pack's stored path is replaced, since the data directory may have moved."""
        options = record.options | {"library": self._library.directory}
        if Path(options.get("roles", "")).parts[-2:] != self._pack.path.parts[-2:]:
            return options
        if not self._pack.path.exists():
            raise UsageError(f"the role pack {self._pack.name!r} has been deleted; retry with other `roles`")
        return options | {"roles": str(self._pack.path)}

    def _on_progress(self, id: str, fraction: float) -> None:
        if self._stop_event.is_set() or not self._store.find_record(id):
            raise CancelledError
        self.progress = {id: min(max(fraction, self.progress[id]), 1.0)}

    def _update_library(self, id: str) -> None:
        """A concurrent rename or deletion of a voice changes the revision, so the update stays pending and reruns."""
        self.sync_speaker_names()
        record, message = self._store.get_record(id), None
        try:
            learning.learn_from_review(self._store, self._library, self._transcriber, record)
        except Exception as error:
            message = self._report_error(error, record)
        self.sync_speaker_names()
        with self._store.lock_records():
            current = self._store.get_record(id)
            if (current.revision, current.update_pending_since) == (record.revision, record.update_pending_since):
                self._store.update_record(id, update_pending_since=None, error_message=message)

    def _match_voices(self, id: str) -> None:
        """A failure is logged, and repeated only when the transcript changes."""
        self.sync_speaker_names()
        try:
            self._matcher.match_recording(id)
        except Exception:
            self._store.update_record(id, matched_revision=self._store.get_record(id).revision)
            _logger.exception("recording %s: comparing its speakers with the voices failed", id)

    def _report_error(self, error: Exception, record: Record) -> str:
        """Return the message to show for `error`, and log it if it is unexpected."""
        if isinstance(error, RolecallError):
            stored_name = f"{record.id}.upload"
            message = str(error).replace(
                str(self._store.directory / (stored_name + record.audio_suffix)), record.file_name
            )
            return message.replace(stored_name, record.name)
        if self._store.find_record(record.id):
            _logger.error("recording %s failed", record.id, exc_info=error)
        return INTERNAL_ERROR_MESSAGE
