"""From a live stream's events to the conversation items of OpenAI's Realtime API."""

import math
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from rolecall.live import Endpoint, Event, Final, Partial, Revision, SpeechStart, serialize_event
from rolecall.server.realtime_session import LIVE_EVENTS, LOGPROBS, Session
from rolecall.transcript import Word

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_MIN_CONFIDENCE = 1e-4


def generate_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


@dataclass(slots=True)
class _Item:
    start: float
    id: str = field(default_factory=lambda: generate_id("item"))
    words: list[Word] = field(default_factory=list)
    """Those sent as deltas."""
    unsent_finals: list[Final] = field(default_factory=list)


class ItemWriter:
    """No event retracts a delta, so deltas carry only final words. They concatenate to the item's transcript.

    With turn detection each utterance is an item. Without it, deltas precede the client's commit.
    """

    def __init__(self, send: Callable[..., None], *, is_beta: bool) -> None:
        self.session = Session()
        self.time_offset = 0.0
        """The session's time at which the current stream began. A change of settings starts another stream."""
        self._send, self._is_beta = send, is_beta
        self._item = _Item(0.0)
        self._previous_item_id: str | None = None

    @property
    def item_id(self) -> str:
        return self._item.id

    @property
    def item_start(self) -> float:
        return self._item.start

    def write_events(self, events: Iterable[Event], *, precedes_commit: bool = False) -> None:
        """With `precedes_commit`, deltas wait for `commit_item`, so that they follow the item's announcement."""
        detects_turns = self.session.audio.input.turn_detection is not None
        for event in events:
            if isinstance(event, Partial | Revision) and LIVE_EVENTS in (self.session.include or ()):
                fields = serialize_event(event)
                times = {key: round(fields[key] + self.time_offset, 3) for key in ("start", "end") if key in fields}
                target = {"id": self._get_segment_id(event.index)} if isinstance(event, Revision) else {}
                self._send(
                    f"rolecall.{fields.pop('type')}", **(fields | times), **(target or {"item_id": self._item.id})
                )
            match event:
                case SpeechStart() if detects_turns:
                    self._item = replace(self._item, start=self.time_offset + event.time)
                    start_ms = round(1000 * self._item.start)
                    self._send("input_audio_buffer.speech_started", item_id=self._item.id, audio_start_ms=start_ms)
                case Final():
                    self._item.unsent_finals.append(event)
                case Endpoint() if detects_turns:
                    end = self.time_offset + event.time
                    self._send(
                        "input_audio_buffer.speech_stopped", item_id=self._item.id, audio_end_ms=round(1000 * end)
                    )
                    self.commit_item(end)
                case Endpoint() if not precedes_commit:
                    self._write_finals()

    def commit_item(self, end: float) -> None:
        item, previous = self._item, {"previous_item_id": self._previous_item_id}
        self._send("input_audio_buffer.committed", item_id=item.id, **previous)
        message = {"id": item.id, "object": "realtime.item", "type": "message", "status": "completed", "role": "user"}
        kind = "conversation.item.created" if self._is_beta else "conversation.item.added"
        self._send(kind, item=message | {"content": [{"type": "input_audio"}]}, **previous)
        self._write_finals()
        tokens = [(" " * bool(index) + word.text, word) for index, word in enumerate(item.words)]
        usage = {"type": "duration", "seconds": round(end - item.start, 3)}
        self._send_transcription("completed", tokens, transcript="".join(text for text, _ in tokens), usage=usage)
        self._previous_item_id = item.id
        self.discard_item(end)

    def discard_item(self, end: float) -> None:
        self._item = _Item(end)

    def _write_finals(self) -> None:
        item = self._item
        for final in item.unsent_finals:
            for word in final.turn.words:
                text = " " * bool(item.words) + word.text
                self._send_transcription("delta", [(text, word)], delta=text)
                item.words.append(word)
            turn = final.turn
            start, end = (round(self.time_offset + time, 3) for time in (turn.start, turn.end))
            labels = {"speaker": turn.speaker, "name": final.name, "role": turn.role}
            segment_id = self._get_segment_id(final.index)
            self._send_transcription("segment", None, id=segment_id, text=turn.text, start=start, end=end, **labels)
        item.unsent_finals.clear()

    def _get_segment_id(self, index: int) -> str:
        return f"seg_{round(1000 * self.time_offset)}_{index}"

    def _send_transcription(self, kind: str, tokens: list[tuple[str, Word]] | None, **fields: Any) -> None:
        if tokens is not None and LOGPROBS in (self.session.include or ()):
            fields["logprobs"] = [
                {
                    "token": text,
                    "bytes": list(text.encode()),
                    "logprob": math.log(max(word.confidence, _MIN_CONFIDENCE)),
                }
                for text, word in tokens
            ]
        self._send(f"{_TRANSCRIPTION}.{kind}", item_id=self._item.id, content_index=0, **fields)
