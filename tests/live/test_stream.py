"""Live recognition of a real call."""

import numpy as np
import pytest

from corpora.loaders import load_audio
from rolecall import teaching
from rolecall.audio import SAMPLE_RATE
from rolecall.errors import UsageError
from rolecall.library import Library
from rolecall.live import Endpoint, Final, Partial, Revision, SpeechStart
from rolecall.scoring import word_errors


def push_pieces(stream, audio, seconds):
    length = round(seconds * SAMPLE_RATE)
    pieces = np.split(audio, range(length, len(audio), length))
    return [event for piece in pieces for event in stream.push(piece)] + stream.flush()


def select_events(events, *types):
    return [event for event in events if isinstance(event, types)]


def test_real_call_in_any_pieces_gives_the_same_turns_and_closes_like_a_file(transcriber, corpora):
    audio = load_audio(corpora / "harper-valley" / "call.wav", "stereo").T[3 * SAMPLE_RATE : 19 * SAMPLE_RATE]
    with transcriber.stream(channels=2, partials=False) as stream:
        expected_events = push_pieces(stream, audio, 5.0)
    stream = transcriber.stream(channels=2, name="call")
    events = push_pieces(stream, audio, 0.02)
    assert [event for event in events if not isinstance(event, Partial)] == expected_events
    live, closed = stream.get_transcript(), stream.close()
    assert {(turn.channel, turn.speaker, turn.role) for turn in live.turns} == {
        (0, "Speaker 1", "agent"),
        (1, "Speaker 2", "customer"),
    }
    assert "national bank" in live.turns[0].text.lower()
    assert word_errors(closed.text, live.text).rate < 0.15
    assert [(speaker.name, speaker.role) for speaker in closed.speakers] == [
        ("Speaker 1", "agent"),
        ("Speaker 2", "customer"),
    ]
    assert (closed.name, closed.duration) == ("call", 16)
    for channel in range(2):
        kinds = [type(event) for event in select_events(events, SpeechStart, Endpoint) if event.channel == channel]
        assert kinds == [SpeechStart, Endpoint] * (len(kinds) // 2)
    assert select_events(events, Partial)
    assert stream.close() is closed
    with pytest.raises(UsageError, match="closed"):
        stream.push(audio)


def test_mono_speakers_are_separated_and_a_known_voice_is_named_and_learned(transcriber, example_call, tmp_path):
    library = Library(tmp_path / "library")
    teaching.add(transcriber, library, "Maria", example_call[18 * SAMPLE_RATE : 25 * SAMPLE_RATE, 0])
    (before,) = library.voices()
    with transcriber.stream(library=library.directory, partials=False) as stream:
        events = push_pieces(stream, example_call[: round(10.5 * SAMPLE_RATE)].sum(axis=1), 1.0)
        closed = stream.close()
    turns = {event.index: event for event in select_events(events, Final, Revision)}.values()
    labels = {(5 < event.turn.start < 10, event.label) for event in turns}
    assert labels == {(False, "Maria (agent)"), (True, "Speaker 2 (customer)")}
    assert [speaker.name for speaker in closed.speakers] == ["Maria", "Speaker 2"]
    assert library.voices()[0].seconds > before.seconds


def test_flush_inside_speech_keeps_the_timeline(transcriber, example_call):
    with transcriber.stream(partials=False) as stream:
        first = push_pieces(stream, example_call[: round(3.25 * SAMPLE_RATE), 0], 5.0)
        second = push_pieces(stream, example_call[round(3.25 * SAMPLE_RATE) : 5 * SAMPLE_RATE, 0], 5.0)
        transcript = stream.get_transcript()
    assert (first[-1], second[-1]) == (Endpoint(0, 3.25), Endpoint(0, 5.0))
    assert word_errors("Good morning, you have reached the travel desk. How can I help you?", transcript.text).rate == 0
    assert transcript.words[-1].end == pytest.approx(4.63, abs=0.3)


@pytest.mark.parametrize("seconds", [0, 1])
def test_stream_without_speech_closes_to_an_empty_transcript(transcriber, seconds):
    stream = transcriber.stream()
    assert stream.push(np.zeros(seconds * SAMPLE_RATE)) == []
    transcript = stream.close()
    assert (transcript.turns, transcript.duration) == ((), seconds)


@pytest.mark.parametrize("arguments", [{"segments": "call.rttm"}, {"channel_roles": "a,b"}, {"endpoint_seconds": 0}])
def test_invalid_argument_is_named(transcriber, arguments):
    with pytest.raises(UsageError, match=f"`{next(iter(arguments))}`"):
        transcriber.stream(**arguments)
