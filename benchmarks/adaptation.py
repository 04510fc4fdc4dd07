"""Word errors of returning speakers with and without adaptation, in order of recording time.

Each recording is diarized and encoded once, and cached in ROLECALL_WORK/adaptation. A library is told each speaker's
identity, and learns only from earlier recordings. `--tables` prints the tables of Wallace et al. (2009) instead.
"""

import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace

from benchmarks.adaptation_data import format_change, list_recordings, load_recording
from benchmarks.adaptation_tables import build_reference_text, print_tables
from rolecall import Transcriber
from rolecall.adaptation import accumulate, accumulate_corrected
from rolecall.asr import SearchOptions
from rolecall.errors import FormatError
from rolecall.language.corpus_lm import SpeakerText, build_corpus_lm
from rolecall.library import Lesson, Supervision
from rolecall.personalization.adaptation import adapt_speakers
from rolecall.personalization.clean_speech import select_solo_speech
from rolecall.personalization.collection import Collection
from rolecall.personalization.identities import IdentifiedVoice, Identity
from rolecall.personalization.lessons import EnrollmentTarget, get_model_identities
from rolecall.personalization.training_text import TrainingTextFilter
from rolecall.personalization.trials import run_supervised_trial, run_unsupervised_trial
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.context import RecordingContext
from rolecall.pipeline.finalization import build_transcript, collect_lattices
from rolecall.pipeline.options import Options
from rolecall.pipeline.profiles import load_voice_models
from rolecall.pipeline.recognition import decode_with_keywords
from rolecall.pipeline.speech import RecognizedSpeech
from rolecall.pipeline.utterances import build_utterances
from rolecall.scoring import WordErrors

SETS = ("calls", "readers", "meetings")
CONDITIONS = ("recording", "directory", "server", "speaker", "library", "supervised", "rounds", "script")
_MAX_CORRECTED_RECORDINGS = 20
_ROUND_COUNT = 10
_MIN_SPEAKER_WORDS = 500


class Experiment:
    """Runs the pipeline's stages after encoding. Each `run_` method returns a transcript for each recording."""

    def __init__(self, model, recordings, search):
        self.model, self.recordings, self.search = model, recordings, search
        self._first_passes = None

    def transcribe(self, recording, config, voices=None):
        """Return the transcript, the adapted speech and each speaker's models."""
        speech, models = recording.speech, {}
        keywords = tuple(word for corpus_lm in config.corpus_lms for word in corpus_lm.keywords)
        if self.search and keywords:
            windows = {id(part.encoder_output): part for part in speech.utterances}.values()
            outputs = (part.encoder_output for part in windows)
            decoded = list(decode_with_keywords(self.model, outputs, SearchOptions(script="ASCII"), keywords))
            utterances, spans = build_utterances([part.speaker for part in windows], decoded)
            speech = RecognizedSpeech(utterances, spans, speech.labels, speech.language)
        for label in speech.labels.values():
            identity, voice_id = None, config.library and config.library.find_voice_id(voices.get(label, ""))
            if voice_id:
                profile = config.library.load_profile(voice_id, recording.outline.digest)
                identity = Identity(recording.embeddings[label], voice=IdentifiedVoice(voice_id, profile, True))
            models[label] = load_voice_models(config, identity)
        if config.options.adapt:
            speech = replace(speech, utterances=adapt_speakers(self.model, speech.utterances, models, speech.language))
        return self.finalize(recording, config, speech, models), speech, models

    def finalize(self, recording, config, speech, models):
        context = RecordingContext(recording.name, recording.outline, config)
        return build_transcript(context, collect_lattices(recording.diarization, speech), models)

    def run_baseline(self):
        config = PipelineConfig.load(Options(adapt=False), "")
        return [self.transcribe(recording, config)[0] for recording in self.recordings]

    def run_recording(self):
        """No memory: each recording adapts to itself."""
        config = PipelineConfig.load(Options(), "")
        self._first_passes = [self.transcribe(recording, config) for recording in self.recordings]
        return [transcript for transcript, _, _ in self._first_passes]

    def run_directory(self, round_count=1):
        """No library: the first pass of all recordings revises each."""
        if self._first_passes is None:
            self.run_recording()
        transcripts = [transcript for transcript, _, _ in self._first_passes]
        for _ in range(round_count):
            collection = Collection()
            for recording, transcript in zip(self.recordings, transcripts, strict=True):
                collection.add(recording.name, transcript, recording.embeddings)
            transcripts = [
                self.finalize(recording, PipelineConfig.load(Options(), "", collection.build_lm(recording.name)), *rest)
                for recording, (_, *rest) in zip(self.recordings, self._first_passes, strict=True)
            ]
        return transcripts

    def run_rounds(self):
        """The directory, each round learning from the transcripts of the last."""
        return self.run_directory(_ROUND_COUNT)

    def run_script(self):
        """Each recording with the language of the tuning calls' references, which must not pull other speech."""
        texts = [
            SpeakerText(int(voice[2:]), session, build_reference_text(entries, voice).build_text([voice]))
            for session, entries, _ in list_recordings("calls", "tune", 0)
            for voice in sorted({entry["speaker"] for entry in entries})
        ]
        config = PipelineConfig.load(Options(), "", build_corpus_lm(texts))
        return [self.transcribe(recording, config)[0] for recording in self.recordings]

    def run_server(self):
        """No library, and only earlier recordings."""
        collection, transcripts = Collection(), []
        for recording in self.recordings:
            transcripts.append(self.transcribe(recording, PipelineConfig.load(Options(), "", collection.build_lm()))[0])
            collection.add(recording.name, transcripts[-1], recording.embeddings)
        return transcripts

    def run_speaker(self):
        """A library without its shared language model."""
        return self.run_library(shares_language=False)

    def run_supervised(self):
        return self.run_library(_MAX_CORRECTED_RECORDINGS)

    def run_library(self, max_corrected=0, shares_language=True):
        transcripts, corrected_counts = [], Counter()
        with tempfile.TemporaryDirectory() as directory:
            for recording in self.recordings:
                config = PipelineConfig.load(Options(library=directory), "")
                config = config if shares_language else replace(config, corpus_lms=())
                voices = recording.map_voices(recording.speech)
                transcript, speech, models = self.transcribe(recording, config, voices)
                transcripts.append(transcript)
                contributions = []
                for voice in sorted(set(voices.values())):
                    corrected_counts[voice] += 1
                    labels = [label for label in voices if voices[label] == voice]
                    if corrected_counts[voice] <= max_corrected:
                        contributions += self._learn_reference(recording, config, voice, labels, models[labels[0]])
                        continue
                    solo = select_solo_speech(speech.utterances, labels)
                    contribution = EnrollmentTarget(voice, labels, Supervision.NAMED).build_contribution(
                        TrainingTextFilter(transcript), recording.embeddings[labels[0]], accumulate(self.model, solo)
                    )
                    trial = run_unsupervised_trial(solo, models[labels[0]], config.corpus_lms)
                    contributions.append(replace(contribution, trial=trial))
                identities = get_model_identities(self.model, config.embedding_model)
                config.library.store(Lesson(recording.outline.digest, "", None, identities, tuple(contributions)))
            print(f"    {config.library.sum_trials()}")
        return transcripts

    def _learn_reference(self, recording, config, voice, labels, models):
        speech = [part for part in recording.speech.utterances if part.speaker in labels]
        segments = recording.list_segments(voice)
        try:
            statistics = accumulate_corrected(self.model, speech, segments)
        except FormatError:
            return []
        contribution = EnrollmentTarget(voice, [voice], Supervision.CORRECTED).build_contribution(
            build_reference_text(recording.reference, voice), recording.embeddings[labels[0]], statistics
        )
        reference = " ".join(segment.text for segment in segments)
        return [
            replace(contribution, trial=run_supervised_trial(self.model, speech, reference, models, config.corpus_lms))
        ]

    def count_errors(self, transcripts):
        """Return a dictionary of `WordErrors` by voice for each recording."""
        counts = []
        for recording, transcript in zip(self.recordings, transcripts, strict=True):
            voices, texts = recording.map_voices(recording.speech), defaultdict(list)
            for turn in transcript.turns:
                texts[voices.get(turn.speaker)].append(turn.text)
            counts.append(recording.count_errors(texts))
        return counts


