"""Window boundaries. A span is a (start, end) pair of indices of 10 ms frames."""

import itertools

import numpy as np

from rolecall.audio.levels import Levels, find_runs, smooth_frames, to_decibels
from rolecall.utils.arrays import Bools, Floats

MAX_WINDOW_FRAMES = 3_000
_SILENCE_FRACTION = 0.01  # of the speech power
_MAX_PAUSE_FRAMES = 150  # a longer pause ends the window
_PADDING_FRAMES = 25  # before and after the speech


def find_speech_spans(speech: Bools, power: Floats) -> list[tuple[int, int]]:
    """Return disjoint spans that cover all `speech` frames and omit the long pauses."""
    spans = []
    for first, last in find_runs(speech, _MAX_PAUSE_FRAMES):
        for start, end in split_span(max(first - _PADDING_FRAMES, 0), min(last + _PADDING_FRAMES, len(speech)), power):
            speech_frames = start + np.flatnonzero(speech[start:end])
            spans.append(
                (
                    max(start, int(speech_frames[0]) - _PADDING_FRAMES),
                    min(end, int(speech_frames[-1]) + 1 + _PADDING_FRAMES),
                )
            )
    return spans


def extend_into_silence(start: int, end: int, levels: Levels) -> tuple[int, int]:
    """Pad a span with adjacent silent frames. Without padding, the recogniser inserts words at the edges."""
    min_power = _SILENCE_FRACTION * Levels(levels.power[start:end], levels.active[start:end]).speech_power

    def count_silent_frames(side: slice, step: int) -> int:
        is_audible = (levels.active[side] & (levels.power[side] > min_power))[::step]
        return int(np.append(is_audible, True).argmax())

    before, after = slice(max(start - _PADDING_FRAMES, 0), start), slice(end, end + _PADDING_FRAMES)
    return start - count_silent_frames(before, -1), end + count_silent_frames(after, 1)


def split_span(start: int, end: int, power: Floats) -> list[tuple[int, int]]:
    """Partition a span, at pauses, into spans of at most MAX_WINDOW_FRAMES."""
    boundaries = [start]
    while end - boundaries[-1] > MAX_WINDOW_FRAMES:
        earliest = boundaries[-1] + MAX_WINDOW_FRAMES // 3
        latest = min(boundaries[-1] + MAX_WINDOW_FRAMES, end - MAX_WINDOW_FRAMES // 6)
        boundaries.append(earliest + _find_pause(power[earliest:latest]))
    return list(itertools.pairwise([*boundaries, end]))


def _find_pause(power: Floats) -> int:
    """Return the frame of minimum short-term plus long-term level. The long term excludes stop closures."""
    level_db = to_decibels(np.maximum(power, power.max() * 1e-6))
    return int(np.argmin(smooth_frames(level_db, 51) + smooth_frames(level_db, 15)))
