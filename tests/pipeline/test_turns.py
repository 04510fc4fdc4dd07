import pytest

from rolecall.asr import DecodedWindow, EncoderOutput
from rolecall.audio.timeline import Timeline
from rolecall.formats import render
from rolecall.lattice import from_words
from rolecall.pipeline.speakers import Diarization
from rolecall.pipeline.turns import build_first_pass_segments
from rolecall.pipeline.utterances import build_utterances
from rolecall.scoring.speaker_statistics import compute_speaker_statistics
from rolecall.transcript import Speaker, Transcript, Turn, Word


def make_words(*phrases):
    """Each phrase is a start time and its words, which last 0.3 s each."""
    return [
        Word(word, start + 0.3 * index, start + 0.3 * (index + 1))
        for start, text in phrases
        for index, word in enumerate(text.split())
    ]


def build_turns(**phrases_by_speaker):
    encoder_output = EncoderOutput(0, Timeline(((0.0, 200.0),)), None, None)
    windows = [
        DecodedWindow(encoder_output, from_words(make_words(*phrases))) for phrases in phrases_by_speaker.values()
    ]
    utterances, spans = build_utterances(list(phrases_by_speaker), windows)
    return [
        (turn.speaker, turn.text)
        for turn in build_first_pass_segments(spans, [span.build_lattice(utterances) for span in spans])
    ]


def test_an_address_with_pauses_and_a_backchannel_is_one_turn():
    turns = build_turns(a=[(0, "It is 776"), (3, "Main Street,"), (6, "Forest Ranch.")], b=[(4.5, "Okay.")])
    assert turns == [("a", "It is 776 Main Street, Forest Ranch."), ("b", "Okay.")]


def test_a_one_word_answer_ends_the_question():
    turns = build_turns(a=[(0, "Any fever?"), (2, "Any cough?")], b=[(1, "No.")])
    assert turns == [("a", "Any fever?"), ("b", "No."), ("a", "Any cough?")]


def test_a_reply_ends_an_unfinished_sentence():
    turns = build_turns(a=[(0, "I think we"), (4, "Exactly.")], b=[(1.2, "We should leave now.")])
    assert turns == [("a", "I think we"), ("b", "We should leave now."), ("a", "Exactly.")]


def test_a_long_silence_or_a_long_monologue_starts_a_new_turn():
    assert len(build_turns(a=[(0, "One moment."), (8, "Found it.")])) == 2
    assert len(build_turns(a=[(2 * index, "Here is another sentence.") for index in range(40)])) == 3


def test_a_word_that_both_speakers_decoded_stays_in_its_sentence():
    turns = build_turns(a=[(0, "Including over the counter?")], b=[(0.9, "counter?"), (5, "No, nothing.")])
    assert turns == [("a", "Including over the counter?"), ("b", "No, nothing.")]


def test_intervals_run_through_short_pauses_unless_another_speaks_in_them():
    intervals = [(0.0, 1.0), (1.5, 2.0), (2.8, 3.2), (3.2, 4.0), (6.0, 7.0)]
    diarization = Diarization([], {("a", 0): intervals, ("b", 0): [(2.2, 2.6)]})
    assert diarization.list_reported_intervals("a") == ((0.0, 2.0), (2.8, 4.0), (6.0, 7.0))


def test_rttm_and_talk_time_leave_out_the_pauses_of_a_joined_turn():
    turn = Turn("Ann", 0.0, 4.6, tuple(make_words((0, "One moment."), (4, "Found it."))))

    def list_rttm_intervals(speaker):
        lines = render(Transcript("call", 5.0, (turn,), (speaker,)), "rttm").splitlines()
        return [tuple(map(float, line.split()[3:5])) for line in lines]

    assert list_rttm_intervals(Speaker("Ann")) == [(0.0, 0.6), (4.0, 0.6)]
    assert list_rttm_intervals(Speaker("Ann", intervals=((0.0, 1.5),))) == [(0.0, 1.5)]
    assert compute_speaker_statistics(Transcript("call", 5.0, (turn,), ()))["Ann"].talk_time == pytest.approx(1.2)
