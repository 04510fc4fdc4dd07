"""The order of the stages."""

from dataclasses import replace

from rolecall.library import Lesson
from rolecall.personalization.identities import weigh_roles
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.context import PipelineContext, RecordingContext
from rolecall.pipeline.drafts import Draft, build_draft, embed_speakers
from rolecall.pipeline.finalization import build_transcript, collect_lattices
from rolecall.pipeline.language_check import check_language
from rolecall.pipeline.library_update import build_lesson
from rolecall.pipeline.output import present_transcript, redact_transcript
from rolecall.pipeline.profiles import adapt_speech, identify_speakers, load_speaker_models, load_voice_models
from rolecall.pipeline.speech import recognize_speech
from rolecall.pipeline.window_sources import WindowSource, find_speaker_windows
from rolecall.transcript import Transcript

_DIARIZATION_TIME_FRACTION = 0.35


def run_pipeline(
    context: PipelineContext, window_source: WindowSource = find_speaker_windows
) -> tuple[Transcript, Lesson | None]:
    """Return the transcript of `context.recording`, and the library's update. Nothing is stored."""
    draft = create_draft(context, window_source)
    return draft.transcript, draft.lesson


def create_draft(context: PipelineContext, window_source: WindowSource = find_speaker_windows) -> Draft:
    """Like `run_pipeline`, but also return what `revise_draft` needs."""
    diarization = window_source(context.with_progress_range(0, _DIARIZATION_TIME_FRACTION))
    identities = identify_speakers(context, diarization)
    models = load_speaker_models(context, diarization, identities)
    speech = recognize_speech(context.with_progress_range(_DIARIZATION_TIME_FRACTION, 1), diarization, models)
    identities, models = speech.relabel(identities), speech.relabel(models)
    speech = adapt_speech(context, speech, models)
    lattices = collect_lattices(diarization, speech)
    transcript = build_transcript(context, lattices, models)
    transcript = redact_transcript(context, check_language(transcript), identities)
    identities = weigh_roles(identities, transcript.speakers)
    lesson = build_lesson(context, transcript, speech, identities, models)
    transcript = present_transcript(context, transcript, identities)
    embeddings = embed_speakers(context, diarization, speech)
    return build_draft(transcript, lesson, embeddings, context.recording.create_outline(), lattices, identities)


def revise_draft(draft: Draft, config: PipelineConfig) -> Transcript:
    """Repeat the stages after decoding, with the language models of `config`."""
    context = RecordingContext(draft.transcript.name, draft.recording, config)
    identities = draft.load_identities(config.library)
    models = {label: load_voice_models(config, identities.get(label)) for label in draft.lattices.speakers}
    transcript = check_language(build_transcript(context, draft.lattices, models))
    transcript = present_transcript(context, redact_transcript(context, transcript, identities), identities)
    return replace(transcript, recorded_at=draft.transcript.recorded_at)
