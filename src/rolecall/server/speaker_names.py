"""Synchronizing the speaker names in stored transcripts with the library, which any process may modify.

Without this, a correction would enroll a renamed or deleted voice again under its old name.
"""

import threading
from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import batched, count

from rolecall.library import Library
from rolecall.library.names import is_anonymous, normalize_name
from rolecall.library.tracking import add_tracking_token, resolve_tracking_tokens
from rolecall.server.records import Lookup, Record
from rolecall.server.store import RecordingStore
from rolecall.transcript import Speaker, Transcript

_BATCH_SIZE = 100
_sync_lock = threading.Lock()


def rename_speakers(transcript: Transcript, new_names: Mapping[str, str]) -> Transcript:
    """Apply `new_names`, keyed by old name. Speakers that end with the same name are merged."""
    speakers: dict[str, Speaker] = {}
    for speaker in transcript.speakers:
        name = new_names.get(speaker.name, speaker.name)
        speakers[name] = replace(speakers[name], intervals=()) if name in speakers else replace(speaker, name=name)
    turns = tuple(replace(turn, speaker=new_names.get(turn.speaker, turn.speaker)) for turn in transcript.turns)
    return replace(transcript, turns=turns, speakers=tuple(speakers.values()))


def sync_speaker_names(store: RecordingStore, library: Library) -> None:
    """Add a tracking token to each named speaker's voice, and relabel the speakers whose voices have changed."""
    with _sync_lock:
        untracked_keys = set(store.list_values(Lookup.UNTRACKED_NAME))
        if new_keys := untracked_keys - _index_by_name(resolve_tracking_tokens(library)).keys():
            for key in new_keys.intersection(normalize_name(voice.name) for voice in library.voices()):
                add_tracking_token(library, key)
        current_names = resolve_tracking_tokens(library)
        voices = _index_by_name(current_names)
        outdated: list[tuple[Lookup, Hashable]] = [
            (Lookup.UNTRACKED_NAME, key) for key in untracked_keys & voices.keys()
        ]
        outdated += [
            (Lookup.TRACKED_NAME, (token, name))
            for token, name in store.list_values(Lookup.TRACKED_NAME)
            if current_names.get(token) != name
        ]
        outdated.append((Lookup.UNUSED_TOKEN, True))
        for ids in batched(
            {record.id for entry in outdated for record in store.find_records(*entry)}, _BATCH_SIZE, strict=False
        ):
            with store.lock_records():
                records = filter(None, map(store.find_record, ids))
                store.save_records(_sync_record(store, record, current_names, voices) for record in records)


def _index_by_name(current_names: Mapping[str, str | None]) -> dict[str, tuple[str, str]]:
    """Map each tracked voice's normalized name to (token, name)."""
    return {normalize_name(name): (token, name) for token, name in current_names.items() if name}


def _sync_record(
    store: RecordingStore,
    record: Record,
    current_names: Mapping[str, str | None],
    voices: Mapping[str, tuple[str, str]],
) -> tuple[Record, Transcript | None]:
    """Return the record with current tokens, and its transcript if a speaker's name has changed."""
    changes = {
        old_name: new_name
        for token, old_name in record.names_by_token.items()
        if (new_name := current_names.get(token, old_name)) != old_name
    }
    speakers, transcript = record.speakers, None
    if changes:
        transcript = apply_name_changes(store.read_transcript(record.id)[1], changes)
        speakers = tuple(speaker.name for speaker in transcript.speakers)
    tracked = dict(voices[key] for key in map(normalize_name, speakers) if key in voices and not is_anonymous(key))
    return replace(record, names_by_token=tracked), transcript


def apply_name_changes(transcript: Transcript, changes: Mapping[str, str | None]) -> Transcript:
    """Apply `changes`, keyed by old name. None or an anonymous name becomes an unused "Speaker N"."""
    changes = {normalize_name(old_name): name for old_name, name in changes.items()}
    keys = {speaker.name: normalize_name(speaker.name) for speaker in transcript.speakers}
    unused_labels = (label for number in count(1) if normalize_name(label := f"Speaker {number}") not in keys.values())
    renamed = {key: name for key, name in changes.items() if name and not is_anonymous(name)}
    anonymized = {key: next(unused_labels) for key in changes if key not in renamed}
    labels = {normalize_name(name): name for name in renamed.values()} | renamed | anonymized
    return rename_speakers(transcript, {speaker: labels[key] for speaker, key in keys.items() if key in labels})
