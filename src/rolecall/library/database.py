"""The library's schema and transactions.

Stored names that differ from the code's: `voiceprints` are speaker embeddings, `sounds` are adaptation statistics,
`basis` is an adapter id, `source` is the supervision level, `folded` means compacted, `collection` is the corpus LM,
and `marks` are tracking tokens.
"""

from contextlib import AbstractContextManager
from pathlib import Path
from sqlite3 import Connection

from rolecall.errors import LibraryError
from rolecall.utils import sqlite

DATABASE_FILENAME = "voices.sqlite"

_MIGRATIONS = (
    """
    CREATE TABLE models (kind TEXT PRIMARY KEY, identity TEXT NOT NULL);
    CREATE TABLE voices (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT,
        key TEXT UNIQUE,
        named INTEGER NOT NULL,
        voiceprint BLOB
    );
    CREATE TABLE contributions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        voice INTEGER NOT NULL REFERENCES voices ON DELETE CASCADE,
        recording TEXT NOT NULL,
        name TEXT NOT NULL,
        path TEXT,
        speaker TEXT NOT NULL,
        role TEXT,
        seconds REAL NOT NULL,
        source INTEGER NOT NULL,
        learned TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
        folded INTEGER NOT NULL DEFAULT 0,
        UNIQUE (recording, voice)
    );
    CREATE INDEX contributions_by_voice ON contributions (voice);
    CREATE TABLE voiceprints (id INTEGER PRIMARY KEY REFERENCES contributions ON DELETE CASCADE, data BLOB NOT NULL);
    CREATE TABLE sounds (id INTEGER PRIMARY KEY REFERENCES contributions ON DELETE CASCADE, data BLOB NOT NULL);
    CREATE TABLE total_sounds (voice INTEGER PRIMARY KEY REFERENCES voices ON DELETE CASCADE, data BLOB NOT NULL);
    CREATE TABLE texts (
        id INTEGER PRIMARY KEY REFERENCES contributions ON DELETE CASCADE,
        words INTEGER NOT NULL,
        text TEXT NOT NULL
    );
    CREATE TABLE terms (
        id INTEGER NOT NULL REFERENCES contributions ON DELETE CASCADE,
        key TEXT NOT NULL,
        term TEXT NOT NULL,
        PRIMARY KEY (id, key)
    );
    CREATE TABLE collection (newest INTEGER NOT NULL, words INTEGER NOT NULL, model BLOB, conversations TEXT NOT NULL)
    """,
    """
    CREATE TABLE excerpts (
        id INTEGER PRIMARY KEY REFERENCES contributions ON DELETE CASCADE,
        stretches TEXT NOT NULL,
        language TEXT,
        words BLOB
    );
    CREATE TABLE features (
        id INTEGER PRIMARY KEY REFERENCES excerpts ON DELETE CASCADE,
        seconds REAL NOT NULL,
        expires REAL NOT NULL,
        data BLOB NOT NULL
    );
    CREATE TABLE refinements (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        voice INTEGER REFERENCES voices ON DELETE CASCADE,
        state TEXT NOT NULL,
        summary TEXT NOT NULL,
        parameters BLOB
    );
    CREATE INDEX refinements_by_voice ON refinements (voice, state);
    CREATE TABLE refined_from (
        refinement INTEGER NOT NULL REFERENCES refinements ON DELETE CASCADE,
        voice INTEGER REFERENCES voices ON DELETE SET NULL,
        recording TEXT NOT NULL
    );
    CREATE TABLE marks (mark TEXT PRIMARY KEY, voice INTEGER REFERENCES voices ON DELETE CASCADE);
    ALTER TABLE voices ADD COLUMN basis INTEGER;
    -- The same embedding model: version 1 hashed its whole file, and version 2 only what an embedding depends on.
    UPDATE models SET identity = 'rolecall-e1aa05b9394e7215' WHERE identity = 'rolecall-b618742891538891'
    """,
    """
    CREATE TABLE trials (
        id INTEGER PRIMARY KEY REFERENCES contributions ON DELETE CASCADE,
        word_count INTEGER NOT NULL,
        changed_count INTEGER NOT NULL,
        reference_word_count INTEGER NOT NULL,
        baseline_errors INTEGER NOT NULL,
        language_errors INTEGER NOT NULL,
        acoustic_errors INTEGER NOT NULL
    );
    CREATE TABLE refinement_attempts (
        voice INTEGER PRIMARY KEY REFERENCES voices ON DELETE CASCADE,
        weighted_seconds REAL NOT NULL,
        reason TEXT NOT NULL
    );
    -- A cache, whose earlier models shared the n-grams of only two voices.
    DELETE FROM collection
    """,
)
"""Append only. All data about a voice must reference it or its contribution ON DELETE CASCADE, to be erased with it."""
SCHEMA = sqlite.Schema("voice library", _MIGRATIONS, application_id=int.from_bytes(b"Role"), error_type=LibraryError)


def read_transaction(directory: Path) -> AbstractContextManager[Connection]:
    return sqlite.read_transaction(directory / DATABASE_FILENAME, SCHEMA)


def write_transaction(directory: Path, *, vacuum: bool = False) -> AbstractContextManager[Connection]:
    return sqlite.write_transaction(directory / DATABASE_FILENAME, SCHEMA, vacuum=vacuum)
