"""Computing a recording's update for the library."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from rolecall.adaptation import Statistics, get_model_id
from rolecall.asr import AsrModel
from rolecall.diarization import EmbeddingModel, SpeakerEmbedding
from rolecall.diarization.identification import MAX_UNKNOWN_PROBABILITY
from rolecall.library import Contribution, ModelIdentities, Supervision
from rolecall.personalization.identities import Identity
from rolecall.personalization.training_text import TrainingTextFilter, is_english

MIN_UNKNOWN_SPEAKER_SECONDS = 10.0
"""An unknown speaker with less speech is not stored, since they could not be identified next time."""


def get_model_identities(model: AsrModel, embedding_model: EmbeddingModel) -> ModelIdentities:
    """Return the identities that a library must have to accept statistics from these models."""
    return ModelIdentities(embedding_model.identity, get_model_id(model))


def resolve_audio_path(audio: object) -> str | None:
    """Return the absolute path of `audio`, a path or a file object, if it is a file that can be read again."""
    name = audio if isinstance(audio, str | PathLike) else getattr(audio, "name", None)
    return str(Path(name).resolve()) if isinstance(name, str | PathLike) and Path(name).is_file() else None


@dataclass(frozen=True, slots=True)
class EnrollmentTarget:
    """A voice that is updated from a recording."""

    voice: int | str | None
    """As `Contribution.voice`."""
    speakers: Sequence[str]
    """The voice's labels in the transcript: nearly always one."""
    supervision: Supervision

    def build_contribution(
        self,
        text_filter: TrainingTextFilter,
        embedding: SpeakerEmbedding,
        statistics: Statistics,
        terms: Sequence[str] = (),
    ) -> Contribution:
        """Combine the arguments with the voice's role and text in `text_filter.transcript`."""
        transcript = text_filter.transcript
        role = next((speaker.role for speaker in transcript.speakers if speaker.name in self.speakers), None)
        is_adaptable = is_english(transcript.language)
        text, data = (text_filter.build_text(self.speakers), statistics.to_bytes()) if is_adaptable else ("", None)
        return Contribution(
            self.voice, self.speakers[0], self.supervision, embedding.statistics, data, text, tuple(terms), role
        )


def select_targets(
    identities: Mapping[str, Identity], updated_voice_ids: Container[int], *, include_unnamed: bool
) -> list[EnrollmentTarget]:
    """Return the voices to update or create, except `updated_voice_ids`, which already have this recording."""
    voices = {speaker: identity.voice for speaker, identity in identities.items() if identity.voice}
    speakers_by_voice = defaultdict(list)
    for speaker, voice in voices.items():
        if voice.id not in updated_voice_ids and (voice.profile.is_named or include_unnamed):
            speakers_by_voice[voice.id].append(speaker)
    return [
        EnrollmentTarget(voice_id, labels, Supervision.NAMED if voices[labels[0]].is_labelled else Supervision.HEARD)
        for voice_id, labels in speakers_by_voice.items()
    ] + [
        EnrollmentTarget(None, [speaker], Supervision.HEARD)
        for speaker, identity in identities.items()
        if include_unnamed and speaker not in voices and identity.embedding.seconds >= MIN_UNKNOWN_SPEAKER_SECONDS
        if (identity.match_score or 0) <= MAX_UNKNOWN_PROBABILITY
    ]
