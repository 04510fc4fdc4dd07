"""The language that the stored transcripts share. It is learned in memory, and needs no named voice."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from rolecall.language.corpus_lm import CorpusLm
from rolecall.personalization.collection import Collection
from rolecall.pipeline.drafts import Draft
from rolecall.pipeline.transcriber import Transcriber
from rolecall.server.records import JobState, Lookup, Record
from rolecall.server.speaker_embeddings import load_embeddings, replace_speech
from rolecall.server.speaker_names import rename_speakers
from rolecall.server.store import RecordingNotFoundError, RecordingStore

_MAX_TRANSCRIPTS = 1000
_MAX_DRAFTS = 100
_RESCORING_GROWTH_FACTOR = 1.5
"""A draft is rescored each time that the number of transcripts has grown by this factor."""


class _KeptDraft(NamedTuple):
    draft: Draft
    transcript_count: int
    """The collection's size when the draft was last scored."""


class SharedLanguage:
    """Follows the newest transcripts, and keeps the lattices of the first ones so that they gain from later ones."""

    def __init__(self, store: RecordingStore, transcriber: Transcriber) -> None:
        self._store, self._transcriber = store, transcriber
        self._collection = Collection()
        self._revisions: dict[str, str] = {}
        self._drafts: dict[str, _KeptDraft] = {}
        self._lock = threading.Lock()

    def build_lm(self, excluded_id: str | None = None) -> CorpusLm | None:
        """Return the model for a new recording, or for the stored `excluded_id`. Thread-safe."""
        if not self._transcriber.options.adapt:
            return None
        with self._lock:
            self._sync_collection()
            return self._collection.build_lm(excluded_id)

    def keep_draft(self, id: str, draft: Draft) -> None:
        count = self._store.count_records(Lookup.STATE, JobState.DONE)
        if self._transcriber.options.adapt and len(self._drafts) < _MAX_DRAFTS and count < _MAX_TRANSCRIPTS:
            self._drafts[id] = _KeptDraft(draft, count)

    def find_due_draft(self) -> str | None:
        """Return the id of a draft to rescore, and drop the drafts of deleted and reviewed recordings."""
        count = self._store.count_records(Lookup.STATE, JobState.DONE)
        for id, kept in list(self._drafts.items()):
            record = self._store.find_record(id)
            if record is None or record.reviewed:
                del self._drafts[id]
            elif count >= _RESCORING_GROWTH_FACTOR * kept.transcript_count:
                return id
        return None

    def rescore_draft(self, id: str, get_options: Callable[[Record], dict[str, Any]]) -> bool:
        """Return whether the stored transcript was replaced. It keeps its speakers' current names."""
        draft, _ = self._drafts.pop(id)
        record, stored = self._store.read_transcript(id)
        revised = self._transcriber.revise(draft, self.build_lm(id), **get_options(record))
        self.keep_draft(id, draft)
        if revised.text == stored.text or len(revised.speakers) != len(stored.speakers):
            return False
        names = {new.name: old.name for new, old in zip(revised.speakers, stored.speakers, strict=True)}
        with self._store.lock_records():
            current = self._store.get_record(id)
            if current.revision != record.revision or current.reviewed:
                return False
            replace_speech(self._store, current, stored, rename_speakers(revised, names))
        return True

    def _sync_collection(self) -> None:
        records = self._store.find_records(Lookup.STATE, JobState.DONE)[-_MAX_TRANSCRIPTS:]
        for id in self._revisions.keys() - {record.id for record in records}:
            self._collection.remove(id)
            del self._revisions[id]
        for id in [record.id for record in records if self._revisions.get(record.id) != record.revision]:
            with suppress(RecordingNotFoundError):  # deleted concurrently
                record, transcript = self._store.read_transcript(id)
                self._collection.add(id, transcript, load_embeddings(self._store, id, transcript))
                self._revisions[id] = record.revision
