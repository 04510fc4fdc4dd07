"""The overall progress of a batch."""

import threading
from collections.abc import Callable, Sequence

from rolecall.batch.inputs import InputFile

BatchProgressCallback = Callable[[str, float], None]
"""Receives a description and the completed fraction of the batch, in [0, 1]. May be called from any thread."""


class ProgressTracker:
    """Weights each recording by its file size, which is known without decoding it. Thread-safe."""

    def __init__(self, input_files: Sequence[InputFile], on_progress: BatchProgressCallback | None) -> None:
        self._input_files = input_files
        self._on_progress = on_progress
        self._total_bytes = sum(max(input_file.size, 1) for input_file in input_files)
        self._completed_bytes = 0.0
        self._finished_count = 0
        self._fractions: dict[InputFile, float] = {}
        self._lock = threading.RLock()

    def update_file(self, input_file: InputFile, fraction: float) -> None:
        with self._lock:
            previous = self._fractions.get(input_file, 0.0)
            current = self._fractions[input_file] = min(max(fraction, previous), 1.0)
            self._completed_bytes += (current - previous) * max(input_file.size, 1)
            file_count = len(self._input_files)
            description = input_file.name if file_count == 1 else f"{self._finished_count} of {file_count}"
            if self._on_progress:
                self._on_progress(description, min(self._completed_bytes / self._total_bytes, 1.0))

    def finish_file(self, input_file: InputFile) -> None:
        with self._lock:
            self._finished_count += 1
            self.update_file(input_file, 1.0)
            del self._fractions[input_file]
