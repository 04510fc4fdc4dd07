"""The stages that identify speakers and apply their stored profiles."""

from collections.abc import Mapping
from dataclasses import replace

from rolecall.personalization.adaptation import adapt_speakers
from rolecall.personalization.adapters import load_adapter
from rolecall.personalization.identities import Identity, match_voices
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.speakers import Diarization
from rolecall.pipeline.speech import RecognizedSpeech


def identify_speakers(context: PipelineContext, diarization: Diarization) -> dict[str, Identity]:
    """Match each speaker against the library's voices. With no library, the result is empty."""
    if (library := context.config.library) is None:
        return {}
    embeddings = diarization.embed_speakers(context.recording, context.config.embedding_model)
    return match_voices(library, context.recording.digest, embeddings, use_labels=diarization.has_given_labels)


def load_speaker_models(
    context: PipelineContext, diarization: Diarization, identities: Mapping[str, Identity]
) -> dict[str, SpeakerModels]:
    return {speaker: load_voice_models(context.config, identities.get(speaker)) for speaker in diarization.speakers}


def load_voice_models(config: PipelineConfig, identity: Identity | None) -> SpeakerModels:
    """Return one speaker's models. Without the `adapt` option, only an identified speaker's past roles are used."""
    voice, library = identity.voice if identity else None, config.library
    if library is None or not config.options.adapt:
        return SpeakerModels(config.terms, role_counts=voice.profile.role_counts if voice else {})
    voice_id = voice.id if voice else None
    models = SpeakerModels(config.terms, load_adapter(library, voice_id)).with_evidence(library, voice_id)
    return models.with_profile(voice.profile) if voice else models


def adapt_speech(
    context: PipelineContext, speech: RecognizedSpeech, models: Mapping[str, SpeakerModels]
) -> RecognizedSpeech:
    """Rescore each speaker's lattices with Gaussians adapted to this recording and to the stored statistics."""
    if not context.config.options.adapt:
        return speech
    return replace(speech, utterances=adapt_speakers(context.model, speech.utterances, models, speech.language))
