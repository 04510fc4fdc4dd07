"""The events of a live transcription. Times are seconds from the first sample."""

from dataclasses import dataclass
from typing import Any, ClassVar

from rolecall.transcript import Turn


@dataclass(frozen=True, slots=True)
class SpeechStart:
    """An utterance began on `channel`. Its `Partial` and `Final` events follow, and then one `Endpoint`."""

    type: ClassVar[str] = "speech_start"
    channel: int
    time: float


@dataclass(frozen=True, slots=True)
class Partial:
    """The provisional text of the utterance on `channel`. It replaces the previous one, and expires at `Endpoint`."""

    type: ClassVar[str] = "partial"
    channel: int
    start: float
    text: str


@dataclass(frozen=True, slots=True)
class LabelledTurn:
    index: int
    """Counts the stream's final turns from 0."""
    turn: Turn
    """Its `speaker` is a stable label such as "Speaker 1", also for an identified voice."""
    name: str | None = None
    """The speaker's name in the voice library."""

    @property
    def label(self) -> str:
        """For display: "Speaker 1", "Speaker 1 (agent)" or "Maria (agent)"."""
        speaker = self.name or self.turn.speaker
        return f"{speaker} ({self.turn.role})" if self.turn.role else speaker


@dataclass(frozen=True, slots=True)
class Final(LabelledTurn):
    """A turn whose words no later event changes."""

    type: ClassVar[str] = "final"


@dataclass(frozen=True, slots=True)
class Revision(LabelledTurn):
    """Replaces the turn with the same `index`, whose speaker, name or role has changed."""

    type: ClassVar[str] = "revision"


@dataclass(frozen=True, slots=True)
class Endpoint:
    """The utterance on `channel` was found to be complete at `time`. It may have had no words."""

    type: ClassVar[str] = "endpoint"
    channel: int
    time: float


type Event = SpeechStart | Partial | Final | Revision | Endpoint


def serialize_event(event: Event) -> dict[str, Any]:
    """Return `event` as a flat JSON object with a "type" key."""
    fields: dict[str, Any]
    match event:
        case SpeechStart() | Endpoint():
            fields = {"channel": event.channel, "time": event.time}
        case Partial():
            fields = {"channel": event.channel, "start": event.start, "text": event.text}
        case _:
            keys = "channel", "start", "end", "speaker", "role", "text"
            fields = {"index": event.index, "name": event.name} | {key: getattr(event.turn, key) for key in keys}
    return {"type": event.type} | fields
