"""Detection of duplicate channels and crosstalk from power envelopes.

Unlike waveforms, envelopes are robust to codecs, reverberation and clock drift. Every test is invariant to gain.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rolecall.audio.levels import (
    POWER_FLOOR,
    Levels,
    compute_quantile,
    delay_frames,
    find_runs,
    smooth_frames,
    to_decibels,
)
from rolecall.utils.arrays import Bools, Floats, Ints

BLOCK_FRAMES = 100

_MAX_LAG_FRAMES = 60
_MIN_DUPLICATE_CORRELATION = 0.7
_OUTLIER_FRACTION = 0.02  # of the blocks, which may be knocks and clicks
_EXCLUSIVE_POWER_RATIO = 30.0  # over the power that the other channel predicts
_PATH_BLOCK_COUNT = 24
_MIN_PATH_CORRELATION = 0.35
_RESIDUAL_LAGS = range(-8, 30)  # frames by which a path's residual, such as reverberation, follows it
_MIN_PATH_FRACTION = 3e-4  # of the target's speech power; weaker crosstalk is ignored
_CORRELATION_FRAMES = 151
_MIN_SPAN_CORRELATION = 0.85


@dataclass(frozen=True, slots=True)
class CrosstalkPath:
    """Crosstalk from a source channel into a target channel."""

    lag: int
    """The delay of the target, in frames."""
    block_starts: Ints
    """The first frames of the blocks in which the source is most dominant."""

    def get_target_frames(self, frame_count: int) -> Ints:
        """Return the target's frames that contain the crosstalk of those blocks."""
        return (self.block_starts[:, None] + self.lag + np.arange(BLOCK_FRAMES)).ravel().clip(0, frame_count - 1)


CrosstalkPaths = dict[tuple[int, int], CrosstalkPath]
"""By (source, target) channel index."""


def find_exclusive_frames(reference: Levels, candidate: Levels, min_spread_db: float) -> Bools | None:
    """If `candidate` duplicates `reference`, return (frames,): where only `candidate` is loud. Otherwise None.

    Duplicates have correlated envelopes, and a level difference that varies under `min_spread_db` between talkers.
    """
    lag, correlation = _find_best_lag(*(np.sqrt(smooth_frames(level.power, 5)) for level in (reference, candidate)))
    if correlation < _MIN_DUPLICATE_CORRELATION:
        return None
    aligned = delay_frames(reference.power, lag)
    reference_blocks, candidate_blocks = _average_blocks(aligned), _average_blocks(candidate.power)
    is_loud = (reference_blocks > 0.02 * reference.speech_power) | (candidate_blocks > 0.02 * candidate.speech_power)
    differences_db = np.sort(to_decibels(candidate_blocks / reference_blocks)[is_loud])
    if len(differences_db) == 0 or _measure_spread(differences_db) >= min_spread_db:
        return None
    typical_ratio = 10 ** (compute_quantile(differences_db, 0.5) / 10)
    power = smooth_frames(candidate.power, 21)
    expected = _EXCLUSIVE_POWER_RATIO * typical_ratio * smooth_frames(aligned, 21) + 1e-3 * candidate.speech_power
    return power > expected


def find_crosstalk_paths(levels: dict[int, Levels]) -> CrosstalkPaths:
    pairs = itertools.permutations(levels, 2)
    return {pair: path for pair in pairs if (path := _find_path(levels[pair[0]], levels[pair[1]]))}


