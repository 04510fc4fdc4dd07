"""Resampling decoded frames into spilled signals, within the limits on duration and channel count."""

import hashlib
from contextlib import ExitStack

import av
import numpy as np

from rolecall.audio.signals import SpilledSignal
from rolecall.audio.window import SAMPLE_RATE
from rolecall.errors import AudioError
from rolecall.utils.arrays import Floats

MAX_HOURS = 12
MAX_CHANNELS = 16
BATCH_SAMPLES = 1 << 16  # a resampler call per codec frame would cost more than decoding
_MAX_TIMESTAMP_GAP_SECONDS = 0.1  # a larger gap between the samples and the next timestamp is filled with zeros


class TrackWriter:
    """Resamples one audio track into a signal per channel. Where the track has fewer channels, the rest are silent."""

    def __init__(self, name: str, exit_stack: ExitStack, sample_rate: int = SAMPLE_RATE) -> None:
        self._name, self._exit_stack, self.sample_rate = name, exit_stack, sample_rate
        self.signals: list[SpilledSignal] = []
        self.hash = hashlib.sha256()
        self.seconds = 0.0
        self._sample_count = 0
        self._has_valid_timestamps = True
        self._reset()

    def add_frame(self, frame: av.AudioFrame, time: float | None = None) -> None:
        """Append `frame`, after silence if its `time`, in seconds, lies ahead."""
        if self._has_valid_timestamps and time is not None and time > self.seconds + _MAX_TIMESTAMP_GAP_SECONDS:
            self.pad_to(time)
        frame.pts = None
        try:
            self._fifo.write(frame)
        except ValueError:  # the rate or layout changes, as in concatenated MP3 files
            self._has_valid_timestamps = False
            self.flush()
            self._fifo.write(frame)
        self.seconds += frame.samples / frame.sample_rate
        if self._fifo.samples >= BATCH_SAMPLES:
            check_duration(self._name, self.seconds)
            self._resample(self._fifo.read())

    def flush(self) -> None:
        """Write the buffered samples. The next frame may have any format."""
        if self._fifo.samples:
            self._resample(self._fifo.read())
        self._resample(None)
        self._reset()

    def pad_to(self, time: float) -> None:
        check_duration(self._name, time)
        self.flush()
        for missing in range(round(time * self.sample_rate) - self._sample_count, 0, -BATCH_SAMPLES):
            self._write_samples(np.zeros((min(missing, BATCH_SAMPLES), len(self.signals) or 1), np.float32))
        self.seconds = time

    def _reset(self) -> None:
        self._fifo = av.AudioFifo()
        self._resampler = av.AudioResampler("flt", rate=self.sample_rate)

    def _resample(self, frame: av.AudioFrame | None) -> None:
        for resampled in self._resampler.resample(frame):
            samples = np.asarray(resampled.to_ndarray(), np.float32)
            self._write_samples(samples.reshape(-1, resampled.layout.nb_channels))

    def ensure_channels(self, count: int) -> None:
        """Add silent signals until there are `count`."""
        check_channel_count(self._name, count)
        while len(self.signals) < count:
            self.signals.append(signal := SpilledSignal(self._exit_stack))
            for missing in range(self._sample_count, 0, -BATCH_SAMPLES):
                signal.append(np.zeros(min(missing, BATCH_SAMPLES), np.float32))

    def _write_samples(self, samples: Floats) -> None:
        """Append (samples, channels), replacing non-finite values with zero."""
        if not np.isfinite(samples).all():
            samples = np.nan_to_num(samples, posinf=0, neginf=0)
        self.ensure_channels(samples.shape[1])
        self.hash.update(samples.data)
        for index, signal in enumerate(self.signals):
            signal.append(samples[:, index] if index < samples.shape[1] else np.zeros(len(samples), np.float32))
        self._sample_count += len(samples)


def check_duration(name: str, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise AudioError(f"{name}: longer than the limit of {MAX_HOURS} hours; split it into shorter recordings")


def check_channel_count(name: str, count: int) -> None:
    if count > MAX_CHANNELS:
        raise AudioError(f"{name}: {count} channels, over the limit of {MAX_CHANNELS}; keep only the speech channels")
