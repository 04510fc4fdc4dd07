"""The Python API."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

from rolecall.asr import AsrModel, ParakeetModel
from rolecall.audio import AudioSource, open_recording
from rolecall.errors import RolecallError, UsageError
from rolecall.language.corpus_lm import CorpusLm
from rolecall.library import Lesson, Library
from rolecall.personalization.lessons import get_model_identities, resolve_audio_path
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.drafts import Draft
from rolecall.pipeline.options import FilePath, Options
from rolecall.pipeline.stages import create_draft, revise_draft
from rolecall.redaction import load_redaction_model
from rolecall.transcript import Transcript
from rolecall.utils.dates import parse_name_date
from rolecall.utils.spill import SpillFile

if TYPE_CHECKING:
    from rolecall.live.stream import LiveStream


class Transcriber:
    """Keeps the recogniser loaded between recordings. It may be called from several threads.

    Args:
        model: A directory with the recogniser's files. By default they are downloaded once.
        threads: The number of threads; by default one for each core.
        options: The fields of `rolecall.pipeline.options.Options`.
    """

    def __init__(self, model: FilePath | None = None, *, threads: int | None = None, **options: Any) -> None:
        self.options = Options(**options)
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise UsageError(f"`threads` must be an integer of 1 or more, not {threads!r}")
        self._model_directory = None if model is None else Path(model)
        self._thread_count = threads
        self._recognizer: AsrModel | None = None
        self._load_lock = Lock()

    @property
    def recognizer(self) -> AsrModel:
        """Loaded on first use, so that invalid arguments are refused before any download."""
        with self._load_lock:
            self._recognizer = self._recognizer or ParakeetModel(self._model_directory, self._thread_count)
        return self._recognizer

    def transcribe(self, audio: AudioSource, **arguments: Any) -> Transcript:
        """Transcribe `audio`, and update the library if the options name one. `create_draft` lists the `arguments`."""
        transcript, lesson = self.study(audio, **arguments)
        if lesson is not None:
            try:
                Library(arguments.get("library") or self.options.library or "").store(lesson)
            except RolecallError as error:  # the transcript is still valid
                return replace(transcript, notes=(*transcript.notes, f"the voice library learned nothing: {error}"))
        return transcript

    def study(self, audio: AudioSource, **arguments: Any) -> tuple[Transcript, Lesson | None]:
        """Transcribe `audio` without writing to the library, and return the update for `Library.store` as well."""
        draft = self.create_draft(audio, **arguments)
        return draft.transcript, draft.lesson

    def create_draft(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        name: str | None = None,
        progress: Callable[[float], None] | None = None,
        cancellation: Event | None = None,
        corpus_lm: CorpusLm | None = None,
        **options: Any,
    ) -> Draft:
        """Like `study`, but also keep the lattices, for `revise`.

        Args:
            audio: A path, a binary stream, or an array of samples, mono or with its channels on either axis.
            sample_rate: In Hz, of an array (by default 16,000) or a headerless file.
            name: The transcript's name; by default the file's stem.
            progress: Receives the completed fraction, from 0 to 1.
            cancellation: Once it is set, the call raises `concurrent.futures.CancelledError` after the current window.
            corpus_lm: The shared language of other recordings, from `Collection.build_lm`.
            options: Replace the transcriber's own for this call.
        """
        name = name or (Path(audio).stem if isinstance(audio, str | PathLike) else "recording")
        with self.open_context(audio, replace(self.options, **options), name, sample_rate, corpus_lm) as context:
            draft = create_draft(replace(context, on_progress=progress, cancellation=cancellation))
        transcript, lesson, path = draft.transcript, draft.lesson, resolve_audio_path(audio)
        if recorded_at := context.recording.recorded_at or parse_name_date(name):
            transcript = replace(transcript, recorded_at=recorded_at.isoformat(timespec="seconds"))
        elif path is not None:
            transcript = replace(transcript, recorded_at=format_file_time(Path(path).stat().st_mtime))
        return replace(draft, transcript=transcript, lesson=lesson and replace(lesson, path=path))

    def revise(self, draft: Draft, corpus_lm: CorpusLm | None, **options: Any) -> Transcript:
        """Rescore `draft`, which was created with `options`, with `corpus_lm`. This needs no audio or recogniser.

        If no word changes, the result is `draft.transcript` itself.
        """
        options_used = replace(self.options, **options)
        if corpus_lm is None or not options_used.adapt:
            return draft.transcript
        revised = revise_draft(draft, PipelineConfig.load(options_used, draft.transcript.name, corpus_lm))
        return draft.transcript if revised.text == draft.transcript.text else revised

    def stream(self, **arguments: Any) -> LiveStream:
        """Start a live transcription. `rolecall.live.LiveStream` lists the `arguments`."""
        from rolecall.live.stream import LiveStream

        return LiveStream(self, **arguments)

    @contextmanager
    def open_context(
        self,
        audio: AudioSource,
        options: Options,
        name: str,
        sample_rate: int | None = None,
        corpus_lm: CorpusLm | None = None,
    ) -> Iterator[PipelineContext]:
        """Validate `options`, decode `audio` and load the models, for callers that run stages themselves."""
        config = PipelineConfig.load(options, name, corpus_lm)
        with open_recording(audio, sample_rate) as recording, SpillFile() as spill:
            config.check_recording(recording, name)
            if config.library:
                config.library.check_models(get_model_identities(self.recognizer, config.embedding_model))
            if config.redaction:
                load_redaction_model(config.redaction)  # a failed download should not waste a transcription
            yield PipelineContext(name, recording, config, self.recognizer, spill)


def transcribe(audio: AudioSource, *, model: FilePath | None = None, **arguments: Any) -> Transcript:
    """Transcribe one recording, loading the model each time. `Transcriber.create_draft` lists the `arguments`."""
    return Transcriber(model).transcribe(audio, **arguments)


def format_file_time(posix_seconds: float) -> str:
    """Return the local time in ISO 8601, for `Transcript.recorded_at`."""
    return datetime.fromtimestamp(posix_seconds).astimezone().isoformat(timespec="seconds")
