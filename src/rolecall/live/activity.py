"""Causal voice activity detection and crosstalk detection, one block at a time."""

from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rolecall.audio.levels import HOP, POWER_FLOOR
from rolecall.audio.vad import apply_high_pass, load_vad_model
from rolecall.live.ingest import BLOCK_FRAMES
from rolecall.utils.arrays import Bools, Floats

_STEP_SAMPLES, _CONTEXT_SAMPLES = 512, 64
_HISTORY_SAMPLES = 127  # the model's context, and the high-pass filter's
_PEAK_AMPLITUDE, _MIN_PEAK, _PEAK_BLOCKS = 0.5, 1e-4, 12
_TELEPHONE_BINS = slice(2, 35)  # of 100 Hz each
_TAPER = (np.hanning(HOP) / HOP).astype(np.float32)

_ENVELOPE_HOPS, _MAX_LAG_HOPS = 96, 40
_MIN_CROSSTALK_CORRELATION = 0.85
_DOMINANCE_RATIO = 4.0  # a signal on both channels stays on the first, unless the second has this multiple of its power


def measure_power(block: Floats) -> Floats:
    """Map (channels, BLOCK_SAMPLES) to (channels, hops): the telephone-band power of every 10 ms."""
    spectrum = np.fft.rfft(block.reshape(len(block), -1, HOP) * _TAPER)[..., _TELEPHONE_BINS]
    power: Floats = np.square(np.abs(spectrum), dtype=np.float64).sum(axis=-1) + POWER_FLOOR
    return power


class VoiceDetector:
    """The Silero model on one channel, with automatic gain so that the result does not depend on the level."""

    def __init__(self) -> None:
        self._session = load_vad_model()
        self._history = np.zeros(_HISTORY_SAMPLES, np.float32)
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._peaks: deque[float] = deque(maxlen=_PEAK_BLOCKS)

    def compute_probabilities(self, samples: Floats) -> Floats:
        """Map the next BLOCK_SAMPLES `samples` to (BLOCK_FRAMES,): the probability of speech."""
        filtered = apply_high_pass(np.concatenate([self._history, samples]))
        self._history = samples[-_HISTORY_SAMPLES:]
        self._peaks.append(float(np.abs(filtered).max()))
        if not max(self._peaks):  # digital silence
            return np.zeros(BLOCK_FRAMES)
        steps = sliding_window_view(filtered, _CONTEXT_SAMPLES + _STEP_SAMPLES)[::_STEP_SAMPLES]
        inputs = {"input": steps * (_PEAK_AMPLITUDE / max(*self._peaks, _MIN_PEAK)), "h": self._hidden, "c": self._cell}
        probabilities, self._hidden, self._cell = self._session.run(None, inputs)
        by_frame: Floats = probabilities.repeat(BLOCK_FRAMES).reshape(BLOCK_FRAMES, -1).max(axis=1)
        return by_frame


class CrosstalkDetector:
    """Finds a channel whose envelope copies the other's: an echo, microphone bleed, or mono stored as stereo."""

    def __init__(self) -> None:
        self._amplitudes = np.zeros((2, _ENVELOPE_HOPS + _MAX_LAG_HOPS))

    def detect_crosstalk(self, power: Floats) -> Bools:
        """Map the next block's (2, hops) `power` to (2,): whether each channel carries only the other's signal."""
        self._amplitudes = np.concatenate([self._amplitudes[:, power.shape[1] :], np.sqrt(power)], axis=1)
        first_power, second_power = np.square(self._amplitudes[:, -_ENVELOPE_HOPS:]).sum(axis=1)
        target = 0 if second_power > _DOMINANCE_RATIO * first_power else 1
        envelopes = np.vstack(
            [
                self._amplitudes[target, -_ENVELOPE_HOPS:],
                sliding_window_view(self._amplitudes[1 - target], _ENVELOPE_HOPS),
            ]
        )
        envelopes -= envelopes.mean(axis=1, keepdims=True)
        envelopes /= np.linalg.norm(envelopes, axis=1, keepdims=True) + POWER_FLOOR
        correlation = (envelopes[1:] * envelopes[0]).sum(axis=1).max()
        is_crosstalk: Bools = (np.arange(2) == target) & (correlation >= _MIN_CROSSTALK_CORRELATION)
        return is_crosstalk
