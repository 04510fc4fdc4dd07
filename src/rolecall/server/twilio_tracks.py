"""Placing the media frames of a call's tracks on one timeline."""

import numpy as np
from numpy.typing import NDArray

from rolecall.live.g711 import G711_SAMPLE_RATE

_MAX_JITTER_SAMPLES = G711_SAMPLE_RATE * 15 // 1000
"""A frame whose timestamp is at most this far past the end of its track follows it directly."""
_MAX_SKEW_SAMPLES = G711_SAMPLE_RATE * 3 // 10
"""A track that is further behind the other is taken to be silent."""
MAX_GAP_SECONDS = 60
"""A longer jump in the timestamps is shortened to this."""


class TrackAligner:
    """Fills gaps with silence. Audio that comes after its time has been released is delayed, and not dropped."""

    def __init__(self, track_count: int) -> None:
        self._pending = np.zeros((0, track_count), np.int16)
        self._released_count = self._origin = 0
        self._ends = [0] * track_count
        self._last_chunks = [-1] * track_count

    def add_frame(self, track: int, chunk: int, timestamp_ms: int, samples: NDArray[np.int16]) -> NDArray[np.int16]:
        """Return the (samples, tracks) that are now complete. `chunk` is the frame's sequence number."""
        start = timestamp_ms * G711_SAMPLE_RATE // 1000 - self._origin
        excess = max(start - max(self._ends) - MAX_GAP_SECONDS * G711_SAMPLE_RATE, 0)
        self._origin, start = self._origin + excess, start - excess
        is_repeated_or_reordered = chunk <= self._last_chunks[track] and start < self._ends[track]
        self._last_chunks[track] = chunk
        if is_repeated_or_reordered:
            samples, start = samples[max(self._released_count - start, 0) :], max(start, self._released_count)
        elif start <= self._ends[track] + _MAX_JITTER_SAMPLES:
            start = self._ends[track]
        first, last = start - self._released_count, start - self._released_count + len(samples)
        self._pending = np.pad(self._pending, ((0, max(last - len(self._pending), 0)), (0, 0)))
        self._pending[first:last, track] = samples
        self._ends = [max(end, start - _MAX_SKEW_SAMPLES) for end in self._ends]
        self._ends[track] = max(self._ends[track], start + len(samples))
        return self._release_until(min(self._ends))

    def flush(self) -> NDArray[np.int16]:
        return self._release_until(max(self._ends))

    def _release_until(self, end: int) -> NDArray[np.int16]:
        released, self._pending = np.split(self._pending, [end - self._released_count])
        self._released_count = end
        return released