def print_condition(name, baseline, adapted):
    def list_sides(counts, voice=None):
        return [errors for by_voice in counts for key, errors in by_voice.items() if voice in (None, key)]

    half = len(baseline) // 2
    print(f"  {name}: {format_change(list_sides(baseline), list_sides(adapted))}")
    print(f"    second half: {format_change(list_sides(baseline[half:]), list_sides(adapted[half:]))}")
    for voice in sorted({voice for by_voice in baseline for voice in by_voice}):
        if name != "baseline" and sum(list_sides(baseline, voice), WordErrors()).length >= _MIN_SPEAKER_WORDS:
            print(f"    {voice}: {format_change(list_sides(baseline, voice), list_sides(adapted, voice))}")


def add_arguments(parser):
    parser.add_argument("sets", nargs="*", choices=SETS)
    parser.add_argument("--part", choices=("tune", "report"), default="report", help="of the calls")
    parser.add_argument("--conditions", nargs="*", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--search", action="store_true", help="decode again with the keywords, as the product does")
    parser.add_argument("--reader-minutes", type=float, default=30, help="the most to use of each reader")
    parser.add_argument("--tables", action="store_true")


def run_benchmark(sets, part, conditions, search, reader_minutes, tables):
    transcriber = Transcriber()
    for name in sets or SETS:
        recordings = [load_recording(transcriber, *source) for source in list_recordings(name, part, reader_minutes)]
        print(f"{name}: {len(recordings)} recordings", flush=True)
        if tables:
            print_tables(transcriber.recognizer, recordings)
            continue
        experiment, baseline = Experiment(transcriber.recognizer, recordings, search), None
        for condition in ("baseline", *conditions):
            start_time = time.process_time()
            counts = experiment.count_errors(getattr(experiment, f"run_{condition}")())
            baseline = baseline or counts
            print_condition(condition, baseline, counts)
            print(f"    {(time.process_time() - start_time) / len(recordings):.3f} CPU s a recording", flush=True)
