"""Persistent storage of recordings: audio as files, and records and transcripts in SQLite. It is also the job queue."""

import hashlib
import json
import os
import re
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import IO, Any

from filelock import FileLock, Timeout

from rolecall.audio import RAW_ENCODINGS
from rolecall.errors import FormatError, RolecallError, StorageError, UsageError
from rolecall.formats import json as json_format
from rolecall.server.records import JobState, Lookup, Record, RecordTable
from rolecall.transcript import Transcript
from rolecall.utils.files import replace_atomically, translate_storage_errors
from rolecall.utils.sqlite import Schema, read_transaction, write_transaction

_MANAGED_FILE_PATTERN = re.compile(r"([0-9a-f]{32})\.(?:upload[.\w]*|webm)|\.[0-9a-f]{16}\.part")
_RATE_PATTERN = re.compile(r"\.([0-9]{4,6})hz\.\w+$", re.IGNORECASE)


class StoreInUseError(UsageError):
    """Another server holds the lock on the data directory."""


class RecordingNotFoundError(RolecallError):
    """No recording has the given id."""


class TranscriptNotReadyError(RolecallError):
    """The recording has not been transcribed."""


class UnreadableStoreError(FormatError):
    """The database is corrupt, or has a newer schema version."""


SCHEMA = Schema(
    "recording store",
    migrations=(
        """
        CREATE TABLE recordings (id TEXT PRIMARY KEY, record TEXT NOT NULL);
        CREATE TABLE transcripts (id TEXT PRIMARY KEY REFERENCES recordings ON DELETE CASCADE, document TEXT NOT NULL);
        """,
        "",  # version 2 adds the key "marks" to each record, which version 1 cannot read
        """
        CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
        CREATE TABLE embeddings (
            id TEXT REFERENCES recordings ON DELETE CASCADE, speech TEXT, model TEXT NOT NULL, statistics BLOB NOT NULL,
            PRIMARY KEY (id, speech)
        );
        CREATE TABLE unredacted (
            id TEXT PRIMARY KEY REFERENCES recordings ON DELETE CASCADE, record TEXT NOT NULL, document TEXT NOT NULL
        );
        CREATE TABLE kept_transcripts (id TEXT PRIMARY KEY, document TEXT NOT NULL, is_trained INTEGER NOT NULL);
        UPDATE recordings SET record = json_set(record, '$.trains_roles', json('true')) WHERE record ->> 'reviewed';
        """,
    ),
    error_type=UnreadableStoreError,
)