def find_residual_paths(paths: CrosstalkPaths, levels: dict[int, Levels]) -> CrosstalkPaths:
    """Return the `paths` that are still detectable in `levels`, in the same blocks and at a similar lag."""
    residual_paths = {}
    for (source, target), path in paths.items():
        residual = _estimate_path(path.block_starts // BLOCK_FRAMES, levels[source], levels[target])
        if residual and residual.lag - path.lag in _RESIDUAL_LAGS:
            residual_paths[source, target] = residual
    return residual_paths


def _find_path(source: Levels, target: Levels) -> CrosstalkPath | None:
    """Return a path if the target's envelope follows the source's where the source is most dominant."""
    source_blocks = _average_blocks(source.power)
    lags = -_MAX_LAG_FRAMES, 0, _MAX_LAG_FRAMES
    lagged: Floats = np.array([_average_blocks(delay_frames(target.power, lag)) for lag in lags])
    target_blocks = lagged.max(axis=0)
    differences_db = to_decibels(source_blocks / target_blocks)
    active_blocks = np.flatnonzero(source_blocks > 1e-3 * source.speech_power)
    remaining = active_blocks[np.argsort(differences_db[active_blocks])]
    min_power = _MIN_PATH_FRACTION * target.speech_power
    for _ in range(2):  # the first group may be a few knocks on the source's microphone
        if len(remaining) < 2:
            break
        remaining, group = np.split(remaining, [_find_otsu_split(differences_db[remaining])])
        blocks = group[-_PATH_BLOCK_COUNT:]
        is_audible = compute_quantile(target_blocks[blocks], 0.5) > min_power
        if is_audible and (path := _estimate_path(blocks, source, target)):
            return path
        if len(group) > max(3, _OUTLIER_FRACTION * len(remaining)):
            break
    return None


def _estimate_path(blocks: Ints, source: Levels, target: Levels) -> CrosstalkPath | None:
    frames = blocks[:, None] * BLOCK_FRAMES + np.arange(BLOCK_FRAMES)
    lags = np.arange(-_MAX_LAG_FRAMES, _MAX_LAG_FRAMES + 1)
    source_envelope = _standardize_envelope(source.power.take(frames, mode="clip"))
    target_envelopes = _standardize_envelope(target.power.take(frames + lags[:, None, None], mode="clip"))
    correlations = (source_envelope * target_envelopes).mean(axis=(1, 2))
    chance_level = min(1.2 / np.sqrt(len(blocks)), 0.9)
    if correlations.max() < max(_MIN_PATH_CORRELATION, chance_level):
        return None
    return CrosstalkPath(int(lags[correlations.argmax()]), blocks * BLOCK_FRAMES)


def find_correlated_spans(first: Levels, second: Levels) -> Iterator[tuple[slice, Ints]]:
    """Find where two channels carry the same signal, such as an announcement or a talker between two microphones.

    Yields a span of frames, padded at both ends, and the frames in it whose envelopes are correlated.
    """
    first_modulation, second_modulation = _compute_modulation(first.power), _compute_modulation(second.power)
    products = first_modulation**2, second_modulation**2, first_modulation * second_modulation
    first_power, second_power, cross = (smooth_frames(product, _CORRELATION_FRAMES) for product in products)
    scale = np.sqrt(first_power) * np.sqrt(second_power)
    is_correlated = first.active & second.active & (cross > _MIN_SPAN_CORRELATION * scale)
    for start, end in find_runs(is_correlated, BLOCK_FRAMES // 2):
        frames = start + np.flatnonzero(is_correlated[start:end])
        if len(frames) >= BLOCK_FRAMES:
            yield slice(max(start - BLOCK_FRAMES, 0), end + BLOCK_FRAMES), frames


def _compute_modulation(power: Floats) -> Floats:
    """Return the amplitude envelope, band-passed to the syllable rate."""
    amplitude = np.sqrt(smooth_frames(power, 3))
    return amplitude - smooth_frames(amplitude, 41)


def _find_best_lag(first: Floats, second: Floats) -> tuple[int, float]:
    """Return the delay of `second` after `first` in frames, and their correlation at that lag."""
    first, second = first - first.mean(), second - second.mean()
    products = np.correlate(np.pad(second, _MAX_LAG_FRAMES), first)
    scale = float(np.linalg.norm(first)) * float(np.linalg.norm(second))
    return int(products.argmax()) - _MAX_LAG_FRAMES, float(products.max()) / (scale + POWER_FLOOR)


def _average_blocks(power: Floats) -> Floats:
    return np.add.reduceat(power, np.arange(0, len(power), BLOCK_FRAMES), dtype=np.float64) / BLOCK_FRAMES


def _standardize_envelope(power: Floats) -> Floats:
    """Compress `power`, and scale it to mean 0 and variance 1 along the last axis."""
    envelope = np.sqrt(np.sqrt(power))
    envelope -= envelope.mean(axis=-1, keepdims=True)
    standardized: Floats = envelope / (envelope.std(axis=-1, keepdims=True) + POWER_FLOOR**0.5)
    return standardized


def _find_otsu_split(sorted_values: Floats) -> int:
    """Return the size of the lower class of the split with maximum between-class variance (Otsu's method)."""
    sizes = np.arange(1, len(sorted_values))
    sums = np.cumsum(sorted_values - sorted_values.mean())[:-1]
    return int(np.argmax(sums**2 / (sizes * sizes[::-1]))) + 1


def _measure_spread(sorted_values: Floats) -> float:
    """Return the distance between the medians of the two Otsu classes, ignoring outliers."""
    outlier_count = int(_OUTLIER_FRACTION * len(sorted_values) + 0.7)
    sorted_values = sorted_values[outlier_count : len(sorted_values) - outlier_count]
    if len(sorted_values) < 2:
        return 0.0
    lower, upper = np.split(sorted_values, [_find_otsu_split(sorted_values)])
    return compute_quantile(upper, 0.5) - compute_quantile(lower, 0.5)
