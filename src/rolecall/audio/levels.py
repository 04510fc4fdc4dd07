"""Power in 10 ms frames, and operations on per-frame arrays."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rolecall.audio.signals import Signal
from rolecall.audio.window import SAMPLE_RATE
from rolecall.utils.arrays import Bools, Floats

FRAME_RATE = 100
HOP = SAMPLE_RATE // FRAME_RATE
POWER_FLOOR = 1e-20
"""The power assigned to digital silence, so that its logarithm is finite."""

_BAND_EDGES = np.array([2, 6, 11, 19, 35])  # in bins of 100 Hz: the telephone band
_CHUNK_FRAMES = 2_000
_BATCH_FRAMES = 20  # a larger matrix product would start BLAS threads, which compete with the encoder's
_FLOOR_STEP_FRAMES, _FLOOR_RADIUS_STEPS = 50, 3
_MIN_ACTIVE_SNR = 3.3  # a band's power over its noise floor, which stationary noise rarely reaches


@dataclass(frozen=True)
class Levels:
    power: Floats
    """(frames,), between 200 and 3,400 Hz."""
    active: Bools
    """(frames,): whether any band exceeds its local noise floor. Stationary noise does not."""

    @functools.cached_property
    def speech_power(self) -> float:
        """The power of a typical syllable: the amplitude-weighted median, which is insensitive to faint frames."""
        sorted_power = np.sort(np.append(self.power[self.active], POWER_FLOOR))
        weights = np.cumsum(np.sqrt(sorted_power))
        return float(sorted_power[np.searchsorted(weights, weights[-1] / 2)])

    def mute_frames(self, muted: Bools) -> Levels:
        """Return a copy in which the `muted` frames are inactive and at the noise level."""
        return Levels(np.where(muted, compute_quantile(self.power, 0.1), self.power), self.active & ~muted)


def measure_levels(signal: Signal, frame_count: int) -> Levels:
    """Measure the first `frame_count` frames of `signal`."""
    bins = np.arange(_BAND_EDGES[0], _BAND_EDGES[-1])
    taper = np.hanning(HOP + 1)[:-1, None] / HOP
    basis = (taper * np.exp(2j * np.pi * np.outer(np.arange(HOP), bins) / HOP)).astype(np.complex64).view(np.float32)
    pooling = np.eye(len(_BAND_EDGES) - 1, dtype=np.float32)[np.digitize(bins.repeat(2), _BAND_EDGES) - 1]
    bands = np.empty((pooling.shape[1], frame_count), np.float32)
    for start in range(0, frame_count, _CHUNK_FRAMES):
        end = min(start + _CHUNK_FRAMES, frame_count)
        batch_count = -(-(end - start) // _BATCH_FRAMES)
        samples = signal.read(start * HOP, (start + batch_count * _BATCH_FRAMES) * HOP).reshape(
            batch_count, _BATCH_FRAMES, HOP
        )
        powers = np.square(samples @ basis) @ pooling
        bands[:, start:end] = powers.reshape(-1, len(bands))[: end - start].T + POWER_FLOOR
    active = np.zeros(frame_count, bool)
    for band in bands:
        active |= smooth_frames(band, 9) > _MIN_ACTIVE_SNR * _estimate_noise_floor(smooth_frames(band, 15))
    return Levels(bands.sum(axis=0), active)


def _estimate_noise_floor(power: Floats) -> Floats:
    """Return the minimum power within about 1.5 s of each frame."""
    minima = np.minimum.reduceat(power, np.arange(0, len(power), _FLOOR_STEP_FRAMES))
    neighborhoods = np.lib.stride_tricks.sliding_window_view(
        np.pad(minima, _FLOOR_RADIUS_STEPS, "edge"), 2 * _FLOOR_RADIUS_STEPS + 1
    )
    floor: Floats = neighborhoods.min(axis=1).repeat(_FLOOR_STEP_FRAMES)
    return floor[: len(power)]


def smooth_frames(values: Floats, width: int) -> Floats:
    """Return the mean over an odd `width` of frames, centred on each."""
    return np.convolve(np.pad(values, width // 2, "reflect"), np.full(width, 1 / width, values.dtype), "valid")


def to_decibels(power: Floats) -> Floats:
    return 10 * np.log10(power)


def find_runs(mask: Bools, max_gap: int = 0) -> list[tuple[int, int]]:
    """Return the (start, end) of each run of true frames, merging runs at most `max_gap` frames apart."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    bridged = np.flatnonzero(starts[1:] - ends[:-1] <= max_gap)
    return list(zip(np.delete(starts, bridged + 1).tolist(), np.delete(ends, bridged).tolist(), strict=True))


def spans_to_mask(spans: Iterable[tuple[int, int]], frame_count: int) -> Bools:
    mask = np.zeros(frame_count, bool)
    for start, end in spans:
        mask[max(start, 0) : end] = True
    return mask


def dilate_mask(mask: Bools, before: int, after: int) -> Bools:
    """Extend each run of true frames by `before` and `after` frames."""
    return spans_to_mask(((start - before, end + after) for start, end in find_runs(mask)), len(mask))


def delay_frames(values: Floats, lag: int) -> Floats:
    """Delay `values` by `lag` frames, which may be negative, repeating the edge value."""
    padded = np.pad(values, abs(lag), "edge")
    return padded[abs(lag) - lag :][: len(values)]


def compute_quantile(values: Floats, fraction: float) -> float:
    """Like `np.quantile` without interpolation. It avoids the 15 ms import of `numpy.ma`."""
    rank = int(fraction * len(values))
    return float(np.partition(values, rank)[rank])