class RecordingStore:
    """Thread-safe. Each write is atomic and durable. An unknown `id` raises RecordingNotFoundError."""

    def __init__(self, data_directory: Path) -> None:
        self.directory = data_directory.resolve() / "recordings"
        self.version = time.time_ns()
        """Increases with every write."""
        self._database_path = self.directory / "recordings.sqlite"
        self._lock = threading.RLock()
        self._records = RecordTable()
        self._changed_ids: set[str] = set()
        self._directory_lock = self._acquire_directory_lock()
        try:
            with self.write_transaction() as connection:
                for (text,) in connection.execute("SELECT record FROM recordings ORDER BY rowid"):
                    self._records.put(Record.from_json(text))
                self._settings = {key: json.loads(text) for key, text in connection.execute("SELECT * FROM settings")}
            self._delete_orphaned_files()
        except BaseException:
            self._directory_lock.release()
            raise

    def close(self) -> None:
        with self._lock:
            self._directory_lock.release()

    def lock_records(self) -> AbstractContextManager[object]:
        """Return a reentrant lock that blocks writes by other threads."""
        return self._lock

    def list_records(self) -> list[Record]:
        """Return all records, oldest first."""
        return list(self._records.by_id.values())

    def find_records(self, lookup: Lookup, value: Hashable = True) -> list[Record]:
        """Return the records whose attribute `lookup` has `value`, in the order in which they got it."""
        with self._lock:
            return [self._records.by_id[id] for id in self._records.get_ids(lookup, value)]

    def find_latest_record(self, lookup: Lookup) -> Record | None:
        with self._lock:
            return self.find_record(next(reversed(self._records.get_ids(lookup, True)), ""))

    def count_records(self, lookup: Lookup, value: Hashable = True) -> int:
        """Never blocks, so the event loop may call it."""
        return len(self._records.get_ids(lookup, value))

    def list_values(self, lookup: Lookup) -> list[Any]:
        return self._records.list_values(lookup)

    def find_copies(self, record: Record) -> list[Record]:
        """Return the other recordings of the same audio, oldest first."""
        digests = (record.file_digest, record.audio_digest)
        copies = {copy.id: copy for digest in digests for copy in self.find_records(Lookup.DIGEST, digest)}
        return sorted((copy for copy in copies.values() if copy.id != record.id), key=lambda copy: copy.created_at)

    def find_record(self, id: str) -> Record | None:
        return self._records.by_id.get(id)

    def get_record(self, id: str) -> Record:
        if record := self.find_record(id):
            return record
        raise RecordingNotFoundError("no recording has this id; it may have been deleted")

    def pop_changed_ids(self) -> set[str]:
        """Return the ids that were written or deleted since the previous call."""
        with self._lock:
            changed_ids, self._changed_ids = self._changed_ids, set()
        return changed_ids

    def get_audio_path(self, id: str) -> Path:
        record = self.get_record(id)
        return Path(record.external_audio) if record.external_audio else self._get_upload_path(record)

    def has_audio(self, id: str) -> bool:
        """An imported transcript may have none."""
        return self.find_record(id) is not None and os.path.isfile(self.get_audio_path(id))  # noqa: PTH113 (never raises)

    def get_playback_path(self, id: str) -> Path:
        return self.directory / f"{id}.webm"

    def add_recording(
        self,
        file_name: str,
        options: dict[str, Any],
        upload: IO[bytes],
        transcript: Transcript | None = None,
        **fields: Any,
    ) -> Record:
        """Copy `upload` into the store, and enqueue it unless it has a `transcript`. `file_name` is never a path."""
        record = create_record(file_name, options, audio_suffix=get_raw_suffix(file_name), **fields)
        path = self._get_upload_path(record)
        with create_private_file(path) as file:
            shutil.copyfileobj(upload, file)
        try:
            if record.modified_at is not None:  # the pipeline dates a recording by it
                os.utime(path, (record.modified_at, record.modified_at))
            with path.open("rb") as file:
                record = replace(record, file_digest=hashlib.file_digest(file, "sha256").hexdigest())
            return self.save_records([(record, transcript)])[0]
        except RolecallError:
            path.unlink()
            raise

    def read_document(self, id: str) -> tuple[Record, str]:
        """Return a record and its transcript as JSON text, or raise TranscriptNotReadyError."""
        with self.read_transaction() as connection:
            record = self.get_record(id)
            row = connection.execute("SELECT document FROM transcripts WHERE id = ?", (id,)).fetchone()
        if row is None:
            raise TranscriptNotReadyError(f"{record.file_name} has no transcript yet")
        return record, row[0]

    def read_transcript(self, id: str) -> tuple[Record, Transcript]:
        record, document = self.read_document(id)
        return record, json_format.read(document)

    def update_record(self, id: str, transcript: Transcript | None = None, **changes: Any) -> Record:
        """Set the fields in `changes`. A `transcript` replaces the stored one, under a new revision."""
        document = None
        if transcript is not None:
            changes, document = _derive_fields(transcript) | changes, json_format.render(transcript)
        with self._lock:
            return self._write_rows([(replace(self.get_record(id), **changes), document)])[0]

    def save_records(self, entries: Iterable[tuple[Record, Transcript | None]]) -> list[Record]:
        """Insert or replace records in one transaction. A transcript of None keeps the stored one."""
        return self._write_rows(
            [
                (replace(record, **_derive_fields(transcript)), json_format.render(transcript))
                if transcript
                else (record, None)
                for record, transcript in entries
            ]
        )

    def delete_recording(self, id: str) -> None:
        """Delete the files, then the record: that order frees space for the transaction on a full disk."""
        with self._lock:
            for path in (self._get_upload_path(self.get_record(id)), self.get_playback_path(id)):
                with translate_storage_errors(path):
                    path.unlink(missing_ok=True)
            with self.write_transaction() as connection:
                connection.execute("DELETE FROM recordings WHERE id = ?", (id,))
            self._records.remove(id)
            self._changed_ids.add(id)

    def get_setting(self, key: str, default: Any) -> Any:
        return self._settings.get(key, default)

    def set_setting(self, key: str, value: Any) -> None:
        """Store `value`, which is JSON-serializable."""
        with self._lock:
            with self.write_transaction() as connection:
                connection.execute("REPLACE INTO settings VALUES (?, ?)", (key, json.dumps(value)))
            self._settings[key] = value

    def _get_upload_path(self, record: Record) -> Path:
        return self.directory / f"{record.id}.upload{record.audio_suffix}"

    def _write_rows(self, rows: Sequence[tuple[Record, str | None]]) -> list[Record]:
        with self._lock:
            with self.write_transaction() as connection:
                for record, document in rows:
                    query = "INSERT INTO recordings VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2"
                    connection.execute(query, (record.id, record.to_json()))
                    if document is not None:
                        connection.execute("REPLACE INTO transcripts VALUES (?, ?)", (record.id, document))
            for record, _ in rows:
                self._records.put(record)
                self._changed_ids.add(record.id)
        return [record for record, _ in rows]

    @contextmanager
    def read_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, read_transaction(self._database_path, SCHEMA) as connection:
            yield connection

    @contextmanager
    def write_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if not self._directory_lock.is_locked:  # a library update can outlive `close`
                raise StorageError(f"{self.directory}: the recording store is closed")
            with write_transaction(self._database_path, SCHEMA) as connection:
                yield connection
            self.version += 1

    def _acquire_directory_lock(self) -> FileLock:
        lock = FileLock(self.directory / "server.lock", mode=0o600, thread_local=False)
        with translate_storage_errors(self.directory):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.directory.chmod(0o700)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                message = f"{self.directory}: locked by another server; stop it, or choose another data directory"
                raise StoreInUseError(message) from None
        return lock

    def _delete_orphaned_files(self) -> None:
        """Delete the partial files, and the audio without a record, that a killed server left."""
        for path in self.directory.iterdir():
            if (match := _MANAGED_FILE_PATTERN.fullmatch(path.name)) and match[1] not in self._records.by_id:
                path.unlink()


def create_record(file_name: str, options: dict[str, Any], **fields: Any) -> Record:
    return Record(secrets.token_hex(16), file_name, options, time.time(), **fields)


def get_raw_suffix(file_name: str) -> str:
    """Return the part of `file_name` that gives the encoding of headerless audio, such as ".ul" or ".16000hz.raw"."""
    suffix = PurePath(file_name).suffix.lower()
    rate = _RATE_PATTERN.search(file_name)
    return (f".{rate[1]}hz" if rate else "") + suffix if suffix in RAW_ENCODINGS else ""


def _derive_fields(transcript: Transcript) -> dict[str, Any]:
    return {
        "state": JobState.DONE,
        "duration": transcript.duration,
        "speakers": tuple(speaker.name for speaker in transcript.speakers),
        "is_redacted": transcript.is_redacted,
        "revision": secrets.token_hex(8),
    }


@contextmanager
def create_private_file(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file of mode 0600 that is synced to disk and renamed to `path` if the block succeeds."""
    with replace_atomically(path) as temporary_path:
        temporary_path.touch(0o600)
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
