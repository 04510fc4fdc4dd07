"""The versioned JSON format, which stores every field of a `Transcript`."""

import json
import re
from dataclasses import asdict
from typing import Any

from rolecall.formats.fields import ParseError
from rolecall.scoring.speaker_statistics import compute_speaker_statistics
from rolecall.transcript import Transcript, Turn, Word

FORMAT = "rolecall-transcript"
VERSION = 1

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def render(transcript: Transcript) -> str:
    statistics = compute_speaker_statistics(transcript)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "name": transcript.name,
        "duration": transcript.duration,
        "language": transcript.language,
        "pack": transcript.pack,
        "notes": transcript.notes,
        "recorded_at": transcript.recorded_at,
        "is_redacted": transcript.is_redacted,
        "masked_intervals": transcript.masked_intervals,
        "speakers": [asdict(speaker) | asdict(statistics[speaker.name]) for speaker in transcript.speakers],
        "turns": [_serialize_turn(turn) for turn in transcript.turns],
    }
    return json.dumps(document, ensure_ascii=False, indent=1, default=float) + "\n"


def _serialize_turn(turn: Turn) -> dict[str, object]:
    return {
        "speaker": turn.speaker,
        "role": turn.role,
        "channel": int(turn.channel),
        "start": turn.start,
        "end": turn.end,
        "text": turn.text,
        "words": [{name: getattr(word, name) for name in Word.__slots__} for word in turn.words],
    }


def parse(text: str) -> Any:
    """Parse any JSON `text`. Raises `ParseError`, also for strings that cannot be encoded as UTF-8."""
    try:
        document = json.loads(text)
        if _SURROGATE.search(text):
            json.dumps(document, ensure_ascii=False).encode()
        return document
    except UnicodeEncodeError as error:
        surrogate = ascii(error.object[error.start]).strip("'")
        raise ParseError(0, f"{surrogate} is an unpaired surrogate; remove it") from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").lower()
        raise ParseError(error.lineno, f"not valid JSON ({cause} at column {error.colno}); correct it there") from None
    except RecursionError, ValueError:
        raise ParseError(0, "this JSON is nested too deeply or has an oversized integer; export it again") from None


def is_rolecall_document(document: Any) -> bool:
    """Return whether the parsed `document` is in this format. Raises `ParseError` for an unsupported version."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        return False
    version = document.get("version")
    if not isinstance(version, int) or version < 1:
        raise ParseError(0, f"{version!r} is not a version of this format; transcribe the recording again")
    if version > VERSION:
        raise ParseError(
            0, f"a newer Rolecall wrote this transcript (version {version}; this one reads {VERSION}); upgrade Rolecall"
        )
    return True


def read(text: str) -> Transcript:
    document = parse(text)
    if not is_rolecall_document(document):
        raise ParseError(0, "not a Rolecall JSON transcript; write one with `rolecall transcribe -f json`")
    from rolecall.formats.json_schema import validate_transcript  # Pydantic is slow to import

    return validate_transcript(document)
