"""Naming the speakers of stored transcripts after voices that the library learned later.

A confident match names the speaker, unless a user has reviewed the transcript. Any other plausible match is suggested.
"""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rolecall.diarization import SpeakerEmbedding, match_speakers
from rolecall.diarization.identification import (
    CONFIDENT_PROBABILITY,
    MAX_UNKNOWN_PROBABILITY,
    compute_log_likelihood_ratios,
)
from rolecall.errors import AudioError
from rolecall.library import Library, Voice
from rolecall.library.names import is_anonymous, normalize_name
from rolecall.personalization.identities import IdentifiedVoice, Identity
from rolecall.pipeline.transcriber import Transcriber
from rolecall.server.corrections import StaleRevisionError
from rolecall.server.known_speakers import embed_transcript_speakers
from rolecall.server.learning import get_library_version
from rolecall.server.records import Lookup, Record, Suggestion
from rolecall.server.speaker_embeddings import (
    compute_speech_digests,
    iter_embedding_batches,
    load_embeddings,
    save_embeddings,
)
from rolecall.server.speaker_names import apply_name_changes
from rolecall.server.store import RecordingStore
from rolecall.transcript import BACKGROUND, Speaker, Transcript

_logger = logging.getLogger(__name__)

_VOICES_SETTING = "matched_voices"
_MIN_LOG_RATIO = -1.0
"""A lower log likelihood ratio cannot reach MAX_UNKNOWN_PROBABILITY, whatever the number of voices."""


