"""Computing one voice's contribution to the library from its selected speech."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from rolecall.adaptation import accumulate, accumulate_corrected
from rolecall.asr import Conditioning, DecodedWindow
from rolecall.asr.alignment.anchors import anchor_words
from rolecall.asr.utterance import Utterance
from rolecall.audio import AudioSource
from rolecall.diarization import SpeakerEmbedding
from rolecall.errors import FormatError
from rolecall.language.words import normalize
from rolecall.lattice import best_words, cut, get_best_path_words
from rolecall.library import Contribution, Lesson, Library, Supervision
from rolecall.library.records import Trial
from rolecall.personalization.adaptation import adapt_speakers
from rolecall.personalization.adapters import get_adapter_id, load_adapter
from rolecall.personalization.clean_speech import embed_utterances
from rolecall.personalization.clips import MAX_CLIP_SECONDS, build_excerpt
from rolecall.personalization.lessons import EnrollmentTarget, get_model_identities, resolve_audio_path
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.personalization.training_text import TrainingTextFilter, is_english
from rolecall.personalization.trials import run_supervised_trial
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.options import FilePath, Options
from rolecall.pipeline.recognition import RecognitionConfig, recognize_windows
from rolecall.pipeline.transcriber import Transcriber
from rolecall.pipeline.windows import SpeakerWindow
from rolecall.transcript import MIN_PAUSE_SECONDS, Segment, Transcript, Turn


@dataclass(frozen=True, slots=True)
class ContributionBuilder:
    """Builds updates for `library` from one recording, whose file, if it has one, is at `path`."""

    context: PipelineContext
    library: Library
    path: str | None
    keep_features: bool

    def recognize(
        self, voice: int | str | None, windows: Sequence[SpeakerWindow], language: str | None = None
    ) -> tuple[list[Utterance], str | None]:
        """Return the utterances in `windows`, and the language.

        The voice's adapter is used but not its terms: a term is stored again only if the search misses it.
        """
        context = self.context
        conditioning = Conditioning(load_adapter(self.library, self._find_voice_id(voice)).parameters)
        outputs = [replace(window.lower_output, conditioning=conditioning) for window in windows]
        config = RecognitionConfig(language=language or context.config.options.language)
        decoded, language = recognize_windows(context.model, outputs, context.spill, config)
        return [utterance for window in decoded for utterance in _split_contiguous(window)], language

    def build_unsupervised(self, name: str, speech: list[Utterance], language: str | None) -> Contribution:
        """Learn from the recogniser's own words, after adaptation to the voice's stored statistics."""
        model, recording = self.context.model, self.context.recording
        adapted = adapt_speakers(model, speech, {"": self._load_models(name)}, language)
        turns = tuple(Turn(name, part.start, part.end, tuple(best_words(part.lattice))) for part in adapted)
        text_filter = TrainingTextFilter(Transcript("", recording.duration, turns, (), language))
        target = EnrollmentTarget(name, [name], Supervision.NAMED)
        contribution = target.build_contribution(text_filter, self._embed(speech), accumulate(model, adapted))
        return self._add_excerpt(contribution, speech, language)

    def build_supervised(
        self, target: EnrollmentTarget, speech: list[Utterance], reference: Transcript, segments: Sequence[Segment]
    ) -> Contribution:
        """Learn from `segments`, the part of `reference` that is spoken in `speech`."""
        model, text_filter = self.context.model, TrainingTextFilter(reference)
        try:
            statistics = accumulate_corrected(model, speech, segments)
        except FormatError as error:
            raise FormatError(f"{reference.name}: {error}") from error
        hypothesis = " ".join(word for utterance in speech for word in get_best_path_words(utterance.lattice))
        terms = text_filter.find_terms(target.speakers, set(normalize(hypothesis)))
        contribution = target.build_contribution(text_filter, self._embed(speech), statistics, terms)
        texts = [" ".join(word.text for word in words) for words in anchor_words(speech, segments, model.tokenizer)]
        if is_english(reference.language):
            contribution = replace(contribution, trial=self._run_trial(target.voice, speech, " ".join(texts)))
        return self._add_excerpt(contribution, speech, reference.language, texts)

    def store(self, name: str, contributions: Sequence[Contribution], *, is_complete: bool) -> None:
        """Write `contributions` under the recording's `name`. `is_complete` is as `Lesson.complete`."""
        identities = get_model_identities(self.context.model, self.context.config.embedding_model)
        digest = self.context.recording.digest
        self.library.store(Lesson(digest, name, self.path, identities, tuple(contributions), is_complete))

    def _load_models(self, voice: int | str | None) -> SpeakerModels:
        """Return what the voice has learned from other recordings."""
        library, voice_id, digest = self.library, self._find_voice_id(voice), self.context.recording.digest
        models = SpeakerModels(self.context.config.terms).with_evidence(library, voice_id)
        profile = None if voice_id is None else library.load_profile(voice_id, digest, keep_corrected=False)
        return models.with_profile(profile) if profile else models

    def _run_trial(self, voice: int | str | None, speech: list[Utterance], reference: str) -> Trial:
        corpus_lm = self.library.load_corpus_lm()
        corpus_lms = [corpus_lm] if corpus_lm else []
        return run_supervised_trial(self.context.model, speech, reference, self._load_models(voice), corpus_lms)

    def _embed(self, speech: list[Utterance]) -> SpeakerEmbedding:
        return embed_utterances(speech, self.context.recording, self.context.config.embedding_model)

    def _add_excerpt(
        self, contribution: Contribution, speech: list[Utterance], language: str | None, texts: Sequence[str] = ()
    ) -> Contribution:
        excerpt = build_excerpt(speech, self.context.recording, language, self.keep_features, texts, self.path)
        adapter_id = get_adapter_id(self.library, self._find_voice_id(contribution.voice))
        return replace(contribution, excerpt=excerpt, adapter_id=adapter_id)

    def _find_voice_id(self, voice: int | str | None) -> int | None:
        return self.library.find_voice_id(voice) if isinstance(voice, str) else voice


@contextmanager
def open_builder(
    transcriber: Transcriber, library: Library | FilePath, audio: AudioSource, keep_features: bool
) -> Iterator[ContributionBuilder]:
    """Decode `audio`. Of the transcriber's options, only `language`, `voice_model` and `roles` apply."""
    path, given = resolve_audio_path(audio), transcriber.options
    options = Options(language=given.language, voice_model=given.voice_model, roles=given.roles)
    with transcriber.open_context(audio, options, Path(path).stem if path else "recording") as context:
        library = library if isinstance(library, Library) else Library(library)
        library.check_models(get_model_identities(context.model, context.config.embedding_model))
        yield ContributionBuilder(context, library, path, keep_features)


def _split_contiguous(window: DecodedWindow) -> list[Utterance]:
    """Return an utterance for each run of the window's intervals, since a stored clip must be contiguous audio."""
    first, *rest = window.encoder_output.timeline.intervals
    intervals = [first]
    for start, end in rest:
        if start - intervals[-1][1] < MIN_PAUSE_SECONDS and end - intervals[-1][0] <= MAX_CLIP_SECONDS:
            intervals[-1] = intervals[-1][0], end
        else:
            intervals.append((start, end))
    lattices = cut(window.lattice, [(end + start) / 2 for (_, end), (start, _) in pairwise(intervals)])
    return [
        Utterance("", *interval, window.encoder_output, lattice)
        for interval, lattice in zip(intervals, lattices, strict=True)
    ]
