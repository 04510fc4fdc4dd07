"""The unit of audio that the recogniser encodes."""

from dataclasses import dataclass

from rolecall.audio.timeline import Timeline
from rolecall.utils.arrays import Floats

SAMPLE_RATE = 16_000


@dataclass(frozen=True, slots=True)
class Window:
    """The concatenated samples of one or more intervals of a channel."""

    channel: int
    timeline: Timeline
    samples: Floats
    """float32 at SAMPLE_RATE."""

    @property
    def start(self) -> float:
        return self.timeline.start

    @property
    def end(self) -> float:
        return self.timeline.end
