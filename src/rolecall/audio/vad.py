"""Voice activity detection.

Power determines the boundaries of active segments. The Silero model only classifies each segment, and stops early
once it is confident, so it processes a small fraction of the speech.
"""

import functools
import itertools
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

import numpy as np
import onnxruntime

from rolecall.audio.levels import HOP, POWER_FLOOR, Levels, dilate_mask, find_runs, spans_to_mask
from rolecall.audio.signals import Signal
from rolecall.utils.arrays import Bools, Floats

_MAX_GAP_FRAMES, _MAX_SEGMENT_FRAMES = 30, 400
_PRE_ROLL_FRAMES, _POST_ROLL_FRAMES = 5, 15  # context for classifying a segment
_MIN_PAUSE_FRAMES, _CONTINUOUS_FRAMES = 70, 1_200  # activity this long without such a pause may be music
_MIN_STREAK = 3  # after this many consecutive LIKELY segments, continuous activity need only be LIKELY
_NEAR_FRAMES, _ADJACENT_FRAMES = 800, 60  # from speech, within which POSSIBLE segments and all segments are kept
_MIN_POWER_FRACTION = 1e-3  # of the speech power; fainter uncertain segments are background

_PEAK_AMPLITUDE = 0.5  # segments are normalised, so that detection is invariant to gain
_STEP_SAMPLES, _CONTEXT_SAMPLES = 512, 64
_BATCH_STEPS = 6
_HIGH_PASS_TAPS = 64  # a cutoff of about 150 Hz; lower frequencies mask distant speech from the model


class _Confidence(IntEnum):
    NONE = 0
    POSSIBLE = 1
    LIKELY = 2
    CERTAIN = 3


# The minimum mean probability, and the number of steps in that mean. Music is often POSSIBLE and rarely LIKELY;
# distant or heavily compressed speech is often only LIKELY.
_THRESHOLDS = {_Confidence.POSSIBLE: (0.2, 1), _Confidence.LIKELY: (0.7, 4), _Confidence.CERTAIN: (0.95, 5)}


def find_speech(signal: Signal, levels: Levels) -> Bools:
    """Return (frames,): the segments that contain speech and, if there are any, the uncertain segments too."""
    frame_count = len(levels.power)
    long_runs = (run for run in find_runs(levels.active, _MIN_PAUSE_FRAMES) if run[1] - run[0] > _CONTINUOUS_FRAMES)
    is_continuous = spans_to_mask(long_runs, frame_count)
    speech = np.zeros(frame_count, bool)
    uncertain = {}
    streak = 0
    for start, end in _split_into_segments(levels.active):
        required = _Confidence.CERTAIN if is_continuous[start] and streak < _MIN_STREAK else _Confidence.LIKELY
        samples = signal.read((start - _PRE_ROLL_FRAMES) * HOP, (end + _POST_ROLL_FRAMES) * HOP)
        confidence = _classify_segment(samples, required)
        if confidence >= required:
            speech[start:end] = True
            streak = _MIN_STREAK
        else:
            uncertain[start, end] = confidence
            streak = streak + 1 if confidence == _Confidence.LIKELY else 0
    if not speech.any():
        return speech
    min_power = _MIN_POWER_FRACTION * Levels(levels.power, speech).speech_power
    is_plausible = dilate_mask(speech, _NEAR_FRAMES, _NEAR_FRAMES) | ~is_continuous
    is_adjacent = dilate_mask(speech, _ADJACENT_FRAMES, _ADJACENT_FRAMES)
    for (start, end), confidence in uncertain.items():
        is_accepted = confidence == _Confidence.LIKELY or (is_plausible if confidence else is_adjacent)[start:end].any()
        speech[start:end] = is_accepted and levels.power[start:end].max() > min_power
    return speech


def _split_into_segments(active: Bools) -> Iterator[tuple[int, int]]:
    for start, end in find_runs(active, _MAX_GAP_FRAMES):
        boundaries = np.linspace(start, end, 2 + (end - start) // _MAX_SEGMENT_FRAMES, dtype=int)
        yield from itertools.pairwise(boundaries.tolist())


def _classify_segment(samples: Floats, required: _Confidence) -> _Confidence:
    """Return the highest confidence at any step, stopping early at `required`."""
    best = _Confidence.NONE
    history = []
    for probability in _iterate_probabilities(samples):
        history.append(probability)
        for confidence, (min_mean, step_count) in _THRESHOLDS.items():
            if confidence > best and sum(history[-step_count:]) > min_mean * step_count:
                best = confidence
        if best >= required:
            break
    return best


def _iterate_probabilities(samples: Floats) -> Iterator[float]:
    """Lazily yield the speech probability of each 32 ms step."""
    samples = apply_high_pass(samples)
    samples *= _PEAK_AMPLITUDE / max(np.abs(samples).max(), POWER_FLOOR)
    steps = np.lib.stride_tricks.sliding_window_view(samples, _CONTEXT_SAMPLES + _STEP_SAMPLES)[::_STEP_SAMPLES]
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    for first in range(0, len(steps), _BATCH_STEPS):
        inputs = {"input": steps[first : first + _BATCH_STEPS].copy(), "h": hidden, "c": cell}
        probabilities, hidden, cell = load_vad_model().run(None, inputs)
        yield from probabilities.tolist()


def apply_high_pass(samples: Floats) -> Floats:
    """Subtract the moving average of `samples`."""
    sums = samples
    for doubling in range(_HIGH_PASS_TAPS.bit_length() - 1):
        sums = sums[: -(2**doubling)] + sums[2**doubling :]
    return samples[_HIGH_PASS_TAPS // 2 :][: len(sums)] - sums / _HIGH_PASS_TAPS


@functools.cache
def load_vad_model() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = Path(__file__).with_name("silero") / "silero_vad_16k_sequence.onnx"
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
