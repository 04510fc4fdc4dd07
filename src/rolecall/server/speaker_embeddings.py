"""The embeddings of stored transcripts' speakers. Each is keyed by a digest of its turns, which renaming preserves."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from rolecall.diarization import SpeakerEmbedding
from rolecall.server.records import Record
from rolecall.server.store import RecordingStore
from rolecall.transcript import Transcript
from rolecall.utils.arrays import Floats

_MODEL_SETTING = "voice_model"
_SCAN_BATCH_SIZE = 2000


def compute_speech_digests(transcript: Transcript) -> dict[str, str]:
    """Map each speaker's name to a digest of the channels and times of their turns."""
    turns: dict[str, list[tuple[int, int, int]]] = {speaker.name: [] for speaker in transcript.speakers}
    for turn in transcript.turns:
        turns.setdefault(turn.speaker, []).append((int(turn.channel), round(turn.start), round(turn.end)))
    return {name: hashlib.sha256(repr(spans).encode()).hexdigest()[:16] for name, spans in turns.items()}


def load_embeddings(store: RecordingStore, id: str, transcript: Transcript) -> dict[str, SpeakerEmbedding]:
    """Return, by speaker name, the stored embeddings that are valid for `transcript`."""
    with store.read_transaction() as connection:
        rows = connection.execute("SELECT speech, model, statistics FROM embeddings WHERE id = ?", (id,)).fetchall()
    stored = {speech: SpeakerEmbedding(model, np.frombuffer(data, np.float32)) for speech, model, data in rows}
    return {name: stored[digest] for name, digest in compute_speech_digests(transcript).items() if digest in stored}


def save_embeddings(
    store: RecordingStore, id: str, transcript: Transcript, embeddings: Mapping[str, SpeakerEmbedding]
) -> None:
    """Replace the recording's embeddings. `embeddings` is keyed by the speaker names of `transcript`."""
    rows = [
        (id, digest, embeddings[name].model, embeddings[name].statistics.astype(np.float32).tobytes())
        for name, digest in compute_speech_digests(transcript).items()
        if name in embeddings
    ]
    with store.write_transaction() as connection:
        store.get_record(id)  # raises if it has been deleted
        connection.execute("DELETE FROM embeddings WHERE id = ?", (id,))
        connection.executemany("REPLACE INTO embeddings VALUES (?, ?, ?, ?)", rows)


def delete_other_models_embeddings(store: RecordingStore, voice_model: str | None) -> None:
    """Delete all embeddings if the server last ran with another `voice_model`, and have them computed again."""
    if store.get_setting(_MODEL_SETTING, None) != voice_model:
        with store.write_transaction() as connection:
            connection.execute("DELETE FROM embeddings")
        store.save_records((replace(record, matched_revision=""), None) for record in store.list_records())
        store.set_setting(_MODEL_SETTING, voice_model)


def replace_speech(store: RecordingStore, record: Record, old: Transcript, new: Transcript) -> None:
    """Store `new`, whose speakers are those of the stored `old` with slightly different turns, under the same keys."""
    old_digests, new_digests = compute_speech_digests(old), compute_speech_digests(new)
    matched = tuple(new_digests[name] for name, digest in old_digests.items() if digest in record.matched_speakers)
    save_embeddings(store, record.id, new, load_embeddings(store, record.id, old))
    store.update_record(record.id, new, matched_speakers=matched)


def iter_embedding_batches(store: RecordingStore, size: int) -> Iterator[tuple[list[str], str, Floats]]:
    """Yield (recording ids, model, (speakers, `size`) statistics) for all stored embeddings of that size."""
    query = "SELECT rowid, id, model, statistics FROM embeddings WHERE rowid > ? AND length(statistics) = ?"
    last_rowid = 0
    while True:
        with store.read_transaction() as connection:
            parameters = (last_rowid, size * np.float32().nbytes, _SCAN_BATCH_SIZE)
            rows = connection.execute(f"{query} ORDER BY rowid LIMIT ?", parameters).fetchall()
        if not rows:
            return
        rowids, ids, models, blobs = zip(*rows, strict=True)
        yield list(ids), models[-1], np.frombuffer(b"".join(blobs), np.float32).reshape(-1, size)
        last_rowid = rowids[-1]
