"""In-memory audio on the encoder's frame grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolecall.asr import FRAME_SECONDS
from rolecall.audio import SAMPLE_RATE, Window
from rolecall.audio.recording import WINDOW_RMS
from rolecall.audio.timeline import Timeline
from rolecall.diarization.frames import to_timeline
from rolecall.utils.arrays import Bools, Floats, Ints

FRAME_SAMPLES = round(FRAME_SECONDS * SAMPLE_RATE)


def to_seconds(frame: int) -> float:
    return round(int(frame) * FRAME_SECONDS, 3)


@dataclass(frozen=True, slots=True)
class FrameClip:
    """Frames of one channel, which need not be contiguous. Each array has one row per frame."""

    channel: int
    frames: Ints
    """Ascending indices from the start of the stream."""
    samples: Floats
    """(frames, FRAME_SAMPLES)"""
    power: Floats

    @classmethod
    def concatenate(cls, clips: Sequence[FrameClip]) -> FrameClip:
        columns = zip(*((clip.frames, clip.samples, clip.power) for clip in clips), strict=True)
        return cls(clips[0].channel, *map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice | Ints | Bools) -> FrameClip:
        return FrameClip(self.channel, self.frames[rows], self.samples[rows], self.power[rows])

    @property
    def start(self) -> float:
        return to_seconds(self.frames[0])

    @property
    def end(self) -> float:
        return to_seconds(self.frames[-1] + 1)

    def to_window(self) -> Window:
        """Concatenate the frames at the recogniser's RMS level."""
        samples = self.samples.ravel()
        return Window(self.channel, to_timeline(self.frames), samples * (WINDOW_RMS / max(float(samples.std()), 1e-12)))

    def read_window(self, channel: int, timeline: Timeline) -> Window:
        """Like `Recording.read_window`, with times as offsets into the clip."""
        return self[round(timeline.start / FRAME_SECONDS) : round(timeline.end / FRAME_SECONDS)].to_window()
