"""The transcription of one recording, which is the same locally and on a cluster worker."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import IO

from rolecall.batch.metrics import MetricsRow, build_metrics_rows
from rolecall.formats import EXTENSIONS, render_bytes
from rolecall.library import Lesson
from rolecall.pipeline.drafts import Draft
from rolecall.pipeline.transcriber import Transcriber, format_file_time
from rolecall.transcript import Segment, Transcript

OUTPUT_EXTENSIONS = EXTENSIONS | {"wav": ".wav"}
"""The transcript formats, and the audio with its masked intervals silenced."""
AUDIO_FORMATS = frozenset({"html", "wav"})
"""The outputs that contain the recording."""
ProgressCallback = Callable[[float], None]
"""Receives the completed fraction of one recording, in [0, 1]."""


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    formats: Sequence[str]
    segments: Sequence[Segment] | None = None
    show_pauses: bool = False
    file_time: float | None = None
    """The file's modification time in POSIX seconds, since a worker's copy has none."""


@dataclass(frozen=True, slots=True)
class TaskResult:
    outputs: dict[str, bytes]
    """The rendered transcript, by format."""
    duration: float
    """Of the audio, in seconds."""
    notes: tuple[str, ...]
    metrics: list[MetricsRow]
    lesson: Lesson | None = None
    draft: Draft | None = None

    @property
    def lacks_roles(self) -> bool:
        """Whether there are several speakers and none has a role."""
        return len(self.metrics) > 1 and not any(row["role"] for row in self.metrics)


@dataclass(frozen=True, slots=True)
class CompletedTask:
    task: Task
    digest: str
    """Of the recording's file."""
    settings_digest: str
    result: TaskResult


def run_task(
    transcriber: Transcriber, task: Task, audio: IO[bytes], on_progress: ProgressCallback | None = None
) -> TaskResult:
    """Transcribe the seekable file `audio` and render it. Reads the library, and writes nothing."""
    draft = transcriber.create_draft(audio, name=task.name, progress=on_progress, segments=task.segments)
    transcript, lesson = draft.transcript, draft.lesson
    if transcript.recorded_at is None and task.file_time is not None:
        transcript = replace(transcript, recorded_at=format_file_time(task.file_time))
    outputs, metrics = render_outputs(transcript, task, audio), build_metrics_rows(transcript)
    draft = replace(draft, transcript=transcript, lesson=None)
    return TaskResult(outputs, transcript.duration, transcript.notes, metrics, lesson, draft)


def render_outputs(transcript: Transcript, task: Task, audio: IO[bytes] | None) -> dict[str, bytes]:
    """Return the content of each of the task's formats. Only AUDIO_FORMATS need `audio`."""
    return {format: render_output(transcript, format, audio, task.show_pauses) for format in task.formats}


def render_output(transcript: Transcript, format: str, audio: IO[bytes] | None, show_pauses: bool) -> bytes:
    if format == "html":
        from rolecall.formats import html

        return html.render(transcript, audio).encode()
    if format == "wav" and audio is not None:
        from rolecall.formats.playback import write_wav

        write_wav(transcript, audio, output := io.BytesIO())
        return output.getvalue()
    return render_bytes(transcript, format, show_pauses=show_pauses)