class VoiceMatcher:
    """Call it from one thread."""

    def __init__(self, store: RecordingStore, library: Library, transcriber: Transcriber) -> None:
        self.named_voices: dict[int, Voice] = {}
        self._store, self._library, self._transcriber = store, library, transcriber
        self._library_version: int | None = None

    def flag_affected_recordings(self) -> list[str]:
        """Return the recordings that new, changed or deleted voices may affect, and mark them `MATCH_PENDING`."""
        if (version := get_library_version(self._library)) == self._library_version:
            return []
        self.named_voices = {voice.id: voice for voice in self._library.voices() if voice.named}
        # A voice counts as changed after a correction, and each time that its speech doubles.
        current = {
            str(id): [voice.corrected, int(voice.seconds).bit_length()] for id, voice in self.named_voices.items()
        }
        previous = self._store.get_setting(_VOICES_SETTING, {})
        ids: set[str] = set()
        if changed := {int(id) for id in current | previous if current.get(id) != previous.get(id)}:
            ids = set(self._iter_similar_recordings(changed))
            for voice_id in changed:
                ids.update(record.id for record in self._store.find_records(Lookup.SUGGESTED_VOICE, voice_id))
            if previous.keys() - current.keys():
                ids.update(record.id for record in self._store.find_records(Lookup.MATCHED))
            with self._store.lock_records():
                records = filter(None, map(self._store.find_record, ids))
                self._store.save_records((replace(record, matched_revision=""), None) for record in records)
            self._store.set_setting(_VOICES_SETTING, current)
        self._library_version = version
        return list(ids)

    def match_recording(self, id: str) -> None:
        """Compare the recording's unnamed speakers with the voices. A concurrent correction leaves it pending."""
        record, transcript = self._store.read_transcript(id)
        digests = compute_speech_digests(transcript)
        voice_keys = {normalize_name(voice.name) for voice in self._library.voices()}
        orphaned = [
            name
            for name, digest in digests.items()
            if digest in record.matched_speakers and not record.reviewed and normalize_name(name) not in voice_keys
        ]
        candidates = [
            speaker
            for speaker in transcript.speakers
            if speaker.name in orphaned or (is_anonymous(speaker.name) and speaker.name != BACKGROUND)
            if not (transcript.is_redacted or record.options["redact"])
        ]
        embeddings = self._ensure_embeddings(id, transcript, {speaker.name for speaker in candidates})
        changes: dict[str, str | None] = {name: None for name in orphaned if not is_anonymous(name)}
        suggestions = []
        for speaker, voice, probability in self._iter_matches(record, candidates, embeddings):
            if probability >= CONFIDENT_PROBABILITY and not record.reviewed:
                changes[speaker.name] = voice.name
            elif speaker.name not in changes:
                longest = max(transcript.turns, key=lambda turn: (turn.speaker == speaker.name, turn.end - turn.start))
                suggestions.append(Suggestion(speaker.name, voice.id, round(probability, 4), longest.start))
        matched = {*record.matched_speakers} - {digests[name] for name in orphaned}
        matched |= {digests[label] for label, name in changes.items() if name}
        with self._store.lock_records():
            if self._store.get_record(id).revision == record.revision:
                self._store.update_record(
                    id,
                    apply_name_changes(transcript, changes) if changes else None,
                    matched_revision=record.revision,
                    matched_speakers=tuple(sorted(matched)),
                    suggestions=tuple(suggestions),
                )

    def _iter_matches(
        self, record: Record, speakers: Sequence[Speaker], embeddings: Mapping[str, SpeakerEmbedding]
    ) -> Iterator[tuple[Speaker, Voice, float]]:
        """Yield each plausible match with a named voice that is neither rejected nor already in the recording."""
        speakers = [speaker for speaker in speakers if speaker.name in embeddings]
        if not speakers:
            return
        voices = {voice.id: voice for voice in self._library.voices() if voice.named}
        present = set(map(normalize_name, record.speakers))
        voice_ids, enrolled = self._library.load_embeddings()
        matches = match_speakers([embeddings[speaker.name] for speaker in speakers], enrolled)
        for speaker, match in zip(speakers, matches, strict=True):
            if match is None or (voice := voices.get(voice_ids[match.index])) is None:
                continue
            if voice.id in record.rejected_voice_ids or normalize_name(voice.name) in present:
                continue
            probability = match.probability
            if match.is_confident and (profile := self._library.load_profile(voice.id)):
                identity = Identity(embeddings[speaker.name], probability, IdentifiedVoice(voice.id, profile, False))
                probability = identity.weigh_role(speaker.role).match_score or 0.0
            if probability > MAX_UNKNOWN_PROBABILITY:
                yield speaker, voice, probability

    def _ensure_embeddings(self, id: str, transcript: Transcript, speakers: set[str]) -> dict[str, SpeakerEmbedding]:
        """Return the stored embeddings, after computing those that `speakers` lack."""
        embeddings = load_embeddings(self._store, id, transcript)
        if (missing := speakers - embeddings.keys()) and self._store.has_audio(id):
            try:
                audio_path = self._store.get_audio_path(id)
                embeddings |= embed_transcript_speakers(self._transcriber, transcript, audio_path, missing)
            except AudioError as error:
                _logger.warning("recording %s: its speakers cannot be compared with the voices: %s", id, error)
            save_embeddings(self._store, id, transcript, embeddings)
        return embeddings

    def _iter_similar_recordings(self, voice_ids: set[int]) -> Iterator[str]:
        """Score the voices against all stored speakers. The ratio is symmetric, so a voice acts as the speaker."""
        enrolled = [row for id, row in zip(*self._library.load_embeddings(), strict=True) if id in voice_ids]
        for ids, model, speakers in iter_embedding_batches(self._store, len(enrolled[0])) if enrolled else ():
            for statistics in enrolled:
                log_ratios = compute_log_likelihood_ratios(SpeakerEmbedding(model, statistics), speakers, len(ids))
                yield from (ids[index] for index in np.flatnonzero(log_ratios > _MIN_LOG_RATIO))


def resolve_suggestion(store: RecordingStore, id: str, speaker: str, voice: Voice, *, is_accepted: bool) -> Record:
    """Name `speaker` after `voice`, or never suggest that voice for the recording again. Neither is a review."""
    with store.lock_records():
        record, transcript = store.read_transcript(id)
        if speaker not in record.speakers:
            raise StaleRevisionError(f"{record.name} no longer has a speaker {speaker!r}")
        suggestions = tuple(suggestion for suggestion in record.suggestions if suggestion.speaker != speaker)
        if not is_accepted:
            rejected_ids = (*record.rejected_voice_ids, voice.id)
            return store.update_record(id, suggestions=suggestions, rejected_voice_ids=rejected_ids)
        renamed = apply_name_changes(transcript, {speaker: voice.name})
        pending_since = time.time() if record.reviewed else record.update_pending_since
        return store.update_record(id, renamed, suggestions=suggestions, update_pending_since=pending_since)
