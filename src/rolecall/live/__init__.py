"""Live transcription: the pipeline's stages, fed from an incremental window source."""

from rolecall.live.events import Endpoint, Event, Final, Partial, Revision, SpeechStart, serialize_event
from rolecall.live.stream import LiveStream

__all__ = ["Endpoint", "Event", "Final", "LiveStream", "Partial", "Revision", "SpeechStart", "serialize_event"]
