"""Linear cancellation of crosstalk, which also works during double talk.

At each frequency the channels are y = H s: s is each channel's near-end talker, H has a unit diagonal, and
H[target, source] is the response of a crosstalk path. Filtering with the inverse of H gives s.
"""

from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from rolecall.audio.crosstalk import BLOCK_FRAMES, CrosstalkPath, CrosstalkPaths
from rolecall.audio.levels import HOP
from rolecall.audio.signals import Signal, SpilledSignal
from rolecall.utils.arrays import Floats, Ints

Spectra = NDArray[np.complex64]

_PATH_TAPS = 4096
_IRLS_ITERATIONS = 3


def unmix_channels(signals: dict[int, Signal], paths: CrosstalkPaths, exit_stack: ExitStack) -> dict[int, Signal]:
    """Return each channel that occurs in `paths`, with the other channels cancelled."""
    indices = sorted({index for pair in paths for index in pair})
    max_delay = HOP * max(abs(path.lag) for path in paths.values())
    tap_count = 1 << (2 * _PATH_TAPS + 10 * max_delay - 1).bit_length()  # covers repeated echoes
    mixing = np.tile(np.eye(len(indices), dtype=np.complex64), (tap_count // 2 + 1, 1, 1))
    for (source, target), path in paths.items():
        response = np.pad(_estimate_response(signals[source], signals[target], path), (0, tap_count - _PATH_TAPS))
        delayed = np.roll(response, path.lag * HOP - _PATH_TAPS // 2)
        mixing[:, indices.index(target), indices.index(source)] = np.fft.rfft(delayed)
    lookahead = _PATH_TAPS // 2 + max_delay
    filters = np.roll(np.fft.irfft(_invert_mixing(mixing).transpose(1, 2, 0)), lookahead, axis=-1)
    outputs = _apply_filters([signals[index] for index in indices], filters, lookahead, exit_stack)
    return dict(zip(indices, outputs, strict=True))


def _estimate_response(source: Signal, target: Signal, path: CrosstalkPath) -> Floats:
    """Return the impulse response of `path`, with `path.lag` at its centre.

    Iteratively reweighted least squares at each frequency: inverse-residual weights discount near-end speech.
    """
    source_spectra, target_spectra = (
        _compute_block_spectra(source, path.block_starts * HOP),
        _compute_block_spectra(target, (path.block_starts + path.lag) * HOP),
    )
    power, cross = np.abs(source_spectra) ** 2, target_spectra * source_spectra.conj()
    response = np.zeros(source_spectra.shape[1], np.complex64)
    for _ in range(_IRLS_ITERATIONS):
        error = np.abs(target_spectra - response * source_spectra) ** 2
        weights = 1 / (error + 0.1 * error.mean(axis=0) + 1e-12)
        precision = (weights * power).sum(axis=0) + 1e-12
        response = (weights * cross).sum(axis=0) / precision
    # A response no larger than its own standard error is noise, as above the telephone band.
    significance = np.abs(response) ** 2 * precision
    response *= np.maximum(1 - 2 / (significance + 1e-12), 0)
    return np.fft.fftshift(np.fft.irfft(response)).astype(np.float32)


def _compute_block_spectra(signal: Signal, starts: Ints) -> Spectra:
    """Return (segments, bins) for the blocks that begin at the sample indices `starts`."""
    blocks = np.stack([signal.read(start, start + BLOCK_FRAMES * HOP) for start in starts.tolist()])
    segments = np.lib.stride_tricks.sliding_window_view(blocks, _PATH_TAPS, axis=1)[:, :: _PATH_TAPS * 15 // 32]
    spectra = np.fft.rfft(segments * np.hanning(_PATH_TAPS).astype(np.float32))
    return spectra.reshape(-1, spectra.shape[-1]).astype(np.complex64, copy=False)


def _invert_mixing(mixing: Spectra) -> Spectra:
    """Invert (bins, channels, channels), using the identity where the matrix is nearly singular."""
    separable = np.abs(np.linalg.det(mixing)) > 0.5 ** mixing.shape[1] / 2
    identity = np.eye(mixing.shape[1], dtype=np.complex64)
    return np.linalg.inv(np.where(separable[:, None, None], mixing, identity)).astype(np.complex64, copy=False)


def _apply_filters(
    signals: list[Signal], filters: Floats, lookahead: int, exit_stack: ExitStack
) -> list[SpilledSignal]:
    """Convolve by overlap-save with (outputs, inputs, taps) `filters`, whose tap `lookahead` has zero delay."""
    tap_count = filters.shape[-1]
    size, step = 4 * tap_count, 3 * tap_count
    responses = np.fft.rfft(filters, size)
    outputs = [SpilledSignal(exit_stack) for _ in signals]
    for start in range(0, max(signal.length for signal in signals), step):
        spectra = np.fft.rfft(
            [signal.read(start + lookahead - tap_count, start + lookahead + step) for signal in signals]
        )
        for output, response in zip(outputs, responses, strict=True):
            output.append(np.fft.irfft((response * spectra).sum(axis=0))[tap_count:])
    return outputs
