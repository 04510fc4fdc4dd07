"""The search index of a set of transcripts."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from itertools import batched, islice
from pathlib import Path

from rolecall.archive import storage
from rolecall.archive.matching import Phrase, find_matches, parse_phrase
from rolecall.archive.passages import deserialize_passage
from rolecall.archive.records import (
    NO_FILTERS,
    Filters,
    Hit,
    IndexedRecording,
    IndexInput,
    Outcome,
    RecordingPage,
    SearchResult,
    SpeakerMetrics,
)
from rolecall.archive.rules import Rule
from rolecall.archive.storage import SCHEMA, compute_digest, decode_text, encode_text
from rolecall.archive.terms import build_expressions, list_speaker_terms
from rolecall.archive.verdicts import VERDICT_VERSION, check_passages
from rolecall.errors import StorageError, UsageError
from rolecall.transcript import normalize_role
from rolecall.utils.sqlite import read_transaction, write_transaction

DEFAULT_HIT_LIMIT = 1000

_BATCH_RECORDINGS = 250
_BATCH_WORDS = 50_000
"""`_BATCH_RECORDINGS` and `_BATCH_WORDS` bound a transaction's memory, and how long it holds the lock."""
_SORT_COLUMNS = {"date": "recorded_at", "name": "name_key", "duration": "duration", "uncertainty": "uncertainty"}
_MAX_OFFSET = 1 << 40


