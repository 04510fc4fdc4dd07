"""The index file: its schema, and writing and erasing recordings.

`secure_delete` does not reach the stale copies that SQLite leaves when it moves rows between pages, and a VACUUM after
every correction is too slow. So all speech and speaker names are in `documents`, whose rows are only appended and
zeroed in place, and therefore never move. Other tables hold hashes of them. Zeroed rows go with an occasional VACUUM.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from rolecall.archive.passages import Passage, build_passages, deserialize_passage
from rolecall.archive.records import IndexInput, Outcome, SpeakerMetrics, Verdict
from rolecall.archive.terms import pack_passage_terms, unpack_terms
from rolecall.transcript import normalize_role
from rolecall.utils.sqlite import Schema

MIN_SQLITE_VERSION = (3, 42)
"""The first with FTS5's secure-delete."""
SCHEMA = Schema(
    "search index",
    migrations=(
        """
        CREATE TABLE documents (id INTEGER PRIMARY KEY, recording_id INTEGER, terms BLOB, content BLOB);
        CREATE TABLE recordings (
            id INTEGER PRIMARY KEY, key BLOB UNIQUE, version TEXT, name BLOB, name_key BLOB, recorded_at TEXT,
            duration REAL, longest_silence REAL, uncertainty REAL,
            speakers_id INTEGER, passage_count INTEGER, verdicts_id INTEGER, rules_digest INTEGER
        );
        CREATE INDEX recordings_by_date ON recordings (recorded_at);
        CREATE TABLE labels (recording_id INTEGER, kind TEXT, digest INTEGER, PRIMARY KEY (recording_id, kind, digest))
            WITHOUT ROWID;
        CREATE TABLE state (name TEXT PRIMARY KEY, value);
        INSERT INTO state VALUES ('erased_count', 0);
        CREATE VIRTUAL TABLE postings USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii);
        INSERT INTO postings (postings, rank) VALUES ('secure-delete', 1);
        """,
    ),
    application_id=0x52434958,
    corruption_remedy="delete it, and it is rebuilt from the transcripts",
)
"""A recording's passages are the `passage_count` documents after `speakers_id`."""

DOCUMENT_ID_BITS = 31
"""A posting's rowid is the recording's minute above its passage's document id, so that FTS5 sorts and filters dates."""
_MINUTES_PER_DAY = 24 * 60
_MAX_ORDINAL = date(8000, 1, 1).toordinal()  # later minutes do not fit in the rowid
_ALWAYS_COMPACTED_BYTES = 4 << 20
_MAX_ERASED_FRACTION = 0.1


@dataclass(frozen=True, slots=True)
class PreparedRecording:
    """All that is derived from a transcript, which is done before the write lock is taken."""

    source: IndexInput
    recorded_at: datetime
    longest_silence: float
    speakers: tuple[SpeakerMetrics, ...]
    passages: list[Passage]


def prepare_recording(source: IndexInput) -> PreparedRecording:
    from rolecall.archive import metrics  # imports NumPy, which a search of a current index does not need

    transcript = source.transcript
    return PreparedRecording(
        source,
        metrics.get_recorded_at(transcript, source.recorded_at),
        metrics.measure_longest_silence(transcript),
        metrics.measure_speakers(transcript),
        build_passages(transcript),
    )


def encode_text(text: str) -> bytes:
    """Keys and names come from file names, which need not be valid Unicode."""
    return text.encode(errors="surrogatepass")


def decode_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def compute_digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest(), signed=True)


def get_first_rowid(ordinal: int, minute: int = 0) -> int:
    """Return the least posting rowid of `minute` on the day `ordinal`."""
    return (min(ordinal, _MAX_ORDINAL) * _MINUTES_PER_DAY + minute) << DOCUMENT_ID_BITS


def normalize_name(name: str) -> bytes:
    return encode_text(normalize_role(name))


def insert_recordings(connection: sqlite3.Connection, recordings: Sequence[PreparedRecording]) -> list[int]:
    """Store `recordings`, whose keys must be absent, and return their ids."""
    recording_ids, postings = [], []
    for recording in recordings:
        source, transcript = recording.source, recording.source.transcript
        (recording_id,) = connection.execute("SELECT coalesce(max(id), 0) + 1 FROM recordings").fetchone()
        speakers_id = _append_document(connection, recording_id, b"", _serialize_records(recording.speakers))
        values = (
            *(recording_id, encode_text(source.key), source.version),
            *(encode_text(transcript.name), normalize_name(transcript.name), recording.recorded_at.isoformat()),
            *(transcript.duration, recording.longest_silence, sum(1 - word.confidence for word in transcript.words)),
            *(speakers_id, len(recording.passages)),
        )
        connection.execute("INSERT INTO recordings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)", values)
        first_rowid = _get_recording_rowid(recording.recorded_at)
        for passage in recording.passages:
            terms = pack_passage_terms(passage)
            document_id = _append_document(connection, recording_id, terms, passage.serialize())
            postings.append((first_rowid + document_id, unpack_terms(terms)))
        pairs = {(normalize_role(passage.speaker), normalize_role(passage.role)) for passage in recording.passages}
        set_labels(connection, recording_id, "speaker", (compute_digest(speaker) for speaker, _ in pairs))
        set_labels(connection, recording_id, "role", (compute_digest(role) for _, role in pairs))
        set_labels(connection, recording_id, "pair", (compute_digest(*pair) for pair in pairs))
        set_labels(connection, recording_id, "tag", map(compute_digest, source.tags))
        recording_ids.append(recording_id)
    # Sorted, since FTS5 writes a segment whenever the rowid decreases.
    connection.executemany("INSERT INTO postings (rowid, terms) VALUES (?, ?)", sorted(postings))
    return recording_ids


