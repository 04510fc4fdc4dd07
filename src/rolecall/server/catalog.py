"""The search index of the stored transcripts, which follows the store, and the rules that it checks."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from rolecall.archive import ArchiveIndex, IndexInput, parse_rules
from rolecall.errors import FormatError
from rolecall.server.records import JobState, Lookup, Record
from rolecall.server.store import RecordingNotFoundError, RecordingStore

_logger = logging.getLogger(__name__)

REVIEWED_TAG, UNREVIEWED_TAG = "reviewed", "unreviewed"
_RULES_SETTING = "rules"


class Catalog:
    """The index is derived data: it is reconciled with the store at startup, and rebuilt if it is unreadable."""

    def __init__(self, store: RecordingStore) -> None:
        self._store = store
        self._lock, self._verdict_lock = threading.Lock(), threading.Lock()
        path = store.directory / "index.sqlite"
        self._index = ArchiveIndex(path, parse_rules(self.rules_text) if self.rules_text.strip() else ())
        try:
            self._versions = self._index.get_versions()
        except FormatError:
            path.unlink()
            self._versions = {}
        self._stale_ids = {*self._versions, *(record.id for record in store.find_records(Lookup.STATE, JobState.DONE))}

    @property
    def rules_text(self) -> str:
        return str(self._store.get_setting(_RULES_SETTING, ""))

    @property
    def is_checking_rules(self) -> bool:
        """While this is true, filtering by a rule's outcome misses the recordings that have not been checked."""
        return self._verdict_lock.locked()

    def sync_index(self) -> ArchiveIndex:
        """Apply the store's changes to the index, and return it."""
        with self._lock:
            self._stale_ids |= self._store.pop_changed_ids()
            versions = {id: _get_version(self._store.find_record(id)) for id in self._stale_ids}
            changed = {id: version for id, version in versions.items() if version != self._versions.get(id)}
            if deleted_ids := [id for id, version in changed.items() if version is None]:
                self._index.delete(*deleted_ids)
                for id in deleted_ids:
                    del self._versions[id]
            if updated := {id: version for id, version in changed.items() if version is not None}:
                self._index.put_many(self._iter_inputs(updated))
                self._versions |= updated
            self._stale_ids = set()
        return self._index

    def set_rules(self, text: str) -> None:
        """Replace the rules, or raise FormatError with the line and the cause."""
        rules = parse_rules(text, "Rules") if text.strip() else ()
        self._store.set_setting(_RULES_SETTING, text)
        self._index.rules = rules
        self.start_checking_rules()

    def start_checking_rules(self) -> None:
        threading.Thread(target=self._refresh_verdicts, name="rules", daemon=True).start()

    def _refresh_verdicts(self) -> None:
        try:
            with self._verdict_lock:
                self._index.refresh_verdicts()
        except Exception:
            _logger.exception("checking the rules failed")

    def _iter_inputs(self, ids: Iterable[str]) -> Iterator[IndexInput]:
        for id in ids:
            with suppress(RecordingNotFoundError):  # the next sync sees the deletion
                record, transcript = self._store.read_transcript(id)
                date = datetime.fromtimestamp(record.modified_at or record.created_at)
                tags = (REVIEWED_TAG if record.reviewed else UNREVIEWED_TAG,)
                yield IndexInput(id, transcript, _get_version(record) or "", date, tags)


def _get_version(record: Record | None) -> str | None:
    return f"{record.revision}:{record.reviewed:d}" if record and record.state is JobState.DONE else None
