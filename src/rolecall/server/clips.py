"""Random access to the audio of the recording that is being edited."""

import threading
from contextlib import ExitStack
from pathlib import Path

import av
import numpy as np

from rolecall.audio import SAMPLE_RATE
from rolecall.audio.decode import DecodedAudio, decode_audio
from rolecall.errors import UsageError
from rolecall.utils.arrays import Floats

PEAKS_PER_SECOND = 50
_IDLE_TIMEOUT_SECONDS = 120.0


class ClipReader:
    """Keeps the last recording decoded until it is idle, since seeking is inexact in many formats. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._exit_stack = ExitStack()
        self._decoded: dict[Path, DecodedAudio] = {}
        self._timer: threading.Timer | None = None

    def read_samples(self, path: Path, channel: int, start: float, end: float) -> Floats:
        """Return seconds `start` to `end` of one channel at SAMPLE_RATE, zero-padded outside the recording."""
        with self._lock:
            if path not in self._decoded:
                self.close()
                self._decoded[path] = decode_audio(path, None, self._exit_stack)
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, self.close)
            self._timer.daemon = True
            self._timer.start()
            signals = self._decoded[path].signals
            if channel >= len(signals):
                raise UsageError(f"`channel` ({channel}) must be less than the channel count ({len(signals)})")
            return signals[channel].read(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))

    def close(self) -> None:
        """Delete the decoded audio."""
        with self._lock:
            self._decoded.clear()
            self._exit_stack.close()


def compute_peaks(playback_path: Path, start: float, end: float) -> Floats:
    """Return the peak amplitude of the mono playback audio from `start` to `end` seconds, PEAKS_PER_SECOND a second."""
    peaks = np.zeros(round((end - start) * PEAKS_PER_SECOND), np.float32)
    with av.open(playback_path) as container:
        container.seek(round(start * av.time_base))
        for frame in container.decode(audio=0):
            offset = (frame.time or 0) - start
            if offset >= end - start:
                break
            bins = np.floor((offset + np.arange(frame.samples) / frame.sample_rate) * PEAKS_PER_SECOND).astype(np.int64)
            is_inside = (bins >= 0) & (bins < len(peaks))
            np.maximum.at(peaks, bins[is_inside], np.abs(frame.to_ndarray()[0, is_inside]))
    return peaks
