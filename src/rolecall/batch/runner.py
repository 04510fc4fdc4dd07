"""Running a job: one recording into memory, or many concurrently into an output directory."""

import errno
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Event

from rolecall.archive.directory import purge_index
from rolecall.batch.backend import MAX_LOCAL_CONCURRENCY, Backend, create_backend
from rolecall.batch.inputs import InputFile, InputListing, compute_digest, create_read_error
from rolecall.batch.job import Job, TaskFactory
from rolecall.batch.output_directory import OutputDirectory
from rolecall.batch.progress import BatchProgressCallback, ProgressTracker
from rolecall.batch.redacted_outputs import audit_redaction, check_not_redacted
from rolecall.batch.revision import BatchReviser
from rolecall.batch.task import CompletedTask, Task, TaskResult
from rolecall.errors import AudioError, FormatError, RolecallError, StorageError

logger = logging.getLogger(__name__)

_FULL_ROUND_SIZE = 2 * MAX_LOCAL_CONCURRENCY
"""Recordings between library updates: the same on every machine, and on clusters of up to four workers."""
_INCOMPLETE_SUFFIX = ":incomplete"
"""A settings digest with this suffix matches no run's, so the next run transcribes the recording again."""
_MAX_EARLIER_TRANSCRIPTS = 1_000


@dataclass(slots=True)
class BatchSummary:
    transcribed_count: int = 0
    transcribed_seconds: float = 0.0
    """The total audio duration."""
    missing_roles_count: int = 0
    skipped_count: int = 0
    failed_labels: list[str] = field(default_factory=list)
    metrics_path: Path | None = None
    unmasked_paths: list[Path] = field(default_factory=list)
    """After a run with redaction, the earlier outputs that it could not replace."""


type _TaskFuture = Future[CompletedTask | None]


def transcribe_file(
    job: Job, input_file: InputFile, *, cluster: str | None = None, on_progress: BatchProgressCallback | None = None
) -> TaskResult:
    """Transcribe one recording, and store nothing. The keyword arguments are those of `transcribe_batch`."""
    task, _ = TaskFactory(job, [input_file]).create_task(input_file)
    with input_file.open() as audio:
        backend = create_backend(job, cluster)
        backend.sync_library()
        return backend.run_task(
            task, audio, partial(ProgressTracker([input_file], on_progress).update_file, input_file)
        )


def transcribe_batch(
    job: Job,
    listing: InputListing,
    output_directory: Path,
    *,
    cluster: str | None = None,
    redo: bool = False,
    on_progress: BatchProgressCallback | None = None,
) -> BatchSummary:
    """Transcribe the recordings of `listing` whose outputs are missing or out of date.

    An error in one recording is logged and counted. An error that the others would also hit is raised.

    Args:
        output_directory: Receives the outputs, the manifest and, if an input is a directory, the metrics table.
        cluster: The HOST:PORT of a Ray cluster, or None to run locally.
        redo: Also transcribe the recordings that are up to date.
        on_progress: Receives a description and the completed fraction.
    """
    protected_paths = [*job.list_dependencies(), *(input_file.path for input_file in listing.files)]
    output = OutputDirectory(output_directory, protected_paths)
    for message in listing.errors:
        logger.error(message)
    run = _BatchRun(
        job,
        output.exclude_outputs(listing.files) if listing.has_directory else listing.files,
        output,
        redo,
        on_progress,
    )
    try:
        if run.pending_files:
            run.process_pending(create_backend(job, cluster))
        if job.options.redact:
            run.summary.unmasked_paths = audit_redaction(output)
        if listing.has_directory:
            run.summary.metrics_path = output.write_metrics_table()
    finally:
        purge_index(output_directory)
    return run.summary


