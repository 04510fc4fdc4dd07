"""Erasing masked speech from what was stored for a recording before it was redacted."""

import json
from itertools import groupby
from sqlite3 import Connection

from rolecall.language.corpus_lm import GAP, split_sentences
from rolecall.language.words import normalize
from rolecall.library import adapters, contributions, excerpts
from rolecall.library.records import Contribution, Lesson, Masking

_MIN_OVERLAP_SECONDS = 0.1
"""Word times differ a little between transcriptions, so a clip that ends at a mask does not count as containing it."""


def erase_masked_speech(connection: Connection, lesson: Lesson, masking: Masking) -> bool:
    """Apply `masking` to the recording's stored contributions, and return whether any changed.

    Text and terms lose the words that the redacted transcript lacks. If a clip contains a mask, the clips, their
    features and the statistics are replaced by those of `lesson`, and the adapters trained on them are deleted.
    """
    replacements = {contribution.voice: contribution for contribution in lesson.contributions}
    change_count = connection.total_changes
    for voice_id, contribution_id in contributions.find_by_recording(connection, lesson.recording).items():
        _filter_text(connection, contribution_id, masking.visible_words)
        if _has_masked_clip(connection, contribution_id, masking):
            _replace_speech(connection, voice_id, contribution_id, replacements.get(voice_id))
    return connection.total_changes != change_count


def _filter_text(connection: Connection, contribution_id: int, visible_words: frozenset[str]) -> None:
    def filter_sentence(words: list[str]) -> str:
        runs = groupby(words, visible_words.__contains__)
        return " ".join(" ".join(run) if is_visible else GAP for is_visible, run in runs)

    for (text,) in connection.execute("SELECT text FROM texts WHERE id = ?", (contribution_id,)).fetchall():
        if (filtered := "\n".join(map(filter_sentence, split_sentences(text)))) != text:
            values = (len(filtered.split()), filtered, contribution_id)
            connection.execute("UPDATE texts SET words = ?, text = ? WHERE id = ?", values)
    for (term,) in connection.execute("SELECT term FROM terms WHERE id = ?", (contribution_id,)).fetchall():
        if not visible_words.issuperset(normalize(term)):
            connection.execute("DELETE FROM terms WHERE id = ? AND term = ?", (contribution_id, term))


def _has_masked_clip(connection: Connection, contribution_id: int, masking: Masking) -> bool:
    row = connection.execute("SELECT stretches FROM excerpts WHERE id = ?", (contribution_id,)).fetchone()
    return row is not None and any(
        min(end, mask_end) - max(start, mask_start) >= min(_MIN_OVERLAP_SECONDS, mask_end - mask_start)
        for _, start, end in json.loads(row[0])
        for mask_start, mask_end in masking.intervals
    )


def _replace_speech(connection: Connection, voice_id: int, contribution_id: int, new: Contribution | None) -> None:
    adapters.delete_dependent_adapters(connection, contribution_id)
    had_statistics = contributions.delete_statistics(connection, contribution_id)
    connection.execute("DELETE FROM excerpts WHERE id = ?", (contribution_id,))
    if new is None:
        return
    if new.excerpt is not None:
        excerpts.insert_excerpt(connection, contribution_id, new.excerpt)
    is_compatible = new.adapter_id == adapters.get_effective_id(connection, voice_id)
    if had_statistics and is_compatible and new.adaptation_statistics is not None:
        contributions.insert_statistics(connection, voice_id, contribution_id, new.adaptation_statistics)
