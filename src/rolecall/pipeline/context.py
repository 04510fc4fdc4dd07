"""The read-only inputs that all stages of one run share."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from threading import Event

from rolecall.asr import AsrModel
from rolecall.audio import Recording
from rolecall.audio.recording import RecordingOutline
from rolecall.pipeline.config import PipelineConfig
from rolecall.utils.spill import SpillFile


@dataclass(frozen=True, slots=True)
class RecordingContext:
    """The inputs of the stages that need no recogniser."""

    name: str
    recording: RecordingOutline
    config: PipelineConfig


@dataclass(frozen=True, slots=True)
class PipelineContext(RecordingContext):
    recording: Recording
    model: AsrModel
    spill: SpillFile
    """Holds the encoder outputs, which are readable only while it is open."""
    on_progress: Callable[[float], None] | None = None
    cancellation: Event | None = None
    progress_range: tuple[float, float] = (0.0, 1.0)

    def with_progress_range(self, start: float, end: float) -> PipelineContext:
        """Return a context for a stage that accounts for the fractions from `start` to `end` of the run."""
        return replace(self, progress_range=(start, end))

    def report_progress(self, fraction: float) -> None:
        """Report the completed `fraction` of the current stage. Raises CancelledError once `cancellation` is set."""
        if self.cancellation is not None and self.cancellation.is_set():
            raise CancelledError(f"the transcription of {self.name} was cancelled")
        if self.on_progress is not None:
            start, end = self.progress_range
            self.on_progress(start * (1 - fraction) + end * fraction)
