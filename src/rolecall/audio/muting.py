"""Muting of crosstalk that cannot be cancelled: reverberation, and echo that passed through a codec."""

import functools
import itertools

import numpy as np

from rolecall.audio.crosstalk import CrosstalkPaths, find_correlated_spans, find_residual_paths
from rolecall.audio.levels import (
    HOP,
    Levels,
    compute_quantile,
    delay_frames,
    dilate_mask,
    find_runs,
    smooth_frames,
    spans_to_mask,
)
from rolecall.audio.signals import Signal
from rolecall.audio.window import SAMPLE_RATE
from rolecall.utils.arrays import Bools, Floats, Ints

_CEILING_FACTOR = 2.5  # a frame with this multiple of the predicted crosstalk power contains near-end speech
_DECAY_PER_FRAME = 0.8  # of reverberation power
# While another channel is active, power under this fraction of a channel's speech power is echo. The second applies
# if there is a crosstalk path from that channel.
_ECHO_FRACTION, _PATH_ECHO_FRACTION = 1.5e-3, 1.5e-2
_ROUNDING_FRACTION = 1e-9  # a channel with this fraction of another's power contains only rounding errors
_MAX_ECHO_LAG_FRAMES = 70
_DOMINANCE_RATIO = 4.0  # a signal on two channels stays on the first, unless the second has this multiple of it
_MIN_NEAR_END_FRAMES = 5
_PRE_ROLL_FRAMES, _HANGOVER_FRAMES = 15, 25  # kept around near-end speech


def find_crosstalk_frames(levels: dict[int, Levels], paths: CrosstalkPaths) -> dict[int, Bools]:
    """Return (frames,) for each channel: where it is active and other channels explain all of its power."""
    activity = {
        index: dilate_mask(level.active & (level.power > 0.01 * level.speech_power), 5, _MAX_ECHO_LAG_FRAMES)
        for index, level in levels.items()
    }
    ceilings = {target: _compute_echo_ceiling(target, levels, activity, paths) for target in levels}
    for (source, target), path in find_residual_paths(paths, levels).items():
        predicted = _add_decay(delay_frames(levels[source].power, path.lag))
        ceilings[target] += _scale_to_ceiling(predicted, levels[target].power, path.get_target_frames(len(predicted)))
    near_end = {index: level.mute_frames(_find_frames_under(level, ceilings[index])) for index, level in levels.items()}
    for first, second in itertools.combinations(levels, 2):
        for span, frames in find_correlated_spans(near_end[first], near_end[second]):
            powers = [near_end[index].power[frames].sum() / near_end[index].speech_power for index in (first, second)]
            source, target = (second, first) if powers[1] > _DOMINANCE_RATIO * powers[0] else (first, second)
            predicted = _add_decay(levels[source].power[span])
            ceilings[target][span] += _scale_to_ceiling(predicted, levels[target].power[span], frames - span.start)
    return {index: _find_frames_under(level, ceilings[index]) for index, level in levels.items()}


def _find_frames_under(level: Levels, ceiling: Floats) -> Bools:
    """Return the active frames under `ceiling`, except the onsets and decays of activity above it."""
    above = level.active & (smooth_frames(level.power, 5) > ceiling)
    near_end = spans_to_mask((run for run in find_runs(above) if run[1] - run[0] >= _MIN_NEAR_END_FRAMES), len(above))
    return dilate_mask(level.active & ~above, 5, 5) & ~dilate_mask(near_end, _PRE_ROLL_FRAMES, _HANGOVER_FRAMES)


def _compute_echo_ceiling(
    target: int, levels: dict[int, Levels], activity: dict[int, Bools], paths: CrosstalkPaths
) -> Floats:
    """Return (frames,): the maximum power of the nonlinear residual of the line's echo canceller or of unmixing."""
    level = levels[target]
    sources = [source for source in levels if source != target]
    fractions = {source: _PATH_ECHO_FRACTION if (source, target) in paths else _ECHO_FRACTION for source in sources}
    max_power = max(levels[source].speech_power for source in sources)
    far_end = np.any([activity[source] for source in sources], axis=0)
    loud_frames = level.active & (level.power > 0.1 * level.speech_power)
    # If the far end is always active, echo cannot be told from near-end speech.
    is_testable = _PATH_ECHO_FRACTION in fractions.values() or far_end.mean() < 0.9
    is_faint = level.speech_power < _ECHO_FRACTION / 3 * max_power
    is_echo_only = is_testable and is_faint and (loud_frames & ~far_end).sum() < 0.05 * loud_frames.sum()
    if is_echo_only or level.speech_power < _ROUNDING_FRACTION * max_power:
        return np.full_like(level.power, np.inf)
    ceilings = [activity[source] * np.float32(fraction * level.speech_power) for source, fraction in fractions.items()]
    return np.array(ceilings, np.float32).max(axis=0)


def _add_decay(power: Floats) -> Floats:
    """Return an upper envelope of `power` that starts slightly early and decays exponentially."""
    padded = np.pad(smooth_frames(power, 5), (30, 2), "edge")
    envelope = padded[2 + 30 :].copy()
    for delay in range(-1, 31):
        np.maximum(envelope, padded[30 - delay :][: len(power)] * _DECAY_PER_FRAME ** max(delay - 2, 0), out=envelope)
    return envelope


def _scale_to_ceiling(source: Floats, target: Floats, frames: Ints) -> Floats:
    """Scale `source` to exceed `target` with a margin in the louder half of `frames`."""
    louder = frames[source[frames] >= compute_quantile(source[frames], 0.5)]
    return source * (_CEILING_FACTOR * compute_quantile(smooth_frames(target, 5)[louder] / source[louder], 0.75))


class MutedSignal:
    """A signal with comfort noise in its `muted` frames. Zeros would distort the recogniser's normalisation."""

    def __init__(self, signal: Signal, muted: Bools, levels: Levels) -> None:
        self._signal = signal
        self._muted = muted
        self.length = signal.length
        speech_power = levels.mute_frames(muted).speech_power
        noise_power = np.clip(compute_quantile(levels.power, 0.1), 1e-6 * speech_power, 1e-2 * speech_power)
        self._noise_scale = float(np.sqrt(noise_power))

    def read(self, start: int, end: int) -> Floats:
        samples = self._signal.read(start, end)
        first = max(start // HOP, 0)
        for run_start, run_end in find_runs(self._muted[first : max(-(-end // HOP), 0)]):
            low, high = max((first + run_start) * HOP, start), min((first + run_end) * HOP, end)
            noise = np.resize(np.roll(_generate_comfort_noise(), -low), high - low) * self._noise_scale
            ramp = np.arange(1, high - low + 1, dtype=np.float32) / HOP
            part = samples[low - start : high - start]
            part += np.minimum(np.minimum(ramp, ramp[::-1]), 1) * (noise - part)
        return samples


@functools.cache
def _generate_comfort_noise() -> Floats:
    """Return one period of telephone-band noise whose frame power is about 1."""
    spectrum = np.exp(2j * np.pi * np.random.default_rng(0).random(3_400))
    noise = np.fft.irfft(spectrum, SAMPLE_RATE)
    return np.asarray(noise * (2.4 / noise.std()), np.float32)