def erase_recordings(connection: sqlite3.Connection, keys: Iterable[str]) -> int:
    """Erase the recordings that exist, and return their number."""
    erased_count, postings = 0, []
    for key in keys:
        query = (
            "DELETE FROM recordings WHERE key = ? RETURNING id, recorded_at, speakers_id, passage_count, verdicts_id"
        )
        for recording_id, recorded_at, speakers_id, count, verdicts_id in connection.execute(
            query, (encode_text(key),)
        ).fetchall():
            first_rowid = _get_recording_rowid(datetime.fromisoformat(recorded_at))
            query = "SELECT id, terms FROM documents WHERE id > ? AND id <= ?"
            rows = connection.execute(query, (speakers_id, speakers_id + count))
            postings += [(first_rowid + document_id, unpack_terms(terms)) for document_id, terms in rows]
            _zero_documents(connection, speakers_id, speakers_id + count)
            _zero_documents(connection, verdicts_id, verdicts_id)
            connection.execute("DELETE FROM labels WHERE recording_id = ?", (recording_id,))
            erased_count += 1
    if erased_count:
        connection.executemany(
            "INSERT INTO postings (postings, rowid, terms) VALUES ('delete', ?, ?)", sorted(postings)
        )
        _add_erased_count(connection, erased_count)
    return erased_count


def needs_compaction(connection: sqlite3.Connection) -> bool:
    erased_count, recording_count, byte_count = connection.execute(
        "SELECT value, (SELECT count(*) FROM recordings), page_count * page_size"
        " FROM state, pragma_page_count, pragma_page_size WHERE name = 'erased_count'"
    ).fetchone()
    allowed_count = 0 if byte_count <= _ALWAYS_COMPACTED_BYTES else _MAX_ERASED_FRACTION * recording_count
    return bool(erased_count > allowed_count)


def delete_zeroed_documents(connection: sqlite3.Connection) -> None:
    """This moves rows, so the transaction must end with a VACUUM."""
    connection.execute("DELETE FROM documents WHERE substr(content, 1, 1) = x'00'")
    connection.execute("UPDATE state SET value = 0 WHERE name = 'erased_count'")


def set_labels(connection: sqlite3.Connection, recording_id: int, kind: str, digests: Iterable[int]) -> None:
    connection.execute("DELETE FROM labels WHERE recording_id = ? AND kind = ?", (recording_id, kind))
    connection.executemany(
        "INSERT INTO labels VALUES (?, ?, ?)", ((recording_id, kind, digest) for digest in set(digests))
    )


def set_verdicts(
    connection: sqlite3.Connection, recording_id: int, rules_digest: int, verdicts: Sequence[Verdict]
) -> None:
    (previous_id,) = connection.execute("SELECT verdicts_id FROM recordings WHERE id = ?", (recording_id,)).fetchone()
    if previous_id:
        _zero_documents(connection, previous_id, previous_id)
        _add_erased_count(connection, 1)
    verdicts_id = _append_document(connection, recording_id, b"", _serialize_records(verdicts))
    query = "UPDATE recordings SET verdicts_id = ?, rules_digest = ? WHERE id = ?"
    connection.execute(query, (verdicts_id, rules_digest, recording_id))
    digests = (
        compute_digest(rules_digest, rule, str(verdict.outcome))
        for verdict in verdicts
        for rule in (verdict.rule, None)
    )
    set_labels(connection, recording_id, "verdict", digests)


def read_passages(connection: sqlite3.Connection, speakers_id: int, passage_count: int) -> list[Passage]:
    query = "SELECT content FROM documents WHERE id > ? AND id <= ? ORDER BY id"
    rows = connection.execute(query, (speakers_id, speakers_id + passage_count))
    return [deserialize_passage(content) for (content,) in rows]


def deserialize_speakers(content: bytes) -> tuple[SpeakerMetrics, ...]:
    return tuple(SpeakerMetrics(*fields) for fields in json.loads(content.decode()))


def deserialize_verdicts(content: bytes) -> tuple[Verdict, ...]:
    return tuple(Verdict(rule, Outcome(outcome), *fields) for rule, outcome, *fields in json.loads(content.decode()))


def _serialize_records(records: Sequence[SpeakerMetrics] | Sequence[Verdict]) -> bytes:
    rows = [[getattr(record, name) for name in record.__slots__] for record in records]
    return json.dumps(rows, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _get_recording_rowid(recorded_at: datetime) -> int:
    return get_first_rowid(recorded_at.toordinal(), 60 * recorded_at.hour + recorded_at.minute)


def _append_document(connection: sqlite3.Connection, recording_id: int, terms: bytes, content: bytes) -> int:
    return (
        connection.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?)", (recording_id, terms, content)).lastrowid
        or 0
    )


def _add_erased_count(connection: sqlite3.Connection, count: int) -> None:
    connection.execute("UPDATE state SET value = value + ? WHERE name = 'erased_count'", (count,))


def _zero_documents(connection: sqlite3.Connection, first_id: int | None, last_id: int | None) -> None:
    """Overwrite with values of the same size, which SQLite does in place."""
    assignments = "terms = zeroblob(length(terms)), content = zeroblob(length(content))"
    connection.execute(f"UPDATE documents SET {assignments} WHERE id BETWEEN ? AND ?", (first_id, last_id))
