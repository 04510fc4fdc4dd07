"""Kaldi's log mel filterbank, the input of WeSpeaker models."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rolecall.audio.window import SAMPLE_RATE
from rolecall.utils.arrays import Floats

BAND_COUNT = 80
_HOP_SAMPLES = 160
_WINDOW_SAMPLES = 400
_FFT_SIZE = 512
_PREEMPHASIS = 0.97
_MIN_FREQUENCY_HZ = 20


def compute_log_filterbank(samples: Floats) -> Floats:
    """Return (frames, BAND_COUNT), every 10 ms and at least one frame. `samples` are scaled to the int16 range."""
    scaled = np.pad(samples * 32768, (0, max(_WINDOW_SAMPLES - len(samples), 0)))
    frames = sliding_window_view(scaled, _WINDOW_SAMPLES)[::_HOP_SAMPLES]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= _PREEMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
    spectrum = np.fft.rfft(frames * np.hamming(_WINDOW_SAMPLES).astype(np.float32), _FFT_SIZE)
    energies = (spectrum.real**2 + spectrum.imag**2) @ _build_mel_filters()
    log_energies: Floats = np.log(np.maximum(energies, np.finfo(np.float32).eps))
    return log_energies


@cache
def _build_mel_filters() -> Floats:
    mels = np.log1p(np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE) / 700)[:, None]
    edges, step = np.linspace(np.log1p(_MIN_FREQUENCY_HZ / 700), mels[-1, 0], BAND_COUNT + 2, retstep=True)
    triangles: Floats = np.maximum(1 - np.abs(mels - edges[1:-1]) / step, 0)
    return triangles.astype(np.float32)
