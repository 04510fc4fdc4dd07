"""Learning a batch's shared language from its own transcripts, and revising the first recordings with it."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from rolecall.batch.inputs import InputFile
from rolecall.batch.job import Job
from rolecall.batch.metrics import build_metrics_rows
from rolecall.batch.task import AUDIO_FORMATS, CompletedTask, render_outputs
from rolecall.errors import AudioError, FormatError
from rolecall.formats import read_transcript
from rolecall.personalization.collection import Collection
from rolecall.pipeline.transcriber import Transcriber

_MAX_PENDING_SECONDS = 15 * 3600
"""Of audio whose lattices are held in memory, about 80 MB. They are never written, since they are not redacted."""


class BatchReviser:
    """Collects a run's drafts. Revision needs no recogniser, and its result does not depend on the backend."""

    def __init__(self, job: Job, earlier_transcripts: Iterable[Path]) -> None:
        """`earlier_transcripts` are JSON outputs of earlier runs, oldest first."""
        self._transcriber = Transcriber()
        self._transcriber.options = job.options
        self._collection = Collection()
        self._pending: list[tuple[InputFile, CompletedTask]] = []
        self._pending_seconds = 0.0
        for path in earlier_transcripts:
            with suppress(FormatError):  # the user may have edited it
                self._collection.add(str(path), read_transcript(path))

    @property
    def is_full(self) -> bool:
        return self._pending_seconds >= _MAX_PENDING_SECONDS

    def add(self, input_file: InputFile, completed: CompletedTask) -> None:
        """Learn from a recording, and keep its draft until `revise_pending`."""
        result = completed.result
        if result.draft is None:
            return
        self._collection.add(completed.digest, result.draft.transcript, result.draft.embeddings)
        if input_file.mtime_ns is not None:  # a pipe cannot be read again
            self._pending.append((input_file, replace(completed, result=replace(result, outputs={}, lesson=None))))
            self._pending_seconds += result.duration

    def revise_pending(self) -> Iterator[tuple[InputFile, CompletedTask]]:
        """Yield the new outputs of each pending recording whose words change."""
        pending, self._pending, self._pending_seconds = self._pending, [], 0.0
        for input_file, completed in pending:
            task, draft = completed.task, completed.result.draft
            assert draft is not None
            revised = self._transcriber.revise(
                draft, self._collection.build_lm(completed.digest), segments=task.segments
            )
            if revised is draft.transcript:
                continue
            needs_audio = not AUDIO_FORMATS.isdisjoint(task.formats)
            try:
                with input_file.open() if needs_audio else nullcontext() as audio:
                    outputs = render_outputs(revised, task, audio)
            except AudioError:  # the file has gone, and its first outputs stay
                continue
            result = replace(completed.result, outputs=outputs, metrics=build_metrics_rows(revised))
            yield input_file, replace(completed, result=result)
