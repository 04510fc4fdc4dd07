"""Deciding when the processor has time for a partial. Finals always run."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_MIN_INTERVAL_SECONDS = 0.4
_IDLE_TIME_RATIO = 2.0
"""After a partial, a stream waits this multiple of its duration."""
_MAX_BACKLOG_SECONDS = 0.1


class DecodeCounter:
    """Counts the decodes that are running. Thread-safe."""

    def __init__(self, core_count: int) -> None:
        self._max_count = max(core_count - 1, 1)
        self._running_count = 0
        self._lock = threading.Lock()

    @contextmanager
    def count_decode(self, *, is_optional: bool = False) -> Iterator[bool]:
        """Yield whether to decode. An optional decode must leave a core free for another stream's final."""
        with self._lock:
            is_admitted = not is_optional or self._running_count < self._max_count
            self._running_count += is_admitted
        try:
            yield is_admitted
        finally:
            with self._lock:
                self._running_count -= is_admitted


PROCESS_DECODES = DecodeCounter(os.process_cpu_count() or 1)


class PartialScheduler:
    """One stream's view of the load. Its backlog is the audio that a real-time source would have queued."""

    def __init__(self, counter: DecodeCounter = PROCESS_DECODES, clock: Callable[[], float] = time.monotonic) -> None:
        self._counter, self._clock = counter, clock
        self._backlog_seconds = 0.0
        self._next_partial_time = -float("inf")

    def record_audio(self, seconds: float) -> None:
        self._backlog_seconds = max(self._backlog_seconds - seconds, 0.0)

    @contextmanager
    def run_final(self) -> Iterator[None]:
        start_time = self._clock()
        with self._counter.count_decode():
            yield
        self._backlog_seconds += self._clock() - start_time

    @contextmanager
    def try_partial(self, *, is_first: bool) -> Iterator[bool]:
        """Yield whether to decode a partial now. An utterance's first partial does not wait for the interval."""
        start_time = self._clock()
        if self._backlog_seconds > _MAX_BACKLOG_SECONDS or (start_time < self._next_partial_time and not is_first):
            yield False
            return
        with self._counter.count_decode(is_optional=True) as is_admitted:
            yield is_admitted
        if is_admitted:
            duration = self._clock() - start_time
            self._backlog_seconds += duration
            self._next_partial_time = self._clock() + max(_IDLE_TIME_RATIO * duration, _MIN_INTERVAL_SECONDS)
