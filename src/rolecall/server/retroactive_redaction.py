"""Applying the server's `redact` option to the recordings that were stored without it."""

import hashlib
from collections.abc import Iterator

from rolecall.errors import UsageError
from rolecall.formats import json as json_format
from rolecall.redaction import RedactionConfig, redact
from rolecall.server.records import JobState, Record
from rolecall.server.reviewed_pack import ReviewedPack
from rolecall.server.store import RecordingStore

_DIGEST_SETTING = "redaction"


def redact_stored_recordings(
    store: RecordingStore, pack: ReviewedPack, config: RedactionConfig | None
) -> Iterator[int]:
    """Mask all stored text, unless the previous server also ran under `config`. Yield 1 after each recording.

    The earlier transcripts are kept for `restore_unredacted`. An interrupted call is completed by the next.
    """
    digest = config and hashlib.sha256(repr((sorted(config.kinds), config.terms)).encode()).hexdigest()
    if store.get_setting(_DIGEST_SETTING, None) == digest:
        return
    if config is not None:
        for record in store.list_records():
            _redact_recording(store, record, config)
            yield 1
        for id, transcript, _ in pack.read_kept():
            pack.save_kept(id, redact(transcript, config))
        pack.retrain()
    store.set_setting(_DIGEST_SETTING, digest)


def restore_unredacted(store: RecordingStore, id: str) -> Record:
    """Return a recording to its state before `redact_stored_recordings`. Later corrections are discarded."""
    with store.lock_records():
        if not store.get_record(id).has_unredacted_copy:
            raise UsageError("this recording has no unredacted transcript")
        with store.read_transaction() as connection:
            text, document = connection.execute(
                "SELECT record, document FROM unredacted WHERE id = ?", (id,)
            ).fetchone()
        earlier = Record.from_json(text)
        record = store.update_record(
            id,
            json_format.read(document),
            options=earlier.options,
            reviewed=earlier.reviewed,
            names_by_token=earlier.names_by_token,
            has_unredacted_copy=False,
        )
        with store.write_transaction() as connection:
            connection.execute("DELETE FROM unredacted WHERE id = ?", (id,))
    return record


def _redact_recording(store: RecordingStore, record: Record, config: RedactionConfig) -> None:
    options = record.options | {"redact": True}
    if record.state is not JobState.DONE:
        store.update_record(record.id, options=options)
        return
    _, document = store.read_document(record.id)
    transcript = json_format.read(document)
    if (masked := redact(transcript, config)) == transcript:
        store.update_record(record.id, options=options)
        return
    if not record.has_unredacted_copy:
        with store.write_transaction() as connection:
            connection.execute("REPLACE INTO unredacted VALUES (?, ?, ?)", (record.id, record.to_json(), document))
    store.get_playback_path(record.id).unlink(missing_ok=True)
    store.update_record(record.id, masked, options=options, names_by_token={}, suggestions=(), has_unredacted_copy=True)
