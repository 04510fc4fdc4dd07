"""A noise gate, which removes continuous background talk from the pauses of louder speech."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rolecall.audio.channels import Channel
from rolecall.audio.levels import FRAME_RATE, HOP, Levels, dilate_mask, smooth_frames, spans_to_mask
from rolecall.audio.signals import Signal
from rolecall.audio.timeline import Interval
from rolecall.utils.arrays import Floats

_SMOOTHING_FRAMES = 9
_MIN_GAIN = 0.01
_HOLD_FRAMES = 16
"""The gate can open this long before and after an interval."""


@dataclass(frozen=True, slots=True)
class _ScaledSignal:
    source: Signal
    gains: Floats
    """One for each frame of HOP samples."""

    @property
    def length(self) -> int:
        return self.source.length

    def read(self, start: int, end: int) -> Floats:
        return self.source.read(start, end) * self.gains.take(np.arange(start, end) // HOP, mode="clip")


def gate_channel(channel: Channel, intervals: Iterable[Interval], threshold_power: float) -> Channel:
    """Return `channel` with speech only in `intervals`, attenuated outside them and under `threshold_power`."""
    spans = ((round(start * FRAME_RATE), round(end * FRAME_RATE)) for start, end in intervals)
    speech = spans_to_mask(spans, len(channel.speech))
    gains = np.minimum(smooth_frames(channel.levels.power, _SMOOTHING_FRAMES) / threshold_power, 1)
    gains = np.maximum(gains * dilate_mask(speech, _HOLD_FRAMES, _HOLD_FRAMES), _MIN_GAIN)
    gains = smooth_frames(gains, _SMOOTHING_FRAMES).astype(np.float32)
    return Channel(_ScaledSignal(channel.signal, gains), Levels(channel.levels.power * gains**2, speech), speech)
