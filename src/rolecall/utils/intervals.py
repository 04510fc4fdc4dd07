"""Set operations on (start, end) intervals."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable


def merge_intervals(intervals: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the union of `intervals`, sorted. Intervals that only touch stay separate."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(intervals):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def subtract_intervals(
    intervals: Iterable[tuple[float, float]], removed: Iterable[tuple[float, float]]
) -> list[tuple[float, float]]:
    """Return the parts of `intervals` that lie in none of `removed`, sorted."""
    edges = [time for interval in merge_intervals(removed) for time in interval]
    parts = []
    for start, end in merge_intervals(intervals):
        first, last = bisect_right(edges, start), bisect_left(edges, end)
        times = [*[start] * (first % 2 == 0), *edges[first:last], *[end] * (last % 2 == 0)]
        parts += [(left, right) for left, right in zip(times[::2], times[1::2], strict=False) if left < right]
    return parts
