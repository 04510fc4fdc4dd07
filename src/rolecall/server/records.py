"""A stored recording's metadata, and the in-memory lookup tables over it."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from rolecall.library.names import is_anonymous, normalize_name


class JobState(StrEnum):
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Suggestion:
    """An unnamed speaker who may be the library's voice `voice_id`."""

    speaker: str
    voice_id: int
    probability: float
    time: float
    """The start of the speaker's longest turn, in seconds."""


@dataclass(frozen=True, slots=True)
class Record:
    """A recording's metadata, stored as JSON under the field names or their aliases. Timestamps are Unix time."""

    id: str
    file_name: str
    options: dict[str, Any]
    """Keyword arguments for `Transcriber.transcribe`."""
    created_at: Annotated[float, Field(alias="added")]
    state: JobState = JobState.WAITING
    attempts: int = 0
    """Transcriptions that started and never finished, for example because the server was killed."""
    error_message: Annotated[str | None, Field(alias="problem")] = None
    """Why the transcription failed, or else why the library update failed."""
    duration: float | None = None
    speakers: tuple[str, ...] = ()
    revision: str = ""
    """A random identifier that changes with the transcript."""
    reviewed: bool = False
    """Whether a user has corrected or approved the transcript."""
    update_pending_since: Annotated[float | None, Field(alias="untaught")] = None
    """The time of the last correction, until the library has been updated with it."""
    names_by_token: Annotated[dict[str, str], Field(alias="marks")] = field(default_factory=dict)
    """The last known library name of each named speaker, by tracking token."""
    audio_suffix: str = ""
    """The extension that identifies the encoding of headerless audio."""
    file_digest: str | None = None
    """SHA-256 of the uploaded file."""
    audio_digest: str | None = None
    """`Recording.digest`, under which the library stores contributions."""
    modified_at: float | None = None
    """The source file's modification time, which dates a recording that has no other date."""
    source: str | None = None
    """The path, without extension, of an imported transcript's file."""
    source_version: int | None = None
    """That file's modification time, in nanoseconds."""
    external_audio: str | None = None
    """The path of an imported transcript's audio, which is read in place and never deleted."""
    is_redacted: bool = False
    """As `Transcript.is_redacted`, which a manual mask also sets."""
    has_unredacted_copy: bool = False
    """Whether the store also has the transcript as it was before the server was started with `redact`."""
    trains_roles: bool = False
    """Whether the trained role pack, if there is one, was trained on it."""
    matched_revision: str = ""
    """The revision whose speakers were last compared with the library's voices."""
    matched_speakers: tuple[str, ...] = ()
    """The speech digests of the speakers that this comparison named."""
    suggestions: tuple[Suggestion, ...] = ()
    rejected_voice_ids: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return Path(self.file_name).stem

    def to_json(self) -> str:
        return json.dumps(_RECORD_ADAPTER.dump_python(self, by_alias=True))  # dump_json rejects non-UTF-8 paths

    @staticmethod
    def from_json(text: str) -> Record:
        return _RECORD_ADAPTER.validate_python(json.loads(text))


_RECORD_ADAPTER = TypeAdapter(Record)


class Lookup(Enum):
    """The attributes by which records are found without a scan. Those without a comment have the value True."""

    STATE = auto()
    """The `JobState`."""
    DIGEST = auto()
    """The file's digest, and the audio's."""
    SOURCE = auto()
    """`Record.source`."""
    TRACKED_NAME = auto()
    """Each (token, name) of `Record.names_by_token`."""
    UNTRACKED_NAME = auto()
    """Each normalized speaker name that has no token."""
    SUGGESTED_VOICE = auto()
    """Each suggestion's voice id."""
    UNUSED_TOKEN = auto()
    UPDATE_PENDING = auto()
    MATCH_PENDING = auto()
    MATCHED = auto()
    REVIEWED = auto()


class RecordTable:
    """Records by id, with an inverted index for each `Lookup`. Not thread-safe."""

    def __init__(self) -> None:
        self.by_id: dict[str, Record] = {}
        self._ids: dict[Lookup, dict[Hashable, dict[str, None]]] = {lookup: defaultdict(dict) for lookup in Lookup}

    def put(self, record: Record) -> None:
        """A record keeps its position under the values that it already had."""
        entries = set(_iter_entries(record))
        if previous := self.by_id.get(record.id):
            self._unlink(record.id, set(_iter_entries(previous)) - entries)
        for lookup, value in entries:
            self._ids[lookup][value][record.id] = None
        self.by_id[record.id] = record

    def remove(self, id: str) -> None:
        self._unlink(id, set(_iter_entries(self.by_id.pop(id))))

    def get_ids(self, lookup: Lookup, value: Hashable) -> dict[str, None]:
        return self._ids[lookup].get(value, {})

    def list_values(self, lookup: Lookup) -> list[Any]:
        return list(self._ids[lookup])

    def _unlink(self, id: str, entries: set[tuple[Lookup, Hashable]]) -> None:
        for lookup, value in entries:
            del self._ids[lookup][value][id]
            if not self._ids[lookup][value]:
                del self._ids[lookup][value]


def _iter_entries(record: Record) -> Iterator[tuple[Lookup, Hashable]]:
    speaker_keys = set(filter(None, map(_get_name_key, record.speakers)))
    tracked_keys = set(map(_get_name_key, record.names_by_token.values()))
    may_have_audio = record.source is None or record.external_audio is not None
    values = (
        (Lookup.UNUSED_TOKEN, not tracked_keys <= speaker_keys),
        (Lookup.STATE, record.state),
        (Lookup.DIGEST, record.file_digest),
        (Lookup.DIGEST, record.audio_digest),
        (Lookup.SOURCE, record.source),
        (Lookup.UPDATE_PENDING, record.update_pending_since is not None),
        (Lookup.MATCH_PENDING, may_have_audio and record.matched_revision != record.revision),
        (Lookup.MATCHED, bool(record.matched_speakers)),
        (Lookup.REVIEWED, record.reviewed),
    )
    yield from (entry for entry in values if entry[1])
    yield from ((Lookup.TRACKED_NAME, entry) for entry in record.names_by_token.items())
    yield from ((Lookup.SUGGESTED_VOICE, suggestion.voice_id) for suggestion in record.suggestions)
    yield from ((Lookup.UNTRACKED_NAME, key) for key in speaker_keys - tracked_keys)


@lru_cache(maxsize=10_000)
def _get_name_key(name: str) -> str | None:
    return None if is_anonymous(name) else normalize_name(name)