class ArchiveIndex:
    """A private SQLite file, for any number of threads and processes. Replaced and deleted text is erased from it."""

    def __init__(self, path: Path | str, rules: Sequence[Rule] = ()) -> None:
        """`path` is created by the first write. Verdicts are those of `rules`, which may be assigned later."""
        if sqlite3.sqlite_version_info < storage.MIN_SQLITE_VERSION:
            raise StorageError(
                f"the search index needs SQLite 3.42, and Python has {sqlite3.sqlite_version}; upgrade it"
            )
        self.path = Path(path)
        self.rules = rules

    def put(self, *inputs: IndexInput) -> None:
        """Insert or replace `inputs`."""
        self.put_many(inputs)

    def put_many(self, inputs: Iterable[IndexInput]) -> None:
        """Insert or replace `inputs`, which are consumed lazily and committed in batches."""
        batch: dict[str, storage.PreparedRecording] = {}
        word_count = erased_count = 0
        for source in inputs:
            batch[source.key] = storage.prepare_recording(source)
            word_count += sum(len(turn.words) for turn in source.transcript.turns)
            if len(batch) >= _BATCH_RECORDINGS or word_count >= _BATCH_WORDS:
                erased_count += self._write_batch(batch)
                batch, word_count = {}, 0
        if batch:
            erased_count += self._write_batch(batch)
        if erased_count:
            self._compact()

    def delete(self, *keys: str) -> None:
        """Erase the recordings with `keys`. An absent key is ignored."""
        if keys and self.path.exists():
            for batch in batched(keys, _BATCH_RECORDINGS, strict=False):
                with self._write() as connection:
                    storage.erase_recordings(connection, batch)
            self._compact()

    def set_tags(self, key: str, tags: Sequence[str]) -> None:
        with self._write() as connection:
            for recording_id in _select_ids(connection, "key = ?", [encode_text(key)]):
                storage.set_labels(connection, recording_id, "tag", map(compute_digest, tags))

    def refresh_verdicts(self) -> None:
        """Store the verdicts that `rules` has made stale. Only `Filters.rule` and `Filters.outcome` need this."""
        rules = self.rules
        digest = _compute_rules_digest(rules)
        with self._read() as connection:
            stale_ids = _select_ids(connection, "rules_digest IS NOT ?", [digest]) if rules else []
        for batch in batched(stale_ids, _BATCH_RECORDINGS, strict=False):
            if self.rules is not rules:  # replaced by another thread, which refreshes them
                return
            with self._write() as connection:
                for recording_id, recording in _read_recordings(connection, batch, rules):
                    storage.set_verdicts(connection, recording_id, digest, recording.verdicts)
        if stale_ids:
            self._compact()

    def get_versions(self, keys: Iterable[str] | None = None) -> dict[str, str]:
        """Return the `version` of each of `keys` that exists, or by default of every key."""
        query = "SELECT key, version FROM recordings"
        with self._read() as connection:
            if keys is None:
                cursors: Iterable[sqlite3.Cursor] = [connection.execute(query)]
            else:
                cursors = (connection.execute(f"{query} WHERE key = ?", (encode_text(key),)) for key in keys)
            return {decode_text(key): version for cursor in cursors for key, version in cursor}

    def get_checkpoint(self) -> str | None:
        """Return what `set_checkpoint` stored."""
        with self._read() as connection:
            row = connection.execute("SELECT value FROM state WHERE name = 'checkpoint'").fetchone()
        return row[0] if row else None

    def set_checkpoint(self, checkpoint: str | None) -> None:
        """Store the caller's record of how far the index has been synchronised."""
        with self._write() as connection:
            connection.execute("REPLACE INTO state VALUES ('checkpoint', ?)", (checkpoint,))

    def search(
        self, query: str, filters: Filters = NO_FILTERS, limit: int | None = DEFAULT_HIT_LIMIT, offset: int = 0
    ) -> SearchResult:
        """Return the occurrences of the phrase `query`, most probable first. `query` has no operators.

        `offset` and `limit` (None for all) count the exact hits, newest first, and then the others likewise.
        """
        phrase = parse_phrase(query)
        limit = _validate_page(limit, offset)
        with self._read() as connection:
            hits = list(islice(self._iter_hits(connection, phrase, filters), offset, offset + limit + 1))
        page = sorted(hits[:limit], key=lambda hit: hit.start or 0.0)
        page.sort(key=lambda hit: (hit.is_exact, hit.score, hit.recorded_at, hit.key), reverse=True)
        return SearchResult(page, len(hits) > limit)

    def list_recordings(
        self,
        filters: Filters = NO_FILTERS,
        sort: str = "date",
        descending: bool = True,
        limit: int | None = 50,
        offset: int = 0,
    ) -> RecordingPage:
        """Return one page of the recordings. `sort` is "date", "name", "duration" or "uncertainty"."""
        if sort not in _SORT_COLUMNS:
            raise UsageError(f"unknown `sort` {sort!r}; choose from {', '.join(_SORT_COLUMNS)}")
        limit = _validate_page(limit, offset)
        direction = "DESC" if descending else "ASC"
        condition, values = self._build_condition(filters)
        with self._read() as connection:
            (total,) = connection.execute(f"SELECT count(*) FROM recordings WHERE {condition}", values).fetchone()
            order = f"ORDER BY {_SORT_COLUMNS[sort]} {direction}, id {direction} LIMIT ? OFFSET ?"
            ids = _select_ids(connection, f"{condition} {order}", [*values, limit, offset])
            return RecordingPage([recording for _, recording in _read_recordings(connection, ids, self.rules)], total)

    def iter_recordings(self, filters: Filters = NO_FILTERS) -> Iterator[IndexedRecording]:
        """Yield the recordings, newest first. Writers are not locked out meanwhile."""
        condition, values = self._build_condition(filters)
        rules = self.rules
        with self._read() as connection:
            ids = _select_ids(connection, f"{condition} ORDER BY recorded_at DESC, id DESC", values)
        for batch in batched(ids, _BATCH_RECORDINGS, strict=False):
            with self._read() as connection:
                recordings = [recording for _, recording in _read_recordings(connection, batch, rules)]
            yield from recordings

    def find_recording(self, key: str) -> IndexedRecording | None:
        with self._read() as connection:
            ids = _select_ids(connection, "key = ?", [encode_text(key)])
            return next((recording for _, recording in _read_recordings(connection, ids, self.rules)), None)

    def list_speakers(self) -> list[str]:
        return _list_distinct(speaker.name for speaker in self._sample_speakers("speaker"))

    def list_roles(self) -> list[str]:
        return _list_distinct(speaker.role for speaker in self._sample_speakers("role") if speaker.role)

    def _read(self) -> AbstractContextManager[sqlite3.Connection]:
        return read_transaction(self.path, SCHEMA)

    def _write(self, *, vacuum: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return write_transaction(self.path, SCHEMA, vacuum=vacuum)

    def _write_batch(self, batch: dict[str, storage.PreparedRecording]) -> int:
        """Return the number of recordings that were replaced."""
        recordings, rules = list(batch.values()), self.rules
        verdicts = [check_passages(item.passages, item.source.transcript.duration, rules) for item in recordings]
        digest = _compute_rules_digest(rules)
        with self._write() as connection:
            erased_count = storage.erase_recordings(connection, batch)
            recording_ids = storage.insert_recordings(connection, recordings)
            for recording_id, recording_verdicts in zip(recording_ids, verdicts, strict=True):
                if recording_verdicts:
                    storage.set_verdicts(connection, recording_id, digest, recording_verdicts)
        return erased_count

    def _compact(self) -> None:
        with self._read() as connection:
            if not storage.needs_compaction(connection):
                return
        with self._write(vacuum=True) as connection:
            storage.delete_zeroed_documents(connection)

    def _sample_speakers(self, kind: str) -> list[SpeakerMetrics]:
        """Return the speakers of one recording for each distinct label of `kind`."""
        query = """
            SELECT content FROM recordings JOIN documents ON documents.id = speakers_id
            WHERE recordings.id IN (SELECT max(recording_id) FROM labels WHERE kind = ? GROUP BY digest)
        """
        with self._read() as connection:
            rows = connection.execute(query, (kind,))
            return [speaker for (content,) in rows for speaker in storage.deserialize_speakers(content)]

    def _build_condition(self, filters: Filters, *, with_speakers: bool = True) -> tuple[str, list[object]]:
        """Return the SQL condition on `recordings`, and its parameters."""
        labels = [("tag", compute_digest(tag)) for tag in filters.tags]
        names = {
            kind: normalize_role(name) for kind, name in (("speaker", filters.speaker), ("role", filters.role)) if name
        }
        if names and with_speakers:
            labels.append(("pair" if len(names) > 1 else next(iter(names)), compute_digest(*names.values())))
        if filters.rule or filters.outcome:
            verdict = filters.rule or None, str(filters.outcome or Outcome.FAILED)
            labels.append(("verdict", compute_digest(_compute_rules_digest(self.rules), *verdict)))
        has_label = "EXISTS (SELECT 1 FROM labels WHERE recording_id = recordings.id AND kind = ? AND digest = ?)"
        conditions = ["1", *[has_label] * len(labels)]
        values: list[object] = [value for label in labels for value in label]
        for condition, value in (
            ("recorded_at >= ?", filters.since and filters.since.isoformat()[:10]),
            (
                "recorded_at < ?",
                filters.until and filters.until.isoformat()[:10] + "U",
            ),  # sorts after the "T" of a time
            ("instr(name_key, ?)", filters.name and storage.normalize_name(filters.name)),
        ):
            if value:
                conditions.append(condition)
                values.append(value)
        return " AND ".join(conditions), values

    def _iter_hits(self, connection: sqlite3.Connection, phrase: Phrase, filters: Filters) -> Iterator[Hit]:
        condition, values = self._build_condition(filters, with_speakers=False)
        query = f"""
            SELECT content, key, name, recorded_at, duration FROM postings
            CROSS JOIN documents ON documents.id = postings.rowid & {(1 << storage.DOCUMENT_ID_BITS) - 1}
            CROSS JOIN recordings ON recordings.id = documents.recording_id
            WHERE postings MATCH ? AND postings.rowid >= ? AND postings.rowid < ? AND {condition}
            ORDER BY postings.rowid DESC
        """
        first_rowid = storage.get_first_rowid((filters.since or date.min).toordinal())
        end_rowid = storage.get_first_rowid((filters.until or date.max).toordinal() + 1)
        for expression in build_expressions(phrase, list_speaker_terms(filters.speaker, filters.role)):
            rows = connection.execute(query, (expression, first_rowid, end_rowid, *values))
            for content, key, name, recorded_at, duration in rows:
                passage = deserialize_passage(content)
                labels = ((filters.speaker, passage.speaker), (filters.role, passage.role))
                if any(expected and normalize_role(expected) != normalize_role(actual) for expected, actual in labels):
                    continue
                for start, end, score, is_exact in find_matches(passage, phrase):
                    before, text, after = passage.get_excerpt(start, end)
                    times = passage.get_interval(start, end) if duration else None
                    yield Hit(
                        decode_text(key),
                        decode_text(name),
                        datetime.fromisoformat(recorded_at),
                        times[0] if times else None,
                        times[1] if times else None,
                        passage.speaker,
                        passage.role,
                        text,
                        before,
                        after,
                        round(score, 3),
                        is_exact,
                    )


def _validate_page(limit: int | None, offset: int) -> int:
    """Return `limit` as a number."""
    if (limit or 0) < 0 or not 0 <= offset <= _MAX_OFFSET:
        raise UsageError(f"`limit` ({limit}) or `offset` ({offset}) is out of range; give 0 or more")
    return _MAX_OFFSET if limit is None else min(limit, _MAX_OFFSET)


def _compute_rules_digest(rules: Sequence[Rule]) -> int:
    return compute_digest(VERDICT_VERSION, *rules)


def _list_distinct(names: Iterable[str]) -> list[str]:
    return [name for _, name in sorted({normalize_role(name): name for name in names}.items())]


def _select_ids(connection: sqlite3.Connection, condition: str, values: Sequence[object]) -> list[int]:
    return [row[0] for row in connection.execute(f"SELECT id FROM recordings WHERE {condition}", values)]


def _read_recordings(
    connection: sqlite3.Connection, ids: Iterable[int], rules: Sequence[Rule]
) -> Iterator[tuple[int, IndexedRecording]]:
    """Yield the recordings that still exist. Verdicts that were stored under other rules are computed again."""
    query = """
        SELECT key, name, recorded_at, speakers_id, passage_count,
            (SELECT content FROM documents WHERE id = speakers_id),
            (SELECT content FROM documents WHERE id = verdicts_id AND rules_digest = ?),
            duration, longest_silence, uncertainty
        FROM recordings WHERE id = ?
    """
    digest = _compute_rules_digest(rules)
    for recording_id in ids:
        if not (row := connection.execute(query, (digest, recording_id)).fetchone()):
            continue
        (
            key,
            name,
            recorded_at,
            speakers_id,
            passage_count,
            speakers,
            stored_verdicts,
            duration,
            silence,
            uncertainty,
        ) = row
        verdicts = storage.deserialize_verdicts(stored_verdicts) if stored_verdicts else ()
        if rules and not verdicts:
            verdicts = check_passages(storage.read_passages(connection, speakers_id, passage_count), duration, rules)
        identity = decode_text(key), decode_text(name), datetime.fromisoformat(recorded_at)
        metrics = storage.deserialize_speakers(speakers)
        yield recording_id, IndexedRecording(*identity, duration, silence, uncertainty, metrics, verdicts)
