"""Rendering a transcript in OpenAI's response formats."""

import json
import math
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import count, product
from statistics import fmean
from string import ascii_uppercase
from typing import Any, Literal

from fastapi.responses import JSONResponse, PlainTextResponse, Response

from rolecall.formats import render
from rolecall.library.names import is_anonymous
from rolecall.server.keep_alive import Padding
from rolecall.server.speaker_names import rename_speakers
from rolecall.transcript import Transcript, Word

ResponseFormat = Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"]
STREAMABLE_FORMATS = ("json", "text", "diarized_json")
JsonObject = dict[str, Any]

_MAX_SEGMENT_SECONDS = 30.0
_MIN_CONFIDENCE = 1e-4
_LANGUAGE_NAMES = {
    "bg": "bulgarian", "cs": "czech", "da": "danish", "de": "german", "el": "greek",
    "en": "english", "es": "spanish", "et": "estonian", "fi": "finnish", "fr": "french",
    "hr": "croatian", "hu": "hungarian", "it": "italian", "lt": "lithuanian", "lv": "latvian",
    "mt": "maltese", "nl": "dutch", "pl": "polish", "pt": "portuguese", "ro": "romanian",
    "ru": "russian", "sk": "slovak", "sl": "slovenian", "sv": "swedish", "uk": "ukrainian",
}  # fmt: skip


def assign_speaker_labels(
    transcript: Transcript, known_names: Mapping[str, str], reserved_labels: Iterable[str]
) -> Transcript:
    """Rename speakers by `known_names`, and label other anonymous ones A, B, ..., skipping `reserved_labels`."""
    speakers = [speaker.name for speaker in transcript.speakers]
    used_labels = {*speakers, *reserved_labels}
    letters = ("".join(chars) for length in count(1) for chars in product(ascii_uppercase, repeat=length))
    unused_labels = (label for label in letters if label not in used_labels)
    unknown_speakers = [speaker for speaker in speakers if is_anonymous(speaker) and speaker not in known_names]
    return rename_speakers(transcript, {**known_names, **dict(zip(unknown_speakers, unused_labels, strict=False))})


def build_response(
    transcript: Transcript, format: ResponseFormat, extras: Container[str], tokenize: Callable[[str], list[int]]
) -> Response:
    """`extras` may contain "word", "segment" and "logprobs". `tokenize` maps text to the recogniser's token ids."""
    match format:
        case "text":
            return PlainTextResponse(f"{transcript.text}\n")
        case "srt" | "vtt":
            return PlainTextResponse(render(transcript, format))
        case "json":
            body = _build_text_body(transcript)
            if "logprobs" in extras:
                body["logprobs"] = _build_logprobs(transcript.words)
        case "verbose_json":
            body = _build_verbose_body(transcript, extras, tokenize)
        case "diarized_json":
            body = {
                "task": "transcribe",
                "duration": transcript.duration,
                "segments": _build_diarized_segments(transcript),
            }
    usage = {"type": "duration", "seconds": transcript.duration}
    return JSONResponse(body | {"text": transcript.text, "usage": usage, "notes": transcript.notes})


def build_event_stream(transcript: Transcript, *, diarized: bool, logprobs: bool) -> Response:
    def get_extras(words: Sequence[Word]) -> JsonObject:
        return {"logprobs": _build_logprobs(words)} if logprobs else {}

    events: list[JsonObject] = []
    turns = [turn for turn in transcript.turns if turn.words]
    for index, (turn, segment) in enumerate(zip(turns, _build_diarized_segments(transcript), strict=True)):
        delta = {"type": "transcript.text.delta", "delta": f"{' ' if index else ''}{turn.text}"} | get_extras(
            turn.words
        )
        events += [delta | {"segment_id": segment["id"]}, segment] if diarized else [delta]
    events.append({"type": "transcript.text.done"} | _build_text_body(transcript) | get_extras(transcript.words))
    return Response("".join(f"data: {json.dumps(event)}\n\n" for event in events), media_type="text/event-stream")


def get_padding(format: ResponseFormat, *, is_stream: bool) -> Padding:
    if is_stream:
        return Padding("text/event-stream; charset=utf-8", b": transcribing\n\n")
    if format.endswith("json"):
        return Padding("application/json", b" ")
    return Padding("text/plain; charset=utf-8", b"\n", b"WEBVTT" if format == "vtt" else b"")


def _build_logprobs(words: Sequence[Word]) -> list[JsonObject]:
    return [{"token": word.text, "logprob": _compute_logprob(word)} for word in words]


def _build_text_body(transcript: Transcript) -> JsonObject:
    return {"text": transcript.text, "languages": [{"code": transcript.language}] if transcript.language else []}


def _build_diarized_segments(transcript: Transcript) -> list[JsonObject]:
    return [
        {
            "type": "transcript.text.segment",
            "id": f"seg_{index}",
            "start": turn.start,
            "end": turn.end,
            "text": turn.text,
            "speaker": turn.speaker,
            "role": turn.role,
        }
        for index, turn in enumerate(turn for turn in transcript.turns if turn.words)
    ]


def _build_verbose_body(
    transcript: Transcript, extras: Container[str], tokenize: Callable[[str], list[int]]
) -> JsonObject:
    language = _LANGUAGE_NAMES.get(transcript.language or "", "unknown")
    sentences = [words for turn in transcript.turns for words in _split_sentences(turn.words)]
    sentences.sort(key=lambda words: words[0].start)
    body: JsonObject = {"task": "transcribe", "language": language, "duration": transcript.duration}
    body["segments"] = [_build_verbose_segment(index, words, tokenize) for index, words in enumerate(sentences)]
    if "word" in extras:
        words = sorted(transcript.words, key=lambda word: word.start)
        body["words"] = [{"word": word.text, "start": word.start, "end": word.end} for word in words]
    return body


def _split_sentences(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    start = 0
    for stop, word in enumerate(words, 1):
        if (
            stop == len(words)
            or word.text.endswith((".", "?", "!"))
            or word.end - words[start].start > _MAX_SEGMENT_SECONDS
        ):
            yield words[start:stop]
            start = stop


def _build_verbose_segment(index: int, words: Sequence[Word], tokenize: Callable[[str], list[int]]) -> JsonObject:
    """`no_speech_prob` and `temperature` are 0, because only detected speech is decoded, without sampling."""
    text = " ".join(word.text for word in words)
    return {
        "id": index,
        "seek": round(100 * words[0].start),
        "start": words[0].start,
        "end": words[-1].end,
        "text": f" {text}",
        "tokens": tokenize(text),
        "temperature": 0.0,
        "avg_logprob": fmean(map(_compute_logprob, words)),
        "compression_ratio": len(text.encode()) / len(zlib.compress(text.encode())),
        "no_speech_prob": 0.0,
    }


def _compute_logprob(word: Word) -> float:
    return math.log(max(word.confidence, _MIN_CONFIDENCE))
