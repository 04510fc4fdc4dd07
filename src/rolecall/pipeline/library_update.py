"""The stage that computes a transcription's unsupervised update for the library."""

from collections.abc import Mapping
from dataclasses import replace

from rolecall.adaptation import accumulate
from rolecall.language.words import normalize_word
from rolecall.library import Lesson
from rolecall.library.records import Masking
from rolecall.personalization.clean_speech import (
    embed_utterances,
    exclude_intervals,
    list_masked_intervals,
    select_solo_speech,
)
from rolecall.personalization.clips import build_excerpt
from rolecall.personalization.identities import Identity
from rolecall.personalization.lessons import get_model_identities, select_targets
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.personalization.training_text import TrainingTextFilter, is_english
from rolecall.personalization.trials import run_unsupervised_trial
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.speech import RecognizedSpeech
from rolecall.redaction import is_masked
from rolecall.transcript import Transcript


def build_lesson(
    context: PipelineContext,
    transcript: Transcript,
    speech: RecognizedSpeech,
    identities: Mapping[str, Identity],
    models: Mapping[str, SpeakerModels],
) -> Lesson | None:
    """Return the update, or None if nothing changes. `transcript` is redacted, and does not yet have names."""
    config, recording, options = context.config, context.recording, context.config.options
    if config.library is None or not options.learn:
        return None
    updated_voice_ids = config.library.find_voices_in_recording(recording.digest)
    masking = _build_masking(transcript) if updated_voice_ids else None
    targets = select_targets(
        identities, () if masking else updated_voice_ids, include_unnamed=options.remember_strangers
    )
    if not targets and not masking:
        return None
    masked_intervals, text_filter = list_masked_intervals(transcript), TrainingTextFilter(transcript)
    contributions = []
    for target in targets:
        speaker = target.speakers[0]
        utterances = exclude_intervals(select_solo_speech(speech.utterances, target.speakers), masked_intervals)
        embedding = identities[speaker].embedding
        if masked_intervals or len(target.speakers) > 1:
            embedding = embed_utterances(utterances, recording, config.embedding_model)
        if embedding.seconds:
            contribution = target.build_contribution(text_filter, embedding, accumulate(context.model, utterances))
            excerpt = build_excerpt(utterances, recording, transcript.language, options.keep_features)
            trial = None
            if options.adapt and is_english(transcript.language):
                trial = run_unsupervised_trial(utterances, models[speaker], config.corpus_lms)
            adapter_id = models[speaker].adapter.id
            contributions.append(replace(contribution, excerpt=excerpt, adapter_id=adapter_id, trial=trial))
    model_identities = get_model_identities(context.model, config.embedding_model)
    return Lesson(recording.digest, transcript.name, None, model_identities, tuple(contributions), masking=masking)


def _build_masking(transcript: Transcript) -> Masking | None:
    intervals = tuple((word.start, word.end) for word in transcript.words if is_masked(word))
    visible_words = (part for word in transcript.words if not is_masked(word) for part in normalize_word(word.text))
    return Masking(intervals, frozenset(visible_words)) if intervals else None
