"""Adding existing transcripts to the store, without transcribing again."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import IO

from rolecall.archive import iter_transcript_files, read_archived_transcripts
from rolecall.archive.sources import get_stem
from rolecall.batch.inputs import MEDIA_SUFFIXES
from rolecall.batch.manifest import read_sources
from rolecall.errors import FormatError, UsageError
from rolecall.formats import json as json_format
from rolecall.formats.fields import ParseError
from rolecall.library.names import replace_surrogates
from rolecall.redaction import RedactionConfig, redact
from rolecall.server.records import Lookup, Record
from rolecall.server.store import RecordingStore, create_record
from rolecall.transcript import Transcript

_logger = logging.getLogger(__name__)

_BATCH_SIZE = 200
_MAX_TRANSCRIPT_BYTES = 100_000_000


def import_directory(store: RecordingStore, directory: Path, redaction: RedactionConfig | None) -> Iterator[int]:
    """Add the transcripts under `directory`, and yield the number added after each batch. Nothing there is changed.

    A transcript that was imported before is replaced only if its file has changed and it has not been reviewed.
    Unreadable files are logged and skipped.
    """
    directory = directory.expanduser().resolve()
    if not directory.is_dir():
        raise UsageError(f"{directory}: not a directory; give the output directory of `rolecall transcribe`")
    for entries in batched(_iter_new_entries(store, directory), _BATCH_SIZE, strict=False):
        masked = [
            (record, redact(transcript, redaction) if redaction else transcript) for record, transcript in entries
        ]
        for record, _ in masked:
            store.get_playback_path(record.id).unlink(missing_ok=True)
        store.save_records((replace(record, options={"redact": t.is_redacted}), t) for record, t in masked)
        yield len(entries)


def read_uploaded_transcript(file_name: str, upload: IO[bytes]) -> Transcript:
    """Parse an uploaded file in Rolecall's JSON format. Raises FormatError."""
    data = upload.read(_MAX_TRANSCRIPT_BYTES + 1)
    if len(data) > _MAX_TRANSCRIPT_BYTES:
        raise FormatError(f"{file_name}: a transcript may have at most {_MAX_TRANSCRIPT_BYTES // 1_000_000} MB")
    try:
        return json_format.read(data.decode(json.detect_encoding(data)))
    except (ParseError, UnicodeDecodeError) as error:
        raise FormatError(f"{file_name}: {error}") from None


def _iter_new_entries(store: RecordingStore, directory: Path) -> Iterator[tuple[Record, Transcript]]:
    audio_paths = {path.with_suffix(""): path for path in directory.rglob("*") if path.suffix.lower() in MEDIA_SUFFIXES}
    audio_paths |= {directory / stem: path for stem, path in read_sources(directory).items() if path.is_file()}
    for path in iter_transcript_files(directory):
        stem = path.with_name(get_stem(path.name))
        try:
            version = path.stat().st_mtime_ns
            earlier = store.find_records(Lookup.SOURCE, str(stem))
            if any(record.source_version == version or record.reviewed for record in earlier):
                continue
            transcripts = read_archived_transcripts(path)
        except (FormatError, OSError) as error:
            _logger.warning("not imported: %s", error)
            continue
        audio_path = audio_paths.get(stem) if len(transcripts) == 1 else None
        earlier_ids = {record.name: record.id for record in earlier}
        for transcript in transcripts:
            record = create_record(
                replace_surrogates(transcript.name) + (audio_path or path).suffix,
                {},
                modified_at=(audio_path or path).stat().st_mtime,
                source=str(stem),
                source_version=version,
                external_audio=audio_path and str(audio_path),
            )
            yield replace(record, id=earlier_ids.pop(record.name, record.id)), transcript
