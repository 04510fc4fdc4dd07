"""The mapping between recording time and a signal that is spliced from intervals of the recording."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolecall.utils.arrays import Floats, Ints

Interval = tuple[float, float]
"""Start and end, in seconds from the start of the recording."""
_ONSET_SECONDS = 0.12
"""The recogniser may start a word this long before its acoustic onset, and may end it well after the next splice."""


@dataclass(frozen=True)
class Timeline:
    """Sorted, disjoint source intervals, concatenated. An offset is seconds from the start of the concatenation."""

    intervals: tuple[Interval, ...]

    @property
    def start(self) -> float:
        return self.intervals[0][0]

    @property
    def end(self) -> float:
        return self.intervals[-1][1]

    @property
    def duration(self) -> float:
        """The summed length of the intervals, in seconds."""
        return float(self._boundaries[-1])

    def to_times(self, offsets: Floats) -> Floats:
        """Map offsets to recording times. An offset at a splice maps to the start of the later interval."""
        return self._to_times_within(offsets, self._find_intervals(offsets))

    def to_spans(self, start_offsets: Floats, end_offsets: Floats) -> tuple[Floats, Floats]:
        """Map spans, such as words, to recording times. Each is clipped to the interval where it begins."""
        indices = self._find_intervals(np.minimum(start_offsets + _ONSET_SECONDS, (start_offsets + end_offsets) / 2))
        return self._to_times_within(start_offsets, indices), self._to_times_within(end_offsets, indices)

    def to_offsets(self, times: Floats) -> Floats:
        """Map recording times to offsets. A time between two intervals maps to their splice."""
        offsets: Floats = np.interp(times, self._bounds.ravel(), self._boundaries.repeat(2)[1:-1])
        return offsets

    @cached_property
    def _bounds(self) -> Floats:
        return np.array(self.intervals, np.float64)

    @cached_property
    def _boundaries(self) -> Floats:
        """(intervals + 1,): the offset at which each interval starts, and then the duration."""
        return np.append(0.0, np.cumsum(np.diff(self._bounds)))

    def _find_intervals(self, offsets: Floats) -> Ints:
        return np.searchsorted(self._boundaries[1:-1], offsets, side="right")

    def _to_times_within(self, offsets: Floats, indices: Ints) -> Floats:
        starts, ends = self._bounds[indices].T
        times: Floats = np.clip(starts + offsets - self._boundaries[indices], starts, ends)
        return times
