"""Augmenting log-mel features (time, MEL_COUNT): speed, vocal tract length perturbation (VTLP) and masking."""

import math
from typing import NamedTuple

import numpy as np

from rolecall.asr.dimensions import MAX_FRAMES
from rolecall.asr.parakeet.features import MEL_COUNT
from rolecall.utils.arrays import Floats

SUBSAMPLING_FACTOR = 8
"""Feature rows per encoder frame."""
_MAX_LOG_SPEED, _MAX_LOG_VTLP = 0.1, 0.07
_MASK_COUNT, _MAX_MASK_BANDS = 3, 25
_BAND_AT_1_KHZ = 15 / (15 + 27 * np.log(8) / np.log(6.4)) * (MEL_COUNT + 1)
"""Counting from 1. The mel scale is linear below it, and logarithmic from there to 8 kHz."""


class Augmentation(NamedTuple):
    speed_factor: float = 1.0
    """Above 1 is faster."""
    vtlp_factor: float = 1.0
    """Above 1 lowers every frequency, which makes a child sound more like an adult."""

    def apply(self, features: Floats) -> Floats:
        bands = np.arange(1, MEL_COUNT + 1)
        kilohertz = np.where(
            bands < _BAND_AT_1_KHZ,
            bands / _BAND_AT_1_KHZ,
            8 ** ((bands - _BAND_AT_1_KHZ) / (MEL_COUNT + 1 - _BAND_AT_1_KHZ)),
        )
        source_rows = np.arange(int(len(features) / self.speed_factor)) * self.speed_factor
        source_bands = np.interp(kilohertz * self.vtlp_factor, kilohertz, bands - 1)
        resampled = _interpolate_rows(features.astype(np.float32), source_rows)
        return np.ascontiguousarray(_interpolate_rows(resampled.T, source_bands).T)


def compute_min_speed_factor(features: Floats) -> float:
    """Return the lowest speed at which `features` still fit one encoder window."""
    return len(features) / (SUBSAMPLING_FACTOR * (MAX_FRAMES - 1))


def sample_speed_factor(features: Floats, rng: np.random.Generator) -> float:
    return max(math.exp(rng.uniform(-_MAX_LOG_SPEED, _MAX_LOG_SPEED)), compute_min_speed_factor(features))


def augment_features(features: Floats, speed_factor: float, rng: np.random.Generator) -> Floats:
    """Return a copy at `speed_factor`, with random VTLP and frequency masks (SpecAugment, Park et al. 2019)."""
    augmented = Augmentation(speed_factor, math.exp(rng.uniform(-_MAX_LOG_VTLP, _MAX_LOG_VTLP))).apply(features)
    for width in rng.integers(0, _MAX_MASK_BANDS, _MASK_COUNT, endpoint=True):
        first_band = rng.integers(MEL_COUNT - width)
        augmented[:, first_band : first_band + width] = 0
    return augmented


def _interpolate_rows(rows: Floats, positions: Floats) -> Floats:
    """Linear interpolation."""
    lower = np.minimum(positions.astype(int), len(rows) - 2)
    fraction = np.minimum(positions - lower, 1).astype(np.float32)[:, None]
    interpolated: Floats = rows[lower] * (1 - fraction) + rows[lower + 1] * fraction
    return interpolated
