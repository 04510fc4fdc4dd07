"""The JSON responses of AssemblyAI, Deepgram and Amazon Transcribe."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from rolecall.formats.fields import ParseError, collapse_whitespace, group_words, parse_interval
from rolecall.transcript import Segment

_Entry = tuple[object, str, object, object]
"""The speaker, text, start and end of an utterance or a word."""
_MIN_PAUSE_SECONDS = 1.0
"""A pause of this length between a speaker's words starts a new segment."""


def read_response(document: Any, session: str) -> list[Segment] | None:
    """Return the segments of the parsed JSON `document`, or None if it is from none of these services."""
    if not isinstance(document, dict) or (detected := _detect_service(document)) is None:
        return None
    service, read_document = detected
    try:
        return read_document(document, session)
    except LookupError, TypeError, AttributeError:
        raise ParseError(0, f"this {service} response is incomplete; download the whole transcript again") from None


def _detect_service(document: dict[str, Any]) -> tuple[str, Callable[[Any, str], list[Segment]]] | None:
    result_keys = document["results"].keys() if isinstance(document.get("results"), dict) else set()
    if "channels" in result_keys:
        return "Deepgram", _read_deepgram
    if "transcripts" in result_keys:
        return "Amazon Transcribe", _read_amazon
    if isinstance(document.get("Transcript"), list) and ("JobName" in document or "Participants" in document):
        return "Amazon Transcribe", _read_call_analytics
    has_id = "id" in document and "segments" not in document
    if has_id and (document.keys() & {"audio_url", "audio_duration"} or document.keys() >= {"status", "words"}):
        return "AssemblyAI", _read_assemblyai
    return None


def _build_segment(session: str, entry: _Entry, units_per_second: int = 1) -> Segment:
    speaker, text, *times = entry
    start, end = (time and time / units_per_second for time in parse_interval(times[0], times[1], 0))
    return Segment(session, "" if speaker is None else str(speaker), collapse_whitespace(text), start, end)


def _read_assemblyai(document: Any, session: str) -> list[Segment]:
    if (status := document.get("status", "completed")) != "completed":
        raise ParseError(0, f"this AssemblyAI transcript has the status {status!r}; download a completed one")
    utterances = document.get("utterances") or document.get("sentences") or document.get("paragraphs")
    segments = [
        _build_segment(session, (entry.get("speaker"), entry["text"], entry["start"], entry["end"]), 1000)
        for entry in utterances or document.get("words") or ()
    ]
    if not segments and document.get("text"):
        return [_build_segment(session, (None, document["text"], None, None))]
    return segments if utterances else group_words([segments], _MIN_PAUSE_SECONDS)


def _read_deepgram(document: Any, session: str) -> list[Segment]:
    """Read the words, since utterances are optional. Speaker numbers restart in each channel."""
    channels = [channel["alternatives"][0]["words"] for channel in document["results"]["channels"]]

    def iter_words(channel: int) -> Iterator[Segment]:
        has_several_speakers = len({word.get("speaker") for word in channels[channel]}) > 1
        for word in channels[channel]:
            labels = [f"Channel {channel}"] if len(channels) > 1 else []
            if word.get("speaker") is not None and (has_several_speakers or not labels):
                labels.append(f"Speaker {word['speaker']}")
            text = word.get("punctuated_word") or word["word"]
            yield _build_segment(session, (" ".join(labels), text, word["start"], word["end"]))

    return group_words(map(iter_words, range(len(channels))), _MIN_PAUSE_SECONDS)


def _read_amazon(document: Any, session: str) -> list[Segment]:
    """Older responses have speakers only in `speaker_labels`, whose items match the words by start time."""
    results = document["results"]
    labels = results.get("speaker_labels") or []
    speaker_by_start = {
        item["start_time"]: item["speaker_label"]
        for group in (labels if isinstance(labels, list) else [labels])
        for segment in group["segments"]
        for item in segment["items"]
    }
    channels = (results.get("channel_labels") or {}).get("channels") or [results]
    words_by_channel: list[list[Segment]] = [[] for _ in channels]
    for channel, words in zip(channels, words_by_channel, strict=True):
        for item in channel["items"]:
            text = item["alternatives"][0]["content"]
            if item.get("type") != "punctuation":
                speaker = item.get("speaker_label") or speaker_by_start.get(item["start_time"])
                speaker = channel["channel_label"] if len(channels) > 1 else speaker
                words.append(_build_segment(session, (speaker, text, item["start_time"], item["end_time"])))
            elif words:
                words[-1] = replace(words[-1], text=words[-1].text + text)
    return group_words(words_by_channel, _MIN_PAUSE_SECONDS)


def _read_call_analytics(document: Any, session: str) -> list[Segment]:
    """Read Call Analytics' turns, or those of Contact Lens, which has `ParticipantId` for `ParticipantRole`."""
    segments = []
    for turn in document["Transcript"]:
        role = (turn.get("ParticipantRole") or turn["ParticipantId"]).lower()
        entry = role, turn["Content"], turn["BeginOffsetMillis"], turn["EndOffsetMillis"]
        segments.append(replace(_build_segment(session, entry, 1000), role=role))
    return segments
