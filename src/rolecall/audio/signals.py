"""Random access to one channel's samples."""

from contextlib import ExitStack
from typing import Protocol

import numpy as np

from rolecall.utils.arrays import Floats
from rolecall.utils.spill import SpillFile


class Signal(Protocol):
    """One channel of `length` float32 samples at SAMPLE_RATE."""

    @property
    def length(self) -> int: ...

    def read(self, start: int, end: int) -> Floats:
        """Return the samples with indices in [start, end), zero-padded outside the signal."""


class SpilledSignal:
    """A signal in a spill file of its own, which is open until `exit_stack` closes."""

    def __init__(self, exit_stack: ExitStack) -> None:
        self._spill = exit_stack.enter_context(SpillFile())
        self.length = 0

    def append(self, samples: Floats) -> None:
        self._spill.put(np.asarray(samples, np.float32))
        self.length += len(samples)

    def read(self, start: int, end: int) -> Floats:
        samples = np.zeros(end - start, np.float32)
        first, last = max(start, 0), min(end, self.length)
        if first < last:
            self._spill.read_into(samples[first - start : last - start], first * samples.itemsize)
        return samples
