"""Round trips of arbitrary transcripts preserve every field that the format stores."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from rolecall.formats import EXTENSIONS, read_segments, read_transcript, render
from rolecall.transcript import Speaker, Transcript, Turn, Word

EDGE_CASE_WORDS = [
    "Yes.",
    "so,",
    '"no"',
    "it's",
    "10:30",
    "7",
    "=1+1",
    "a&b",
    "<b>",
    "-",
    "Это",
    "1,5",
    "Note:",
    "#",
    ";;",
]
SPEAKERS = [("Ann", "agent"), ("Zoë Ng", "customer"), ("O'Neil, Jr", "project manager"), ("Speaker 4", None)]
hypothesis_settings = settings(max_examples=30, deadline=None, derandomize=True)


@st.composite
def transcripts(draw):
    """Times are tenths of a second, which every format can hold."""
    turns, tenths = [], draw(st.sampled_from([0, 35_990]))
    for name, role in draw(st.lists(st.sampled_from(SPEAKERS), min_size=1, max_size=5)):
        words = []
        for text in draw(st.lists(st.sampled_from(EDGE_CASE_WORDS), min_size=1, max_size=12)):
            words.append(Word(text, tenths / 10, (tenths + 3) / 10, 0.5))
            tenths += draw(st.sampled_from([4, 15]))
        turns.append(Turn(name, words[0].start, words[-1].end, tuple(words), role))
    speakers = dict.fromkeys(Speaker(turn.speaker, turn.role) for turn in turns)
    return Transcript("call", tenths / 10, tuple(turns), tuple(speakers))


@pytest.fixture(scope="module")
def write_transcript(tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")

    def write(transcript, format):
        (path := directory / f"call{EXTENSIONS[format]}").write_text(render(transcript, format), encoding="utf-8")
        return path

    return write


def list_labelled_words(segments):
    return [
        (segment.speaker.replace("_", " "), segment.role, word) for segment in segments for word in segment.text.split()
    ]


@hypothesis_settings
@given(transcripts())
def test_json_round_trip_is_lossless(write_transcript, transcript):
    assert read_transcript(write_transcript(transcript, "json")) == transcript


@hypothesis_settings
@given(transcripts())
def test_turn_formats_preserve_speakers_roles_words_and_times(write_transcript, transcript):
    for format in ("txt", "json", "seglst", "stm", "textgrid", "csv"):
        segments = read_segments(write_transcript(transcript, format))
        assert list_labelled_words(segments) == list_labelled_words(transcript.segments()), format
        assert [(segment.start, segment.end) for segment in segments] == [
            (turn.start, turn.end) for turn in transcript.turns
        ]


@hypothesis_settings
@given(transcripts())
def test_subtitles_preserve_word_speakers(write_transcript, transcript):
    assert list_labelled_words(read_segments(write_transcript(transcript, "vtt"))) == list_labelled_words(
        transcript.segments()
    )
    quoted = {"<b>": "\u2039b\u203a"}
    expected = [(name, role, quoted.get(word, word)) for name, role, word in list_labelled_words(transcript.segments())]
    assert list_labelled_words(read_segments(write_transcript(transcript, "srt"))) == expected


@hypothesis_settings
@given(transcripts())
def test_ctm_preserves_words_and_rttm_preserves_times(write_transcript, transcript):
    assert " ".join(segment.text for segment in read_segments(write_transcript(transcript, "ctm"))) == transcript.text
    times = [
        time for segment in read_segments(write_transcript(transcript, "rttm")) for time in (segment.start, segment.end)
    ]
    expected = []
    for turn in transcript.turns:
        pauses = [
            (previous.end, following.start)
            for previous, following in pairwise(turn.words)
            if following.start - previous.end >= 1
        ]
        expected += [turn.start, *(time for pause in pauses for time in pause), turn.end]
    assert times == approx(expected)
