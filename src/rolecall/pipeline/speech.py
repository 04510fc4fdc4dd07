"""The stage that turns the speakers' windows into utterances and turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rolecall.asr import DecodedWindow
from rolecall.asr.utterance import Utterance
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.pipeline.backchannels import recover_backchannels
from rolecall.pipeline.code_switching import recover_foreign_phrases
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.recognition import RecognitionConfig, recognize_windows
from rolecall.pipeline.speakers import Diarization
from rolecall.pipeline.turns import TurnSpan
from rolecall.pipeline.utterances import build_utterances
from rolecall.transcript import BACKGROUND


@dataclass(frozen=True, slots=True)
class RecognizedSpeech:
    """The speech of a recording, under the speakers' final labels."""

    utterances: Sequence[Utterance]
    spans: Sequence[TurnSpan]
    labels: Mapping[str, str]
    """From each speaker's label in the `Diarization` to the final one. A speaker with no words has none."""
    language: str | None

    def relabel[Value](self, by_speaker: Mapping[str, Value]) -> dict[str, Value]:
        """Replace the keys of `by_speaker`, which are the `Diarization`'s labels, by the final labels."""
        return {label: by_speaker[old_label] for old_label, label in self.labels.items() if old_label in by_speaker}


def recognize_speech(
    context: PipelineContext, diarization: Diarization, models: Mapping[str, SpeakerModels]
) -> RecognizedSpeech:
    """Decode each window with its speaker's `models`, and split the results into turns."""
    model, spill = context.model, context.spill
    conditioning = {speaker: speaker_models.build_conditioning(model) for speaker, speaker_models in models.items()}
    windows = [
        replace(window.lower_output, conditioning=conditioning[window.speaker]) for window in diarization.windows
    ]
    config = RecognitionConfig(
        language=context.config.options.language,
        domain_models=context.config.role_config.domain_models,
        keywords=tuple(word for corpus_lm in context.config.corpus_lms for word in corpus_lm.keywords),
    )
    decoded, language = recognize_windows(model, windows, spill, config, context.report_progress)
    parts = recover_foreign_phrases(model, context.recording, decoded, language, spill)
    if language == "en":
        parts = recover_backchannels(model, context.recording, diarization, parts, spill)
    return split_turns(diarization, parts, language)


def split_turns(
    diarization: Diarization, decoded: Sequence[Sequence[DecodedWindow]], language: str | None
) -> RecognizedSpeech:
    """`decoded` holds the parts of each of `diarization.windows`. Speakers are numbered in order of first word."""
    speakers = [window.speaker for window, parts in zip(diarization.windows, decoded, strict=True) for _ in parts]
    parts = [part for window_parts in decoded for part in window_parts]
    if (given_spans := diarization.given_spans) is not None:
        utterances = [
            Utterance(speaker, part.start, part.end, part.encoder_output, part.lattice)
            for speaker, part in zip(speakers, parts, strict=True)
        ]
        return RecognizedSpeech(utterances, given_spans, {span.speaker: span.speaker for span in given_spans}, language)
    utterances, spans = build_utterances(speakers, parts)
    order = dict.fromkeys(span.speaker for span in spans if span.speaker != BACKGROUND)
    labels = {BACKGROUND: BACKGROUND} | {label: f"Speaker {number}" for number, label in enumerate(order, 1)}
    return RecognizedSpeech(
        [replace(utterance, speaker=labels[utterance.speaker]) for utterance in utterances],
        [replace(span, speaker=labels[span.speaker]) for span in spans],
        labels,
        language,
    )
