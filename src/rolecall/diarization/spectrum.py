"""Spectral shape and pitch, which the recogniser's per-window normalisation discards."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.audio.window import SAMPLE_RATE
from rolecall.utils.arrays import Floats, Ints

STEPS_PER_FRAME = 4
_HOP_SAMPLES = round(FRAME_SECONDS * SAMPLE_RATE) // STEPS_PER_FRAME
_WINDOW_SAMPLES = 640
BAND_COUNT = 80
_MIN_PITCH_HZ, _MAX_PITCH_HZ = 62, 500
_PITCH_CLASSES = 14
_PITCH_BINS = 81  # harmonics up to 2 kHz
_POWER_FLOOR = 1e-6  # 60 dB under the window's mean power
FEATURE_COUNT = BAND_COUNT + _PITCH_CLASSES + 2


def compute_spectral_features(samples: Floats, frame_count: int) -> Floats:
    """Return (frame_count, STEPS_PER_FRAME, FEATURE_COUNT): centred band levels, pitch histogram, voicing, loudness."""
    padded = np.zeros(frame_count * STEPS_PER_FRAME * _HOP_SAMPLES + _WINDOW_SAMPLES, np.float32)
    offset = (
        _WINDOW_SAMPLES // 2 + _HOP_SAMPLES * (STEPS_PER_FRAME - 1) // 2
    )  # an encoder frame is centred on its first sample
    padded[offset : offset + len(samples)] = samples[: len(padded) - offset]
    steps = sliding_window_view(padded, _WINDOW_SAMPLES)[::_HOP_SAMPLES][: frame_count * STEPS_PER_FRAME]
    spectrum = np.fft.rfft(steps * np.hanning(_WINDOW_SAMPLES).astype(np.float32))
    power = spectrum.real**2 + spectrum.imag**2
    power /= power.mean() + 1e-20
    bands = np.log(np.add.reduceat(power, _build_band_starts(), axis=1) + _POWER_FLOOR)
    level = bands.mean(axis=1, keepdims=True)
    loudness = np.log(power.mean(axis=1, keepdims=True) + _POWER_FLOOR)
    features = np.hstack([bands - level, _compute_pitch_features(power), loudness])
    return features.reshape(frame_count, STEPS_PER_FRAME, FEATURE_COUNT)


def _compute_pitch_features(power: Floats) -> Floats:
    """Return (steps, classes + 1): voicing interpolated between the two nearest pitch classes, then voicing."""
    magnitude = power[:, :_PITCH_BINS] ** 0.3
    periodicity = magnitude @ _build_harmonic_combs() / (magnitude.sum(axis=1, keepdims=True) + 1e-9)
    voicing = periodicity.max(axis=1, keepdims=True)
    position = periodicity.argmax(axis=1, keepdims=True) * ((_PITCH_CLASSES - 1) / (periodicity.shape[1] - 1))
    weights = np.maximum(1 - np.abs(position - np.arange(_PITCH_CLASSES)), 0)
    return np.hstack([voicing * weights, voicing], dtype=np.float32)


@cache
def _build_harmonic_combs() -> Floats:
    """Return (bins, pitches): positive on each pitch's harmonics and negative between, decaying with frequency."""
    frequencies = np.fft.rfftfreq(_WINDOW_SAMPLES, 1 / SAMPLE_RATE)[:_PITCH_BINS, None]
    harmonic = frequencies / np.geomspace(_MIN_PITCH_HZ, _MAX_PITCH_HZ, 128)
    combs: Floats = np.cos(2 * np.pi * harmonic) * (harmonic > 0.25) / np.maximum(harmonic, 1) ** 0.3
    return combs.astype(np.float32)


@cache
def _build_band_starts() -> Ints:
    """Return each band's first FFT bin. Low bands are single bins, which resolves harmonics."""
    position = np.linspace(0, 1, BAND_COUNT, endpoint=False)
    starts: Ints = (1 + np.arange(BAND_COUNT) + (_WINDOW_SAMPLES // 2 - BAND_COUNT) * position**3.5).astype(np.intp)
    return starts
