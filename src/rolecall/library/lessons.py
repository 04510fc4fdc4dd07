"""Writing a lesson's rows. Voices are resolved inside the transaction, since the library may have changed meanwhile."""

import os
from sqlite3 import Connection

from rolecall.diarization import SpeakerEmbedding
from rolecall.diarization.reidentification import find_plausible_match
from rolecall.library import adapters, contributions, names
from rolecall.library.masking import erase_masked_speech
from rolecall.library.records import Contribution, Lesson


def store_lesson(connection: Connection, lesson: Lesson) -> bool:
    """Return whether any stored contribution was replaced, moved or deleted."""
    updated_voices = set()
    has_changed_rows = lesson.masking is not None and erase_masked_speech(connection, lesson, lesson.masking)
    for contribution in lesson.contributions:
        voice_id = _resolve_voice(connection, lesson, contribution)
        if voice_id is None or voice_id in updated_voices:
            continue
        if isinstance(contribution.voice, str):
            has_changed_rows |= _merge_unnamed_voice(connection, voice_id, lesson, contribution)
        has_changed_rows |= contributions.upsert_contribution(connection, voice_id, lesson, contribution)
        updated_voices.add(voice_id)
    contribution_ids = contributions.find_by_recording(connection, lesson.recording) if lesson.complete else {}
    for voice_id in contribution_ids.keys() - updated_voices:
        adapters.delete_dependent_adapters(connection, contribution_ids[voice_id])
        contributions.delete_contribution(connection, contribution_ids[voice_id])
        has_changed_rows = True
    for voice_id in updated_voices | contribution_ids.keys():
        contributions.recompute_totals(connection, voice_id)
    _update_moved_path(connection, lesson)
    if has_changed_rows:
        adapters.delete_stale_data(connection)
    return has_changed_rows


def _update_moved_path(connection: Connection, lesson: Lesson) -> None:
    """Store `lesson.path` wherever the recording's stored path no longer exists."""
    query = "SELECT id, path FROM contributions WHERE recording = ?"
    for contribution_id, path in connection.execute(query, (lesson.recording,)).fetchall():
        if lesson.path and not (path and os.path.isfile(path)):  # noqa: PTH113 (never raises)
            values = (names.replace_surrogates(lesson.path), contribution_id)
            connection.execute("UPDATE contributions SET path = ? WHERE id = ?", values)


def _resolve_voice(connection: Connection, lesson: Lesson, contribution: Contribution) -> int | None:
    """Return None for a voice that has been deleted meanwhile, and for an unknown speaker with an ambiguous match."""
    voice = contribution.voice
    if isinstance(voice, str):
        return names.find_voice_id(connection, voice) or names.create_voice(connection, voice)
    if voice is not None:
        return voice if connection.execute("SELECT id FROM voices WHERE id = ?", (voice,)).fetchone() else None
    query = "SELECT voice FROM contributions WHERE recording = ? AND speaker = ?"
    if row := connection.execute(query, (lesson.recording, names.replace_surrogates(contribution.speaker))).fetchone():
        return int(row[0])
    voice_id, is_confident = _find_by_embedding(connection, lesson, contribution)
    if voice_id is None:
        return names.create_voice(connection, None)
    return voice_id if is_confident else None


def _merge_unnamed_voice(connection: Connection, voice_id: int, lesson: Lesson, contribution: Contribution) -> bool:
    """Merge a confidently matching unnamed voice into `voice_id`, with which it would otherwise keep competing."""
    unnamed_ids = {row[0] for row in connection.execute("SELECT id FROM voices WHERE NOT named")}
    if not unnamed_ids:
        return False
    matched_id, is_confident = _find_by_embedding(connection, lesson, contribution)
    if matched_id is None or not is_confident or matched_id not in unnamed_ids:
        return False
    contributions.merge_voice(connection, matched_id, voice_id)
    return True


def _find_by_embedding(connection: Connection, lesson: Lesson, contribution: Contribution) -> tuple[int | None, bool]:
    """Return the id of a plausibly matching voice, and whether the match is confident."""
    voice_ids, embeddings = contributions.load_embeddings(connection)
    match = find_plausible_match(SpeakerEmbedding(lesson.models.voiceprints, contribution.embedding), embeddings)
    return (voice_ids[match.index], match.is_confident) if match else (None, False)
