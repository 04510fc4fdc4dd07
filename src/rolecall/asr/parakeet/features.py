"""The log-mel features that Parakeet was trained on."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rolecall.audio.timeline import Timeline
from rolecall.audio.window import SAMPLE_RATE
from rolecall.utils.arrays import Floats

MEL_COUNT = 128
HOP_SAMPLES = 160
_FFT_SIZE = 512
_WINDOW_SAMPLES = 400
_PREEMPHASIS = 0.97
_POWER_FLOOR = 2.0**-24


class Spectrogram(NamedTuple):
    """A window given as `compute_log_mel` features instead of samples."""

    features: Floats
    channel: int = 0

    @property
    def timeline(self) -> Timeline:
        return Timeline(((0.0, len(self.features) * HOP_SAMPLES / SAMPLE_RATE),))


def compute_log_mel(samples: Floats) -> Floats:
    """Map 16 kHz `samples` to (len(samples) // HOP_SAMPLES, MEL_COUNT), each band standardized over the window."""
    emphasised = np.append(samples[:1], samples[1:] - _PREEMPHASIS * samples[:-1]).astype(np.float32)
    padded = np.pad(emphasised, _WINDOW_SAMPLES // 2)
    frames = sliding_window_view(padded, _WINDOW_SAMPLES)[::HOP_SAMPLES][: len(samples) // HOP_SAMPLES]
    spectrum = np.fft.rfft(frames * np.hanning(_WINDOW_SAMPLES).astype(np.float32), _FFT_SIZE)
    bins, weights, starts = _build_mel_filters()
    power = spectrum.real**2 + spectrum.imag**2
    mel = np.log(np.add.reduceat(power[:, bins] * weights, starts, axis=1) + _POWER_FLOOR)
    mel -= mel.mean(axis=0, dtype=np.float64)
    features: Floats = mel / (mel.std(axis=0, ddof=1) + 1e-5)
    return features


@cache
def _build_mel_filters() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Slaney's triangular filters, sparse: the FFT bin and weight of each entry, and each filter's first entry.

    A dense product would wake the BLAS threads, which then compete with the encoder's.
    """
    step = np.log(6.4) / 27  # the scale is linear up to 1 kHz, which is 15 mels, and logarithmic above
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, MEL_COUNT + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    filters = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)) * 2 / (high - low)
    bands, bins = np.nonzero(filters > 0)
    return bins, filters[bands, bins].astype(np.float32), np.searchsorted(bands, np.arange(MEL_COUNT))
