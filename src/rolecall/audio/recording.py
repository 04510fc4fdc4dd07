"""A decoded recording, and the windows of speech in it."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from rolecall.audio import windowing
from rolecall.audio.channels import separate_channels
from rolecall.audio.decode import AudioSource, DecodedAudio, decode_audio
from rolecall.audio.gating import gate_channel
from rolecall.audio.levels import FRAME_RATE, HOP
from rolecall.audio.timeline import Interval, Timeline
from rolecall.audio.window import SAMPLE_RATE, Window
from rolecall.utils.arrays import Bools, Floats

_SILENCE_FRACTION = 2e-3  # of a word's peak power
_FRICATIVE_MARGIN_SECONDS = 0.06  # kept at each end of a word, for energy above the measured band

# The recogniser's log-mel features have a fixed floor. At a lower level, deep silences are clipped to it and no longer
# cause deleted sentences, but the faintest speech is degraded.
WINDOW_RMS = 0.02


@dataclass(eq=False)
class RecordingOutline:
    """What the stages after decoding need of a `Recording`. It has no samples, and can be pickled."""

    duration: float
    channels: tuple[int, ...]
    notes: tuple[str, ...]
    digest: str
    _powers: Mapping[int, Floats]
    _frame_count: int

    def trim_silence(self, channel: int, start: float, end: float) -> Interval:
        """Trim the silence that the recogniser includes in the interval of a word next to a pause."""
        first = self._to_frame(start)
        power = self._powers[channel][first : self._to_frame(end)]
        if not len(power):
            return start, end
        audible = (power >= _SILENCE_FRACTION * power.max()).nonzero()[0].tolist()
        return max(start, (first + audible[0]) / FRAME_RATE - _FRICATIVE_MARGIN_SECONDS), min(
            end, (first + audible[-1] + 1) / FRAME_RATE + _FRICATIVE_MARGIN_SECONDS
        )

    def _to_frame(self, time: float) -> int:
        return round(min(max(time * FRAME_RATE, 0), self._frame_count))


class Recording(RecordingOutline):
    """Times are seconds from the start. All methods are thread-safe."""

    def __init__(self, decoded: DecodedAudio, exit_stack: ExitStack) -> None:
        self._source_signals = decoded.signals
        self._sample_count = max(signal.length for signal in decoded.signals)
        self._frame_count = max(-(-self._sample_count // HOP), 1)
        self._channels = separate_channels(list(decoded.signals), self._frame_count, exit_stack)
        self._powers = {index: channel.levels.power for index, channel in self._channels.items()}
        self.duration = self._sample_count / SAMPLE_RATE
        self.source_channel_count = len(decoded.signals)
        """The number of channels in the file, over all its audio tracks."""
        self.channels = tuple(sorted(self._channels))
        """The indices, from 0, of the distinct channels that contain speech."""
        self.notes = decoded.notes
        """Warnings for the user, such as "cut short"."""
        self.recorded_at = decoded.recorded_at
        """The time of recording in the file's metadata, or None."""
        self.digest = decoded.digest
        """SHA-256 of the decoded audio: the same under any file name or lossless format."""

    def create_outline(self) -> RecordingOutline:
        return RecordingOutline(self.duration, self.channels, self.notes, self.digest, self._powers, self._frame_count)

    def windows(self) -> Iterator[Window]:
        """Lazily yield windows that cover the speech of every channel, in order of start time."""
        spans = [
            (start, index, end)
            for index, channel in self._channels.items()
            for start, end in windowing.find_speech_spans(channel.speech, channel.levels.power)
        ]
        for start, index, end in sorted(spans):
            yield self.read_window(index, self._to_timeline(start, end))

    def read_interval_windows(self, channel: int, start: float, end: float) -> Iterator[Window]:
        """Lazily yield the windows of `split_interval`."""
        return (self.read_window(channel, timeline) for timeline in self.split_interval(channel, start, end))

    def split_interval(self, channel: int, start: float, end: float) -> list[Timeline]:
        """Pad an interval of one of `channels` with adjacent silence, and split it into parts of at most 30 s."""
        first, last = self._to_frame(start), self._to_frame(end)
        if channel not in self._channels or first >= last:
            return []
        levels = self._channels[channel].levels
        return [
            self._to_timeline(*span)
            for span in windowing.split_span(*windowing.extend_into_silence(first, last, levels), levels.power)
        ]

    def find_dominant_channel(self, intervals: Iterable[Interval]) -> int:
        """Return the channel with the most speech in `intervals`, such as one speaker's turns."""
        spans = [slice(self._to_frame(start), self._to_frame(end)) for start, end in intervals]

        def count_speech_frames(index: int) -> int:
            return sum(int(self._channels[index].speech[span].sum()) for span in spans)

        return max(self.channels, key=count_speech_frames, default=0)

    def read(self, channel: int, start: float, end: float) -> Floats:
        """Return float32 samples at SAMPLE_RATE and the source's gain, without crosstalk, clipped to the recording."""
        signal = self._channels[channel].signal if channel in self._channels else self._source_signals[channel]
        first, last = (round(min(max(time, 0), self.duration) * SAMPLE_RATE) for time in (start, end))
        return signal.read(first, max(first, last))

    def read_window(self, channel: int, timeline: Timeline) -> Window:
        """Concatenate the intervals of one of `channels` at a fixed RMS level, zero-padded past the recording's end."""
        signal = self._channels[channel].signal
        bounds = ((round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)) for start, end in timeline.intervals)
        samples = np.concatenate([signal.read(first, last) for first, last in bounds])
        samples *= WINDOW_RMS / max(float(samples.std()), 1e-12)
        return Window(channel, timeline, samples)

    def gate(self, channel: int, intervals: Iterable[Interval], threshold_power: float) -> Recording:
        """Return a view of `channel` alone, attenuated outside `intervals` and under `threshold_power`."""
        view = copy.copy(self)
        view.channels = (channel,)
        view._channels = {channel: gate_channel(self._channels[channel], intervals, threshold_power)}
        return view

    def get_power(self, channel: int) -> Floats:
        """Return the power of one of `channels` between 200 and 3,400 Hz, FRAME_RATE times a second."""
        return self._channels[channel].levels.power

    def get_speech_mask(self, channel: int) -> Bools:
        """Return where one of `channels` may contain speech, FRAME_RATE times a second. It favours recall."""
        return self._channels[channel].speech

    def _to_timeline(self, first_frame: int, last_frame: int) -> Timeline:
        return Timeline(((first_frame / FRAME_RATE, min(last_frame / FRAME_RATE, self.duration)),))


@contextmanager
def open_recording(source: AudioSource, sample_rate: int | None = None) -> Iterator[Recording]:
    """Decode `source` into temporary files, which are deleted on exit. Raises AudioError if it cannot be decoded.

    Args:
        source: A local path, a binary stream, or float or integer PCM shaped (samples,), (samples, channels) or
            (channels, samples).
        sample_rate: In Hz, for an array (by default SAMPLE_RATE) or a headerless file (by default as its name says).
    """
    with ExitStack() as exit_stack:
        yield Recording(decode_audio(source, sample_rate, exit_stack), exit_stack)
