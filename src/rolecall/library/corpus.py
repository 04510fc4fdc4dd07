"""The cached corpus LM, in the `collection` table."""

import io
import json
from functools import lru_cache
from sqlite3 import Connection

import numpy as np

from rolecall.language import NgramModel
from rolecall.language.corpus_lm import MAX_CORPUS_WORDS, CorpusDocument, CorpusLm, SpeakerText, build_corpus_lm

_REBUILD_GROWTH_FRACTION = 0.1
"""Rebuilding only after this much growth keeps the amortised cost per recording small."""
_build_lm_in_memory = lru_cache(maxsize=1)(build_corpus_lm)


def load_lm(connection: Connection) -> CorpusLm | None:
    row = connection.execute("SELECT model, conversations FROM collection").fetchone()
    if row is None:  # after a migration, until the next write
        return _build_lm_in_memory(_load_texts(connection)[0])
    if row[0] is None:
        return None
    documents = {recording: CorpusDocument(*fields) for recording, fields in json.loads(row[1]).items()}
    return CorpusLm(NgramModel.from_arrays(np.load(io.BytesIO(row[0]))), documents)


def is_stale(connection: Connection) -> bool:
    newest_id, word_count = connection.execute("SELECT newest, words FROM collection").fetchone() or (0, 0)
    (added_count,) = connection.execute("SELECT total(words) FROM texts WHERE id > ?", (newest_id,)).fetchone()
    return bool(added_count > _REBUILD_GROWTH_FRACTION * word_count)


def _load_texts(connection: Connection) -> tuple[tuple[SpeakerText, ...], int]:
    """Return the most recent texts, and their word count."""
    texts, word_count = [], 0
    query = "SELECT words, voice, recording, text FROM texts JOIN contributions USING (id) ORDER BY texts.id DESC"
    rows = connection.execute(query)
    while word_count < MAX_CORPUS_WORDS and (row := rows.fetchone()):
        word_count += row[0]
        texts.append(SpeakerText(*row[1:]))
    rows.close()
    return tuple(texts), word_count


def rebuild_lm(connection: Connection) -> None:
    texts, word_count = _load_texts(connection)
    buffer, documents = io.BytesIO(), {}
    if corpus_lm := build_corpus_lm(texts):
        np.savez(buffer, allow_pickle=False, **corpus_lm.model.to_arrays())
        documents = corpus_lm.documents
    connection.execute("DELETE FROM collection")
    connection.execute(
        "INSERT INTO collection VALUES ((SELECT coalesce(max(id), 0) FROM texts), ?, ?, ?)",
        (word_count, buffer.getvalue() or None, json.dumps(documents, ensure_ascii=False)),
    )
