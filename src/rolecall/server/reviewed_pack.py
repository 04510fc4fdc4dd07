"""The role pack trained on the reviewed transcripts that a user selects."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from rolecall.errors import FormatError
from rolecall.formats import json as json_format
from rolecall.redaction import anonymize_speakers
from rolecall.roles import BUILT_IN_PACKS, load_pack, save_pack
from rolecall.roles.training_data import count_words_by_role, extract_labelled_conversations
from rolecall.server.records import Lookup, Record
from rolecall.server.store import RecordingNotFoundError, RecordingStore
from rolecall.transcript import Segment, Transcript, normalize_role

_DEFAULT_SETTING = "pack_is_default"


@dataclass(frozen=True, slots=True)
class TrainingSource:
    """A transcript on which the pack can be trained."""

    id: str
    name: str
    roles: tuple[str, ...]
    """Normalized and sorted."""
    is_kept: bool
    """Whether it remains from a recording that was deleted with `keep_learned`."""
    is_trained: bool


class ReviewedPack:
    name = "reviewed"

    def __init__(self, store: RecordingStore) -> None:
        self.path = store.directory / f"{self.name}.pack"
        self._store = store
        self._training_lock = threading.RLock()
        self._roles_by_revision: dict[str, tuple[str, ...]] = {}

    @property
    def is_default(self) -> bool:
        """Whether the application's uploads that choose no pack use this one."""
        return self.path.exists() and bool(self._store.get_setting(_DEFAULT_SETTING, False))

    def set_default(self, is_default: bool) -> None:
        self._store.set_setting(_DEFAULT_SETTING, is_default)

    def list_sources(self) -> list[TrainingSource]:
        """Return the reviewed and the kept transcripts that have roles."""
        has_pack, sources = self.path.exists(), []
        for record in self._store.find_records(Lookup.REVIEWED):
            try:
                roles = self._get_roles(record)
            except RecordingNotFoundError:
                continue
            sources.append(TrainingSource(record.id, record.name, roles, False, has_pack and record.trains_roles))
        sources += [
            TrainingSource(id, transcript.name, _list_roles(transcript), True, has_pack and is_trained)
            for id, transcript, is_trained in self.read_kept()
        ]
        return [source for source in sources if source.roles]

    def list_segments(self, ids: Collection[str] | None = None) -> list[Segment]:
        """Return the segments of the sources `ids`, by default of all reviewed recordings. Sessions are unique."""
        with self._store.lock_records():
            transcripts = {
                record.id: self._read_transcript(record)
                for record in self._store.find_records(Lookup.REVIEWED)
                if ids is None or record.id in ids
            }
        transcripts |= {id: transcript for id, transcript, _ in self.read_kept() if ids and id in ids}
        return [
            replace(segment, session=f"{transcript.name}-{id[:8]}")
            for id, transcript in transcripts.items()
            for segment in transcript.segments()
        ]

    def train(self, ids: Collection[str]) -> dict[str, int]:
        """Train and save the pack on the sources `ids`, and return the word count of each role."""
        from rolecall.roles.training import train_pack

        with self._training_lock:
            segments = [segment for segment in self.list_segments(ids) if segment.role]
            if not segments:
                raise FormatError(
                    "no reviewed transcript with roles is selected; review one and give its speakers roles"
                )
            conversations = extract_labelled_conversations(segments)
            pack = train_pack(self.name, conversations)
            # A transcript is marked for as long as the file may hold its phrases, so that deleting it retrains.
            self._mark_trained(lambda id, is_trained: is_trained or id in ids)
            save_pack(pack, self.path)
            self._mark_trained(lambda id, _: id in ids)
        return count_words_by_role(conversations)

    def retrain(self, excluded_id: str | None = None) -> None:
        """Train again on the same sources except `excluded_id`, or delete the pack if too little remains."""
        with self._training_lock:
            if self.path.exists():
                try:
                    self.train({source.id for source in self.list_sources() if source.is_trained} - {excluded_id or ""})
                except FormatError:
                    self.path.unlink()

    def release_recording(self, id: str, *, keep_learned: bool) -> None:
        """Before a deletion: keep the transcript for later training, or else remove its phrases from the pack."""
        with self._training_lock:
            if not (self._store.get_record(id).trains_roles and self.path.exists()):
                return
            if not keep_learned:
                return self.retrain(id)
            self.save_kept(id, self._read_transcript(self._store.get_record(id)))

    def save_kept(self, id: str, transcript: Transcript) -> None:
        with self._store.write_transaction() as connection:
            query = "INSERT INTO kept_transcripts VALUES (?1, ?2, 1) ON CONFLICT (id) DO UPDATE SET document = ?2"
            connection.execute(query, (id, json_format.render(anonymize_speakers(transcript))))

    def delete_kept(self, id: str) -> None:
        with self._training_lock:
            if any(source.id == id and source.is_kept and source.is_trained for source in self.list_sources()):
                self.retrain(id)
            with self._store.write_transaction() as connection:
                connection.execute("DELETE FROM kept_transcripts WHERE id = ?", (id,))

    def read_kept(self) -> list[tuple[str, Transcript, bool]]:
        """Return (id, transcript, is trained). One whose recording's deletion then failed is omitted."""
        query = "SELECT * FROM kept_transcripts WHERE id NOT IN (SELECT id FROM recordings)"
        with self._store.read_transaction() as connection:
            rows = connection.execute(query).fetchall()
        return [(id, json_format.read(document), bool(is_trained)) for id, document, is_trained in rows]

    def _read_transcript(self, record: Record) -> Transcript:
        transcript = replace(self._store.read_transcript(record.id)[1], name=record.name)
        return anonymize_speakers(transcript) if record.options["redact"] else transcript

    def _get_roles(self, record: Record) -> tuple[str, ...]:
        if record.revision not in self._roles_by_revision:
            self._roles_by_revision[record.revision] = _list_roles(self._store.read_transcript(record.id)[1])
        return self._roles_by_revision[record.revision]

    def _mark_trained(self, select: Callable[[str, bool], bool]) -> None:
        """`select` maps a transcript's id and its current mark to the new mark."""
        with self._store.lock_records():
            self._store.save_records(
                (replace(record, trains_roles=not record.trains_roles), None)
                for record in self._store.list_records()
                if select(record.id, record.trains_roles) != record.trains_roles
            )
            with self._store.write_transaction() as connection:
                for id, is_trained in connection.execute("SELECT id, is_trained FROM kept_transcripts").fetchall():
                    query = "UPDATE kept_transcripts SET is_trained = ? WHERE id = ?"
                    connection.execute(query, (select(id, bool(is_trained)), id))


def select_default_sources(sources: Sequence[TrainingSource]) -> set[str]:
    """Return the ids of the sources that share one set of roles, because synonyms would compete in one pack.

    The set is the commonest, preferring roles that no built-in pack has, and then those that the pack was trained on.
    Sources with a subset or a superset of it are included.
    """
    built_in = [set(map(normalize_role, load_pack(name).roles)) for name in BUILT_IN_PACKS]
    counts = Counter(frozenset(source.roles) for source in sources)
    trained = {frozenset(source.roles) for source in sources if source.is_trained}

    def rank_roles(roles: frozenset[str]) -> tuple[bool, bool, bool, int]:
        return len(roles) > 1, not any(roles <= pack_roles for pack_roles in built_in), roles in trained, counts[roles]

    best = max(counts, key=rank_roles, default=frozenset())
    return {source.id for source in sources if best <= set(source.roles) or best >= set(source.roles)}


def _list_roles(transcript: Transcript) -> tuple[str, ...]:
    return tuple(sorted({normalize_role(turn.role) for turn in transcript.turns if turn.role and turn.words}))
