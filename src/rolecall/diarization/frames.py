"""The frame grid of a channel. Frame `i` starts `i * FRAME` seconds into the recording, and is one encoder frame."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.audio import Recording
from rolecall.audio.levels import FRAME_RATE, POWER_FLOOR, Levels, dilate_mask, find_runs, spans_to_mask
from rolecall.audio.timeline import Interval, Timeline
from rolecall.utils.arrays import Bools, Floats, Ints

LEVEL_FRAMES = round(FRAME_SECONDS * FRAME_RATE)
_SPLICE_BONUS_DB = 30.0
"""A window boundary at an existing splice ranks as if the signal were this much quieter there."""


def to_mask(intervals: Iterable[Interval], frame_count: int) -> Bools:
    """Convert intervals in seconds to (frame_count,), true in the frames that they cover."""
    return spans_to_mask(
        ((round(start / FRAME_SECONDS), round(end / FRAME_SECONDS)) for start, end in intervals), frame_count
    )


def to_intervals(mask: Bools) -> list[Interval]:
    """Convert each run of true frames to an interval in seconds."""
    return [(round(start * FRAME_SECONDS, 3), round(end * FRAME_SECONDS, 3)) for start, end in find_runs(mask)]


def to_timeline(frames: Ints) -> Timeline:
    """Convert ascending frame indices to the timeline of their concatenation."""
    groups = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    return Timeline(
        tuple((round(int(run[0]) * FRAME_SECONDS, 3), round((int(run[-1]) + 1) * FRAME_SECONDS, 3)) for run in groups)
    )


def compute_frame_power(recording: Recording, channel: int) -> Floats:
    """Return (frames,): the mean power of each frame of `channel`, between 200 and 3,400 Hz."""
    power = recording.get_power(channel)
    padded = np.pad(power, (0, -len(power) % LEVEL_FRAMES), constant_values=POWER_FLOOR)
    frame_power: Floats = padded.reshape(-1, LEVEL_FRAMES).mean(axis=1)
    return frame_power


def measure_level_db(power: Floats) -> float:
    """Return the level of a typical syllable among frames with this `power`."""
    return 10 * math.log10(Levels(power, np.ones(len(power), np.bool_)).speech_power)


def find_candidate_frames(recording: Recording, channel: int, padding_frames: int) -> Ints:
    """Return the frames of `channel` that may contain speech, with `padding_frames` on each side."""
    speech = recording.get_speech_mask(channel)
    mask = np.logical_or.reduceat(speech, np.arange(0, len(speech), LEVEL_FRAMES))
    return np.flatnonzero(dilate_mask(mask, padding_frames, padding_frames))


def split_into_windows(frames: Ints, power: Floats, max_frames: int) -> list[Ints]:
    """Partition ascending `frames` into windows of at most `max_frames`, at long splices or else at power minima."""
    level_db = 10 * np.log10(power[frames] + POWER_FLOOR)
    level_db = np.convolve(np.pad(level_db, (2, 1), "edge"), np.full(4, 0.25), "valid") if len(frames) else level_db
    skipped = np.diff(frames, prepend=frames[:1]) - 1
    cost = level_db - _SPLICE_BONUS_DB * np.log1p(np.maximum(skipped, 0))
    boundaries = [0]
    while len(frames) - boundaries[-1] > max_frames:
        earliest = boundaries[-1] + max_frames // 2
        latest = min(boundaries[-1] + max_frames, len(frames) - max_frames // 3)
        boundaries.append(earliest + int(cost[earliest:latest].argmin()))
    return [frames[first:last] for first, last in itertools.pairwise([*boundaries, len(frames)]) if first < last]
