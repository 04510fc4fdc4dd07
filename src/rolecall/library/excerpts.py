"""Each contribution's speech intervals, and the acoustic features that are retained on request."""

import json
import time
from collections.abc import Iterator
from sqlite3 import Connection

from rolecall.library.records import Excerpt, SpeechReference

FEATURE_RETENTION_DAYS = 30
MAX_FEATURE_SECONDS = 3600
MAX_EXCERPTS = 500
"""Both limits are per voice."""


def insert_excerpt(connection: Connection, contribution_id: int, excerpt: Excerpt) -> None:
    values = (contribution_id, json.dumps(excerpt.intervals), excerpt.language, excerpt.encrypted_text)
    connection.execute("INSERT INTO excerpts VALUES (?, ?, ?, ?)", values)
    if excerpt.features is not None:
        seconds = min(excerpt.seconds, MAX_FEATURE_SECONDS)
        expiry_time = time.time() + FEATURE_RETENTION_DAYS * 86_400
        query = "INSERT INTO features VALUES (?, ?, ?, ?)"
        connection.execute(query, (contribution_id, seconds, expiry_time, excerpt.features))


def has_expired_features(connection: Connection) -> bool:
    return connection.execute("SELECT id FROM features WHERE expires <= ?", (time.time(),)).fetchone() is not None


def delete_expired_features(connection: Connection) -> None:
    connection.execute("DELETE FROM features WHERE expires <= ?", (time.time(),))


def iterate_references(connection: Connection, voice_id: int | None) -> Iterator[SpeechReference]:
    """Yield one voice's recordings by supervision level and then recency; for None, all voices' in round robin."""
    rows = connection.execute(
        "SELECT voice, recording, name, path, source = 2, stretches, language, words"
        " FROM contributions JOIN excerpts USING (id) WHERE voice = coalesce(?, voice)"
        " ORDER BY row_number() OVER (PARTITION BY voice ORDER BY source DESC, id DESC), source DESC, id DESC",
        (voice_id,),
    )
    for voice, recording, name, path, is_corrected, intervals, language, encrypted_text in rows:
        excerpt = Excerpt(tuple(map(tuple, json.loads(intervals))), language, encrypted_text)
        yield SpeechReference(voice, recording, name, path, bool(is_corrected), excerpt)


def load_features(connection: Connection, reference: SpeechReference) -> bytes | None:
    query = "SELECT data FROM contributions JOIN features USING (id) WHERE voice = ? AND recording = ? AND expires > ?"
    row = connection.execute(query, (reference.voice, reference.recording, time.time())).fetchone()
    return bytes(row[0]) if row else None
