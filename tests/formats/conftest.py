import pytest

from rolecall.formats import EXTENSIONS, render
from rolecall.transcript import Speaker, Transcript, Turn, Word


def make_turn(speaker, role, start, text, channel=0):
    words = tuple(
        Word(word, start + 0.25 * index, start + 0.25 * (index + 1), 0.875, ("other",) * (index == 1))
        for index, word in enumerate(text.split())
    )
    return Turn(speaker, start, words[-1].end if words else start + 0.5, words, role, channel)


@pytest.fixture
def call():
    return make_edge_case_call()


def make_edge_case_call():
    """Two channels, an overlap, an empty turn, a long turn, and the characters that each format must escape."""
    turns = (
        make_turn("Speaker 1", "agent", 0.5, "Hello, AT&T help desk. How can I help?"),
        make_turn("Zoë Ng", "customer", 2.0, 'It says "error <b> 5", here: on my bill.', channel=1),
        make_turn("Speaker 1", "agent", 5.0, ""),
        make_turn("Speaker 1", "agent", 6.0, "Let me look at that" + " and then at the other bill" * 8 + " as well."),
        make_turn("Zoë Ng", "customer", 21.0, "=1+1", channel=1),
    )
    speakers = (Speaker("Speaker 1", "agent", 0.99, ("can i help",)), Speaker("Zoë Ng", "customer", 0.9))
    return Transcript("my call", 22.5, turns, speakers, "en", "service", ("cut short",))


@pytest.fixture
def write_transcript(tmp_path):
    def write(transcript, format):
        path = tmp_path / f"{transcript.name}{EXTENSIONS[format]}"
        path.write_text(render(transcript, format), encoding="utf-8")
        return path

    return write
