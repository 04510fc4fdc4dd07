"""A stored recording's contributions to the library.

The library keeps one contribution per voice and audio digest, so recordings of the same audio share theirs.
"""

import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import PureWindowsPath

from rolecall import teaching
from rolecall.audio.decode import decode_audio
from rolecall.errors import AudioError, RolecallError, StorageError
from rolecall.library import Library, RecordingEntry
from rolecall.library.database import DATABASE_FILENAME
from rolecall.library.names import is_anonymous
from rolecall.pipeline.drafts import Draft
from rolecall.pipeline.transcriber import Transcriber
from rolecall.server.errors import remove_server_details
from rolecall.server.records import Lookup, Record
from rolecall.server.store import RecordingStore


def get_library_version(library: Library) -> int:
    """Return a number that changes when any process writes to `library`."""
    with suppress(OSError):
        status = (library.directory / DATABASE_FILENAME).stat()
        return hash((status.st_mtime_ns, status.st_size))
    return 0


def compute_audio_digest(store: RecordingStore, id: str) -> str | None:
    """Return `Recording.digest`, or None if the audio cannot be decoded."""
    with suppress(AudioError, StorageError), ExitStack() as exit_stack:
        return decode_audio(store.get_audio_path(id), None, exit_stack).digest
    return None


def store_lesson(library: Library, draft: Draft) -> Draft:
    """Apply the draft's library update, and return the draft without it. A failure becomes a note."""
    transcript = draft.transcript
    try:
        if draft.lesson is not None:
            library.store(draft.lesson)
    except RolecallError as error:
        note = f"the voice library learned nothing: {remove_server_details(str(error))}"
        transcript = replace(transcript, notes=(*transcript.notes, note))
    return replace(draft, transcript=transcript, lesson=None)


def learn_from_review(store: RecordingStore, library: Library, transcriber: Transcriber, record: Record) -> None:
    """Teach the best reviewed transcript of the audio of `record`. If no review remains, withdraw what one taught."""
    if not store.has_audio(record.id):
        return
    record = _ensure_audio_digest(store, record)
    if best := _select_best_review([record, *_find_copies(store, record)]):
        teaching.correct(transcriber, library, store.get_audio_path(record.id), store.read_transcript(best.id)[1])
    else:
        withdraw_digests(library, {record.audio_digest})


def withdraw_recording(store: RecordingStore, library: Library, record: Record) -> None:
    """Erase what `record` taught. If a reviewed copy remains, schedule learning from that instead."""
    voices = library.voices()
    if not voices:
        return
    is_taught = record.reviewed or record.update_pending_since is not None
    if is_taught and store.find_record(record.id):
        record = _ensure_audio_digest(store, record)
    if best := _select_best_review([copy for copy in _find_copies(store, record) if store.has_audio(copy.id)]):
        store.update_record(best.id, update_pending_since=time.time())
        return
    entries = [entry for voice in voices for entry in library.entries(voice.name)]
    digests = {entry.recording for entry in entries if _get_upload_id(entry) == record.id}
    withdraw_digests(library, digests | {record.audio_digest if is_taught else None})


def withdraw_digests(library: Library, digests: set[str | None]) -> None:
    for digest in digests:
        if digest and library.find_voices_in_recording(digest):
            library.withdraw(digest, force=True)


def find_source_record(store: RecordingStore, entry: RecordingEntry) -> Record | None:
    """Return the stored recording that the library's `entry` was learned from."""
    copies = store.find_records(Lookup.DIGEST, entry.recording)
    return _select_best_review(copies) or store.find_record(_get_upload_id(entry)) or next(iter(copies), None)


def _get_upload_id(entry: RecordingEntry) -> str:
    """The directory in `entry.path` is ignored, since the data directory may have moved."""
    return PureWindowsPath(entry.path or "").name.partition(".upload")[0]


def _find_copies(store: RecordingStore, record: Record) -> list[Record]:
    """Also finds the reviewed copies that have no digest yet, because they were imported or stored by a release."""
    for other in store.find_records(Lookup.REVIEWED):
        if other.duration == record.duration and other.id != record.id:
            _ensure_audio_digest(store, other)
    return store.find_copies(record)


def _ensure_audio_digest(store: RecordingStore, record: Record) -> Record:
    if record.audio_digest is None and (digest := compute_audio_digest(store, record.id)):
        return store.update_record(record.id, audio_digest=digest)
    return record


def _select_best_review(copies: list[Record]) -> Record | None:
    """Return the first of the reviewed `copies` that name the most speakers."""
    reviewed = [copy for copy in copies if copy.reviewed]
    return max(reviewed, key=lambda copy: sum(not is_anonymous(name) for name in copy.speakers), default=None)
