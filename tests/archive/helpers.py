import re

from rolecall import Speaker, Transcript, Turn, Word
from rolecall.formats import render_bytes

WORD_SECONDS = 0.5
SPEAKERS = {"agent": "Speaker 1", "customer": "Speaker 2"}


def create_transcript(*turns, name="call", duration=60.0, recorded_at="2026-03-14T09:30:00", **speakers):
    """Each turn is (start, role, text). "Harbor<0.6:Harper|Harvard>" has a confidence and alternatives."""
    names = SPEAKERS | speakers
    built = []
    for start, role, text in turns:
        words = []
        for index, token in enumerate(text.split()):
            written, confidence, alternatives = re.fullmatch(r"(.+?)(?:<(0\.\d+):?(.*)>)?", token).groups("")
            interval = start + index * WORD_SECONDS, start + (index + 1) * WORD_SECONDS
            words.append(Word(written, *interval, float(confidence or 1), tuple(filter(None, alternatives.split("|")))))
        built.append(Turn(names.get(role, role), start, words[-1].end, tuple(words), role))
    speaker_records = tuple(Speaker(*item) for item in {turn.speaker: turn.role for turn in built}.items())
    return Transcript(name, duration, tuple(built), speaker_records, "en", recorded_at=recorded_at)


def write_transcript(path, *turns, format="json", **arguments):
    path.parent.mkdir(parents=True, exist_ok=True)
    transcript = create_transcript(*turns, name=path.name.partition(".")[0], **arguments)
    path.write_bytes(render_bytes(transcript, format))
