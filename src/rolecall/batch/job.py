"""The options of one batch, and the task that they give for each recording."""

import hashlib
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path

from rolecall.batch.inputs import InputFile, compute_digest
from rolecall.batch.manifest import REDACTED_PREFIX
from rolecall.batch.task import Task, TaskResult
from rolecall.errors import FormatError, StorageError, UsageError
from rolecall.formats import read_segments
from rolecall.library import Library
from rolecall.library.database import DATABASE_FILENAME
from rolecall.personalization.lessons import resolve_audio_path
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.options import FilePath, Options
from rolecall.pipeline.segments import load_given_segments, select_session
from rolecall.transcript import Segment

logger = logging.getLogger(__name__)

_PATH_OPTIONS = ("roles", "vocabulary", "voice_model", "redact_terms")
"""The options that may name a file or directory whose content affects the result."""
_ADDED_OPTIONS = (
    "min_speakers",
    "max_speakers",
    "diarizer",
    "keep_background",
    "redact_only",
    "redact_terms",
    "numbers",
    "style",
)
"""Options added since the first release. At its default, each is omitted from the digest, so older manifests match."""


@dataclass(frozen=True, slots=True)
class Job:
    options: Options
    formats: Sequence[str]
    model: Path | None = None
    """The directory of the ASR model, or None for the default model."""
    thread_count: int | None = None
    show_pauses: bool = False

    @property
    def library(self) -> Library | None:
        return Library(self.options.library) if self.options.library else None

    def store_lesson(self, input_file: InputFile, result: TaskResult) -> None:
        """Update the library. Only the driver process does, wherever the task ran."""
        if self.library and result.lesson:
            path = None if input_file.mtime_ns is None else resolve_audio_path(input_file.path)
            try:
                self.library.store(replace(result.lesson, path=path))
            except StorageError as error:
                directory = self.library.directory
                if all(os.access(entry, os.W_OK) for entry in (directory, *directory.glob(DATABASE_FILENAME))):
                    raise  # not a read-only library, which still serves every transcript
                logger.warning("%s: the voice library learned nothing: %s", input_file.label, error)

    def get_option_paths(self) -> dict[str, Path]:
        """Return the options that name a local path, as opposed to a built-in pack or a model on the hub."""
        values = {name: getattr(self.options, name) for name in _PATH_OPTIONS}
        return {
            name: Path(value)
            for name, value in values.items()
            if isinstance(value, str | os.PathLike)
            and (Path(value).is_file() or (name == "voice_model" and Path(value).is_dir()))
        }

    def list_dependencies(self) -> Iterator[FilePath]:
        """Yield the paths that the job reads besides the recordings."""
        yield from self.get_option_paths().values()
        if isinstance(self.options.segments, str | os.PathLike):
            yield self.options.segments


class TaskFactory:
    """Reads and validates a job's files once, so that an error that every recording would hit is raised early."""

    def __init__(self, job: Job, input_files: Sequence[InputFile]) -> None:
        self._job = job
        self._is_single_input = len(input_files) == 1
        PipelineConfig.load(replace(job.options, segments=None), "")
        if job.library:
            job.library.voices()
        self._sessions = None if job.options.segments is None else _load_sessions(job.options.segments, input_files)
        self._serialized_settings = _serialize_settings(job)

    def create_task(self, input_file: InputFile) -> tuple[Task, str]:
        """Return a recording's task, and a digest of every setting that its outputs depend on."""
        segments = None if self._sessions is None else self._select_segments(self._sessions, input_file.name)
        settings_digest = hashlib.sha256(repr((self._serialized_settings, segments)).encode()).hexdigest()
        file_time = None if input_file.mtime_ns is None else input_file.mtime_ns / 1e9
        task = Task(input_file.name, self._job.formats, segments, self._job.show_pauses, file_time)
        return task, REDACTED_PREFIX * self._job.options.redact + settings_digest

    def _select_segments(self, sessions: dict[str, list[Segment]], name: str) -> list[Segment]:
        label = str(self._job.options.segments)
        session = name
        if name not in sessions:
            first_segments = [segments[0] for segments in sessions.values()]
            session = select_session(first_segments, name, label, allow_other_name=self._is_single_input)[0].session
        try:
            return load_given_segments(sessions[session], name)
        except FormatError as error:
            raise FormatError(f"{label}: {str(error).partition(': ')[2]}") from None


def _load_sessions(source: FilePath | Sequence[Segment], input_files: Sequence[InputFile]) -> dict[str, list[Segment]]:
    for name, count in Counter(input_file.name for input_file in input_files).items():
        if count > 1:
            raise UsageError(f"`segments` cannot distinguish {count} recordings named {name}; run them separately")
    sessions = defaultdict(list)
    for segment in read_segments(Path(source)) if isinstance(source, str | os.PathLike) else source:
        sessions[segment.session].append(segment)
    if not sessions:
        raise FormatError(f"{source}: contains no segments; give an RTTM, STM or SegLST file, or omit `segments`")
    return dict(sessions)


def _serialize_settings(job: Job) -> str:
    """Manifests store a digest of this text, so any change to it makes existing outputs out of date."""
    defaults = Options()
    omitted = {"segments", *(name for name in _ADDED_OPTIONS if getattr(job.options, name) == getattr(defaults, name))}
    settings = {field.name: getattr(job.options, field.name) for field in fields(Options) if field.name not in omitted}
    settings |= {name: compute_signature(path) for name, path in job.get_option_paths().items()}
    settings |= {"show_pauses": True} if job.show_pauses else {}
    settings["library"] = job.library and job.library.directory.resolve()
    return repr((version("rolecall"), job.model and compute_signature(job.model), sorted(settings.items())))


def compute_signature(path: Path) -> str:
    """Hash a file's content, or the names, sizes and mtimes in a model directory, which is too large to read."""
    if path.is_file():
        with path.open("rb") as file:
            return compute_digest(file)
    statuses = [(file.name, file.stat()) for file in sorted(path.glob("[!.]*")) if file.is_file()]
    listing = [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]
    return hashlib.sha256(repr(listing).encode()).hexdigest()