class _BatchRun:
    """Pool threads transcribe. The calling thread writes the outputs, the library and the summary."""

    def __init__(
        self,
        job: Job,
        input_files: Sequence[InputFile],
        output: OutputDirectory,
        redo: bool,
        on_progress: BatchProgressCallback | None,
    ) -> None:
        self.summary = BatchSummary()
        self._job, self._output, self._redo = job, output, redo
        self._task_factory = TaskFactory(job, input_files)
        self._cancellation = Event()
        self._reviser: BatchReviser | None = None
        self._skipped_files: list[InputFile] = []
        self._storage_errors: dict[str, InputFile] = {}
        output.reserve_stems(input_files)
        self.pending_files = list(filter(self._is_pending, input_files))
        self._progress = ProgressTracker(self.pending_files, on_progress)

    def _create_task(self, input_file: InputFile, digest: str | None) -> tuple[Task, str]:
        """A run with redaction also rewrites the formats of earlier runs, which would otherwise stay unmasked."""
        task, settings_digest = self._task_factory.create_task(input_file)
        if self._job.options.redact:
            formats = dict.fromkeys([*task.formats, *self._output.list_existing_outputs(input_file, digest)])
            task = replace(task, formats=list(formats))
        return task, settings_digest

    def _is_pending(self, input_file: InputFile) -> bool:
        try:
            task, settings_digest = self._create_task(input_file, None)
        except FormatError as error:
            self._record_failure(input_file, str(error))
            return False
        is_skipped = not self._redo and self._output.is_up_to_date(input_file, None, task.formats, settings_digest)
        self.summary.skipped_count += is_skipped
        if is_skipped:
            self._skipped_files.append(input_file)
        elif not self._job.options.redact:
            check_not_redacted(self._output, input_file, None)
        return not is_skipped

    def process_pending(self, backend: Backend) -> None:
        pool = ThreadPoolExecutor(backend.concurrency, "recording")
        if self._job.options.adapt:
            self._reviser = BatchReviser(self._job, self._list_earlier_transcripts())
        try:
            for input_file, future in self._run_rounds(pool, backend):
                self._handle_result(input_file, future)
                if self._reviser and self._reviser.is_full:
                    self._write_revisions()
            self._write_revisions()
        finally:
            self._cancellation.set()
            pool.shutdown(wait=False, cancel_futures=True)
        for message, input_file in self._storage_errors.items():
            self._record_failure(input_file, f"{input_file.label}: {message}")

    def _list_earlier_transcripts(self) -> list[Path]:
        """Return the JSON outputs of the last recordings that are up to date."""
        outputs = (
            self._output.list_existing_outputs(file, None) for file in self._skipped_files[-_MAX_EARLIER_TRANSCRIPTS:]
        )
        return [self._output.path / by_format["json"][0] for by_format in outputs if "json" in by_format]

    def _write_revisions(self) -> None:
        for input_file, completed in self._reviser.revise_pending() if self._reviser else ():
            result = completed.result
            self._output.write_outputs(
                input_file, completed.digest, completed.settings_digest, result.outputs, result.metrics
            )

    def _run_rounds(self, pool: ThreadPoolExecutor, backend: Backend) -> Iterator[tuple[InputFile, _TaskFuture]]:
        """The library is constant during a round and then updated in input order, so timing affects no result."""
        if not (self._job.library and self._job.options.learn):
            backend.sync_library()
            yield from self._run_tasks(pool, backend, self.pending_files)
            return
        for input_files in split_into_rounds(self.pending_files, max(_FULL_ROUND_SIZE, 2 * backend.concurrency)):
            backend.sync_library()
            futures = dict(self._run_tasks(pool, backend, input_files))
            yield from ((input_file, futures[input_file]) for input_file in input_files)

    def _run_tasks(
        self, pool: ThreadPoolExecutor, backend: Backend, input_files: Sequence[InputFile]
    ) -> Iterator[tuple[InputFile, _TaskFuture]]:
        """Yield in completion order. At most `concurrency` + 1 tasks are submitted at once, which bounds memory."""
        queued = deque(input_files)
        running: dict[_TaskFuture, InputFile] = {}
        while queued or running:
            while queued and len(running) <= backend.concurrency:
                input_file = queued.popleft()
                running[pool.submit(self._process_file, backend, input_file)] = input_file
            finished, _ = wait(running, return_when=FIRST_COMPLETED)
            for future in [future for future in running if future in finished]:
                self._progress.finish_file(running[future])
                yield running.pop(future), future

    def _process_file(self, backend: Backend, input_file: InputFile) -> CompletedTask | None:
        """Return None if the content digest shows that the outputs are up to date, as after a move or a copy."""
        with input_file.open() as audio:
            try:
                digest = compute_digest(audio)
            except OSError as error:
                raise create_read_error(input_file.label, error) from error
            task, settings_digest = self._create_task(input_file, digest)
            if not self._redo and self._output.is_up_to_date(input_file, digest, task.formats, settings_digest):
                return None
            if not self._job.options.redact:
                check_not_redacted(self._output, input_file, digest)
            result = backend.run_task(task, audio, partial(self._update_progress, input_file))
            return CompletedTask(task, digest, settings_digest, result)

    def _update_progress(self, input_file: InputFile, fraction: float) -> None:
        if self._cancellation.is_set():
            raise CancelledError
        self._progress.update_file(input_file, fraction)

    def _handle_result(self, input_file: InputFile, future: _TaskFuture) -> None:
        try:
            completed = future.result()
        except AudioError as error:
            self._record_failure(input_file, str(error))
        except StorageError as error:
            if str(error) in self._storage_errors:  # a single occurrence may be due to one huge recording
                raise
            self._storage_errors[str(error)] = input_file
        except RolecallError:
            raise
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            self._record_failure(input_file, f"{input_file.label}: internal error ({cause}); please report it")
        else:
            if completed:
                self._store_result(input_file, completed)
            else:
                self.summary.skipped_count += 1

    def _store_result(self, input_file: InputFile, completed: CompletedTask) -> None:
        """Update the library first, so that no recording is up to date without its lesson. That is idempotent."""
        try:
            self._job.store_lesson(input_file, completed.result)
        except RolecallError:
            self._write_outputs(
                input_file, replace(completed, settings_digest=completed.settings_digest + _INCOMPLETE_SUFFIX)
            )
            raise
        self._write_outputs(input_file, completed)

    def _write_outputs(self, input_file: InputFile, completed: CompletedTask) -> None:
        result = completed.result
        try:
            self._output.write_outputs(
                input_file, completed.digest, completed.settings_digest, result.outputs, result.metrics
            )
        except StorageError as error:
            if _affects_all_outputs(error):
                raise
            self._record_failure(input_file, str(error))
            return
        if self._reviser:
            self._reviser.add(input_file, completed)
        self.summary.transcribed_count += 1
        self.summary.missing_roles_count += result.lacks_roles
        self.summary.transcribed_seconds += result.duration
        for note in result.notes:
            logger.warning("%s: %s", input_file.label, note)

    def _record_failure(self, input_file: InputFile, message: str) -> None:
        self.summary.failed_labels.append(input_file.label)
        logger.error(message)


def split_into_rounds(input_files: Sequence[InputFile], max_size: int) -> Iterator[Sequence[InputFile]]:
    """Yield slices of sizes 1, 1, 2, 4, ... up to `max_size`, since a library gains most from its first recordings."""
    start = 0
    while start < len(input_files):
        size = min(max(start, 1), max_size)
        yield input_files[start : start + size]
        start += size


def _affects_all_outputs(error: StorageError) -> bool:
    """Whether the disk is full or read-only. Manifest errors have no errno, and are never specific to one recording."""
    return getattr(error.__cause__, "errno", errno.ENOSPC) in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
