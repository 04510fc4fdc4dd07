"""Inserting and deleting contributions, keeping each voice's totals consistent and its size bounded."""

from collections.abc import Iterable
from sqlite3 import Connection

import numpy as np

from rolecall.adaptation import Statistics
from rolecall.library import adapters, excerpts, trials
from rolecall.library.names import normalize_name, replace_surrogates
from rolecall.library.records import Contribution, Lesson, Supervision
from rolecall.utils.arrays import Floats

MAX_UNCOMPACTED_RECORDINGS = 20
"""A voice's most recent recordings keep their own adaptation statistics. Older ones remain only in its total."""
MAX_EMBEDDINGS = 200
MAX_VOICE_WORDS = 10_000
MAX_TERMS = 1_000
MAX_RECORDINGS = 10_000
"""Limits per voice. Rows are retained by supervision level, and then by recency."""

_BY_PRIORITY = "ORDER BY source DESC, id DESC"


def upsert_contribution(connection: Connection, voice_id: int, lesson: Lesson, new: Contribution) -> bool:
    """Insert `new`, and return whether it replaced the voice's contribution from the same recording.

    A stored contribution is replaced only by a supervised one with at least its supervision level.
    """
    adapter_id = adapters.get_effective_id(connection, voice_id)
    adapters.set_statistics_adapter(connection, voice_id, adapter_id)
    query = "SELECT id, source, folded FROM contributions WHERE recording = ? AND voice = ?"
    old_row = connection.execute(query, (lesson.recording, voice_id)).fetchone()
    old_id, old_supervision, is_compacted = old_row or (None, 0, False)
    if old_id is not None:
        if new.supervision < max(old_supervision, Supervision.NAMED):
            return False
        delete_contribution(connection, old_id)
    is_in_total = is_compacted and old_supervision == new.supervision  # compacted statistics cannot be subtracted
    path = lesson.path and replace_surrogates(lesson.path)
    labels = (replace_surrogates(lesson.name), path, replace_surrogates(new.speaker), new.role)
    cursor = connection.execute(
        "INSERT INTO contributions (voice, recording, name, path, speaker, role, seconds, source, folded)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (voice_id, lesson.recording, *labels, float(new.embedding[-1]), int(new.supervision), is_compacted),
    )
    new_id = cursor.lastrowid or 0
    connection.execute("INSERT INTO voiceprints VALUES (?, ?)", (new_id, new.embedding.astype("<f4").tobytes()))
    if new.adaptation_statistics is not None and not is_in_total and new.adapter_id == adapter_id:
        insert_statistics(connection, voice_id, new_id, new.adaptation_statistics)
    if new.excerpt is not None:
        excerpts.insert_excerpt(connection, new_id, new.excerpt)
    if new.trial is not None:
        trials.insert_trial(connection, new_id, new.trial)
    if new.text:
        connection.execute("INSERT INTO texts VALUES (?, ?, ?)", (new_id, len(new.text.split()), new.text))
    term_rows = [(new_id, normalize_name(term), term) for term in new.terms]
    connection.executemany("REPLACE INTO terms VALUES (?, ?, ?)", term_rows)
    return old_id is not None


def insert_statistics(connection: Connection, voice_id: int, contribution_id: int, statistics: bytes) -> None:
    """Store a contribution's adaptation statistics and add them to the voice's total, unless it already has some."""
    if connection.execute("INSERT OR IGNORE INTO sounds VALUES (?, ?)", (contribution_id, statistics)).rowcount:
        _add_to_total(connection, voice_id, [statistics])


def delete_contribution(connection: Connection, contribution_id: int) -> None:
    delete_statistics(connection, contribution_id)
    connection.execute("DELETE FROM contributions WHERE id = ?", (contribution_id,))


def delete_statistics(connection: Connection, contribution_id: int) -> bool:
    """Return whether the contribution had its own statistics. Compacted ones remain in the voice's total."""
    query = "SELECT voice, data FROM contributions JOIN sounds USING (id) WHERE id = ?"
    for voice_id, statistics in connection.execute(query, (contribution_id,)).fetchall():
        _set_total(connection, voice_id, load_total_statistics(connection, voice_id, statistics))
    return bool(connection.execute("DELETE FROM sounds WHERE id = ?", (contribution_id,)).rowcount)


def merge_voice(connection: Connection, source_id: int, target_id: int) -> None:
    """Move the contributions of voice `source_id` to `target_id`, and delete it. A shared recording counts once."""
    adapters.merge_adapters(connection, source_id, target_id)
    duplicates = connection.execute(
        "SELECT iif((moved.source, moved.seconds) > (target.source, target.seconds), target.id, moved.id)"
        " FROM contributions moved JOIN contributions target USING (recording)"
        " WHERE moved.voice = ? AND target.voice = ?",
        (source_id, target_id),
    )
    for (contribution_id,) in duplicates.fetchall():
        delete_contribution(connection, contribution_id)
    _add_to_total(connection, target_id, filter(None, [load_total_statistics(connection, source_id)]))
    connection.execute("UPDATE contributions SET voice = ? WHERE voice = ?", (target_id, source_id))
    connection.execute("UPDATE marks SET voice = ? WHERE voice = ?", (target_id, source_id))
    connection.execute("DELETE FROM voices WHERE id = ?", (source_id,))


