"""Spectral subtraction of the crosstalk that no time-invariant filter cancels.

Long reverberation, a codec or clock drift changes the waveform of crosstalk, but hardly its magnitude spectrum.
"""

import itertools
from contextlib import ExitStack

import numpy as np

from rolecall.audio.crosstalk import BLOCK_FRAMES, CrosstalkPath, CrosstalkPaths
from rolecall.audio.levels import HOP, POWER_FLOOR
from rolecall.audio.signals import Signal, SpilledSignal
from rolecall.audio.unmixing import Spectra
from rolecall.utils.arrays import Floats

_FFT_SIZE = 4 * HOP
_STEP_SAMPLES = _FFT_SIZE // 2
_TAPER = np.sin(np.pi * (np.arange(_FFT_SIZE) + 0.5) / _FFT_SIZE).astype(np.float32)  # its square overlap-adds to 1
_CHUNK_STEPS = 500
_DECAY_STEPS, _DECAY_PER_STEP = 12, 0.55  # of reverberation power
_OVERSUBTRACTION = 4.0
_MIN_GAIN = 0.03


def suppress_crosstalk(signals: dict[int, Signal], paths: CrosstalkPaths, exit_stack: ExitStack) -> dict[int, Signal]:
    """Return the target of each of `paths`, attenuated in the bins whose power its sources explain."""
    outputs: dict[int, Signal] = {}
    for index in {target for _, target in paths}:
        sources = [(signals[source], path) for (source, target), path in paths.items() if target == index]
        outputs[index] = _suppress_channel(signals[index], sources, SpilledSignal(exit_stack))
    return outputs


def _suppress_channel(
    target: Signal, sources: list[tuple[Signal, CrosstalkPath]], output: SpilledSignal
) -> SpilledSignal:
    couplings = [_estimate_coupling(source, target, path) for source, path in sources]
    for start in range(0, target.length, _CHUNK_STEPS * _STEP_SAMPLES):
        spectra = _compute_stft(target, start - _STEP_SAMPLES, _CHUNK_STEPS + 1)
        crosstalk = sum(
            coupling * _compute_decaying_power(source, start - _STEP_SAMPLES - path.lag * HOP, _CHUNK_STEPS + 1)
            for (source, path), coupling in zip(sources, couplings, strict=True)
        )
        gains = np.maximum(1 - _OVERSUBTRACTION * crosstalk / _compute_power(spectra), _MIN_GAIN)
        frames = np.fft.irfft(spectra * gains) * _TAPER
        output.append((frames[:-1, _STEP_SAMPLES:] + frames[1:, :_STEP_SAMPLES]).ravel())
    return output


def _estimate_coupling(source: Signal, target: Signal, path: CrosstalkPath) -> Floats:
    """Return (bins,): the typical ratio of target to source power, in the steps where the source is strongest."""
    step_count = BLOCK_FRAMES * HOP // _STEP_SAMPLES
    starts = (path.block_starts * HOP).tolist()
    source_power = np.concatenate([_compute_decaying_power(source, start, step_count) for start in starts])
    target_power = np.concatenate(
        [_compute_power(_compute_stft(target, start + path.lag * HOP, step_count)) for start in starts]
    )
    strongest = np.argsort(source_power, axis=0)[-len(source_power) // 3 :]
    ratios = np.sort(np.take_along_axis(target_power / source_power, strongest, axis=0), axis=0)
    coupling: Floats = ratios[int(0.7 * len(ratios))]
    return coupling


def _compute_stft(signal: Signal, start: int, step_count: int) -> Spectra:
    """Return (step_count, bins), from sample `start`."""
    samples = signal.read(start, start + (step_count + 1) * _STEP_SAMPLES)
    frames = np.lib.stride_tricks.sliding_window_view(samples, _FFT_SIZE)[::_STEP_SAMPLES]
    return np.fft.rfft(frames * _TAPER).astype(np.complex64, copy=False)


def _compute_power(spectra: Spectra) -> Floats:
    power = np.pad(np.abs(spectra) ** 2, ((0, 0), (1, 1)), "edge")
    smoothed: Floats = power[:, :-2] + power[:, 1:-1] + power[:, 2:] + POWER_FLOOR
    return smoothed


def _compute_decaying_power(signal: Signal, start: int, step_count: int) -> Floats:
    power = _compute_power(_compute_stft(signal, start - _DECAY_STEPS * _STEP_SAMPLES, step_count + _DECAY_STEPS))
    for previous, current in itertools.pairwise(power):
        np.maximum(current, _DECAY_PER_STEP * previous, out=current)
    return power[_DECAY_STEPS:]