def delete_compacted_statistics(connection: Connection, voice_id: int) -> None:
    """Recompute the voice's total from the statistics that are still stored per recording."""
    _set_total(connection, voice_id, None)
    query = "SELECT data FROM contributions JOIN sounds USING (id) WHERE voice = ?"
    _add_to_total(connection, voice_id, [data for (data,) in connection.execute(query, (voice_id,))])
    connection.execute("UPDATE contributions SET folded = 0 WHERE voice = ? AND folded", (voice_id,))


def recompute_totals(connection: Connection, voice_id: int) -> None:
    """Call after any change to a voice: enforce its limits and sum its embeddings, or delete it if it has none."""
    _compact_voice(connection, voice_id)
    query = "SELECT data FROM contributions JOIN voiceprints USING (id) WHERE voice = ? ORDER BY recording"
    if embeddings := [np.frombuffer(data, "<f4") for (data,) in connection.execute(query, (voice_id,))]:
        total = np.sum(embeddings, axis=0, dtype=np.float64).astype("<f4")
        connection.execute("UPDATE voices SET voiceprint = ? WHERE id = ?", (total.tobytes(), voice_id))
    else:
        connection.execute("DELETE FROM voices WHERE id = ?", (voice_id,))


def find_by_recording(connection: Connection, recording: str) -> dict[int, int]:
    """Map voice ids to the ids of their contributions from the digest `recording`."""
    return dict(connection.execute("SELECT voice, id FROM contributions WHERE recording = ?", (recording,)))


def load_embeddings(connection: Connection) -> tuple[list[int], Floats]:
    rows = connection.execute("SELECT id, voiceprint FROM voices WHERE voiceprint IS NOT NULL").fetchall()
    embeddings = np.frombuffer(b"".join(data for _, data in rows), "<f4")
    return [voice_id for voice_id, _ in rows], embeddings.reshape(len(rows), -1 if rows else 0)


def load_total_statistics(connection: Connection, voice_id: int, excluded: bytes | None = None) -> bytes | None:
    """Return the voice's summed adaptation statistics minus `excluded`, or None if nothing remains."""
    row = connection.execute("SELECT data FROM total_sounds WHERE voice = ?", (voice_id,)).fetchone()
    if row is None or row[0] == excluded:
        return None
    if excluded is None:
        return bytes(row[0])
    return (Statistics.from_bytes(row[0]) - Statistics.from_bytes(excluded)).to_bytes()


def _add_to_total(connection: Connection, voice_id: int, statistics: Iterable[bytes]) -> None:
    addends = [*filter(None, [load_total_statistics(connection, voice_id)]), *statistics]
    if len(addends) > 1:
        first, *rest = map(Statistics.from_bytes, addends)
        addends = [sum(rest, first).to_bytes()]
    _set_total(connection, voice_id, addends[0] if addends else None)


def _set_total(connection: Connection, voice_id: int, statistics: bytes | None) -> None:
    connection.execute("DELETE FROM total_sounds WHERE voice = ?", (voice_id,))
    if statistics is not None:
        connection.execute("INSERT INTO total_sounds VALUES (?, ?)", (voice_id, statistics))


def _compact_voice(connection: Connection, voice_id: int) -> None:
    def match_excess_rows(table: str, limit: int, order: str = _BY_PRIORITY, column: str = "id") -> str:
        rows = f"contributions JOIN {table} USING (id)" if table != "contributions" else table
        return f"{column} IN (SELECT {column} FROM {rows} WHERE voice = :voice {order} LIMIT -1 OFFSET {limit})"

    def match_running_total(table: str, total: str, condition: str) -> str:
        rows = f"SELECT id, {total} AS total FROM contributions JOIN {table} USING (id) WHERE voice = :voice"
        return f"id IN (SELECT id FROM ({rows}) WHERE total {condition})"

    old_statistics = match_excess_rows("sounds", MAX_UNCOMPACTED_RECORDINGS, "ORDER BY id DESC")
    preceding_words = f"sum(words) OVER ({_BY_PRIORITY}) - words"
    feature_seconds = f"sum(features.seconds) OVER ({_BY_PRIORITY})"
    connection.execute(f"UPDATE contributions SET folded = 1 WHERE {old_statistics}", {"voice": voice_id})
    for table, condition in {
        "sounds": old_statistics,
        "voiceprints": match_excess_rows("voiceprints", MAX_EMBEDDINGS),
        "terms": match_excess_rows("terms", MAX_TERMS, column="terms.rowid"),
        "texts": match_running_total("texts", preceding_words, f">= {MAX_VOICE_WORDS}"),
        "features": match_running_total("features", feature_seconds, f"> {excerpts.MAX_FEATURE_SECONDS}"),
        "excerpts": match_excess_rows("excerpts", excerpts.MAX_EXCERPTS),
        "contributions": match_excess_rows("contributions", MAX_RECORDINGS),
    }.items():
        connection.execute(f"DELETE FROM {table} WHERE {condition}", {"voice": voice_id})
