"""The main job, through the Python API."""

import itertools
import json
import os
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pytest

import rolecall
from corpora.loaders import get_audio_path, list_sessions, load_audio, load_entries
from corpora.mixing import simulate_conversation
from corpora.splices import read_speech
from rolecall.errors import AudioError, FormatError, UsageError
from rolecall.formats import read_segments
from rolecall.language.identification import identify_language
from rolecall.language.words import normalize
from rolecall.pipeline.language_check import UNSUPPORTED_LANGUAGE_NOTE
from rolecall.pipeline.options import SCRIPTS, Options
from rolecall.pipeline.segments import load_given_segments
from rolecall.pipeline.stages import run_pipeline
from rolecall.pipeline.window_sources import encode_speaker_intervals
from rolecall.scoring import word_errors
from rolecall.scoring.report import score

EXAMPLE = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"
REFERENCE = EXAMPLE.with_suffix(".seglst.json")


@pytest.fixture(scope="module")
def example(transcriber):
    return transcriber.transcribe(EXAMPLE)


@pytest.fixture(scope="module")
def opening():
    """The example's first two turns, as (2, samples)."""
    return load_audio(EXAMPLE, "stereo")[:, : round(read_segments(REFERENCE)[1].end * 16000) + 4000]


def test_the_real_call(corpora, transcriber):
    transcript = transcriber.transcribe(corpora / "harper-valley" / "call.wav")
    report = score(read_segments(corpora / "harper-valley" / "call.seglst.json"), transcript.segments())
    assert report.wer.rate <= 0.1
    assert {(turn.channel, turn.role) for turn in transcript.turns} == {(0, "agent"), (1, "customer")}
    assert (transcript.language, transcript.pack) == ("en", "service")
    assert transcript.turns[0].text.startswith("Hello")
    assert transcript.turns[0].text.endswith("?")


def test_turns_and_times_follow_the_speech(example):
    segments = read_segments(REFERENCE)
    assert [turn.role for turn in example.turns] == [segment.role for segment in segments]
    for turn, segment in zip(example.turns, segments, strict=True):
        assert segment.start - 0.2 < turn.start < segment.start + 0.3
        assert segment.end - 0.4 < turn.end < segment.end + 0.2
        assert all(word.start < word.end and 0 < word.confidence <= 1 for word in turn.words)
        assert all(first.end <= second.start for first, second in itertools.pairwise(turn.words))


def test_the_number_of_threads_changes_nothing(example):
    assert rolecall.Transcriber(threads=1).transcribe(EXAMPLE) == example


def test_swapping_the_channels_swaps_no_role(transcriber, example):
    swapped = transcriber.transcribe(load_audio(EXAMPLE, "stereo")[::-1])
    assert [(turn.role, 1 - turn.channel) for turn in swapped.turns] == [(t.role, t.channel) for t in example.turns]


@pytest.mark.parametrize("reader", ["3729", "8555", "672"])
def test_a_clip_cut_in_mid_sentence_is_recognized(corpora, transcriber, reader):
    clip = load_audio(get_audio_path("librispeech-test", reader))[16_000:64_000]
    expected = " ".join(entry["words"] for entry in load_entries("librispeech-test")[reader][:2]).split()
    assert sum(word in expected for word in normalize(transcriber.transcribe(clip).text)) >= 4


def test_overlapping_voices_lose_no_whole_sentence(corpora, transcriber):
    sides, turns = simulate_conversation(list_sessions("librispeech-test", "tune")[:2], turn_count=8)
    hypothesis = transcriber.transcribe(sides.sum(axis=0)).text
    assert word_errors(" ".join(turn.text for turn in turns), hypothesis).rate < 0.15


@pytest.mark.parametrize("readers", [("1320", "908"), ("672", "7729")])
def test_voices_spliced_in_mid_phrase_are_recognized(corpora, transcriber, readers):
    spliced = np.concatenate([read_speech(reader, start, 5) for start in (1, 6) for reader in readers])
    assert len(transcriber.transcribe(spliced).text.split()) > 45


def test_silence_gives_an_empty_transcript(transcriber):
    transcript = transcriber.transcribe(np.zeros(48_000, np.float32))
    assert (transcript.turns, transcript.speakers, transcript.duration) == ((), (), 3.0)


def test_roles_can_be_given_or_left_out(transcriber, opening):
    given = transcriber.transcribe(opening, channel_roles=["host", "guest"])
    assert [turn.role for turn in given.turns] == ["host", "guest"]
    plain = transcriber.transcribe(opening, roles="none")
    assert [(turn.speaker, turn.role) for turn in plain.turns] == [("Speaker 1", None), ("Speaker 2", None)]


def test_channel_roles_must_fit_the_channels(transcriber, opening):
    with pytest.raises(AudioError, match="names 2 roles, but the recording has 1"):
        transcriber.transcribe(opening[0], channel_roles="agent,customer")


def test_given_segments_keep_their_order_times_and_speakers(transcriber, tmp_path):
    entries = json.loads(REFERENCE.read_text())[3::-1]
    entries.insert(1, entries[0] | {"start_time": 500.0, "end_time": 501.0, "words": ""})
    other = entries[0] | {"session_id": "another call"}
    (tmp_path / "turns.json").write_text(json.dumps([other, *({**e, "words": "", "role": "x"} for e in entries)]))
    transcript = transcriber.transcribe(EXAMPLE, segments=tmp_path / "turns.json")
    for turn, entry in zip(transcript.turns, entries, strict=True):
        assert (turn.speaker, turn.start, turn.end) == (entry["speaker"], entry["start_time"], entry["end_time"])
        assert turn.role == entry["role"]
        assert word_errors(entry["words"], turn.text).errors <= 1


def test_segments_of_other_recordings_are_refused():
    segments = [rolecall.Segment(session, "a", "", 0, 1) for session in ("one", "My_Call.wav")]
    assert load_given_segments(segments, "my call") == segments[1:]
    assert load_given_segments(segments[:1], "two") == segments[:1]
    with pytest.raises(FormatError, match="no segments for 'two'"):
        load_given_segments(segments[:1], "two", allow_other_name=False)
    with pytest.raises(FormatError, match="needs a start time"):
        load_given_segments([rolecall.Segment("one", "a", "hello")], "one")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("speakers", 0),
        ("speakers", "2"),
        ("speakers", 2.5),
        ("speakers", True),
        ("redact", "no"),
        ("language", "xx"),
        ("channel_roles", "a,"),
        ("vocabulary", [1]),
        ("keep_features", True),
    ],
)
def test_an_invalid_option_is_refused_by_its_parameter_name(name, value):
    with pytest.raises(UsageError, match=f"`{name}`"):
        rolecall.transcribe(EXAMPLE, **{name: value})


def test_an_unknown_pack_is_refused():
    with pytest.raises(UsageError, match="nope"):
        rolecall.transcribe(EXAMPLE, roles="nope")


def test_options_accept_paths_lists_and_numpy_integers():
    segments = [rolecall.Segment("call", "Ann", "", 0, 1)]
    options = Options(speakers=np.int64(2), roles=Path("a.pack"), vocabulary=("a",), segments=segments)
    assert (type(options.speakers), options.segments) == (int, segments)


def test_cancellation_stops_at_the_next_window(transcriber):
    cancellation, fractions = threading.Event(), []

    def cancel(fraction):
        fractions.append(fraction)
        cancellation.set()

    with pytest.raises(CancelledError):
        transcriber.transcribe(EXAMPLE, progress=cancel, cancellation=cancellation)
    assert len(fractions) == 1


def test_a_window_source_replaces_diarization(transcriber):
    first = read_segments(REFERENCE)[0]
    with transcriber.open_context(EXAMPLE, Options(), "call") as context:
        intervals = {("caller", 0): [(first.start, first.end)]}
        transcript, _ = run_pipeline(context, lambda context: encode_speaker_intervals(context, intervals))
    assert word_errors(first.text, transcript.text).errors <= 1


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "I lost my debit card, can you send a new one?"),
        ("de", "Guten Tag, ich habe meine Karte verloren und brauche eine neue."),
        ("nl", "Goedemorgen, ik ben mijn pas kwijt en ik heb een nieuwe nodig."),
        ("es", "Buenos días, he perdido mi tarjeta y necesito una nueva."),
        ("uk", "Добрий день, я загубив свою картку і мені потрібна нова."),  # noqa: RUF001
        (None, "5 5 3 0 4"),
    ],
)
def test_languages_are_identified(language, text):
    assert identify_language(text.split(), SCRIPTS) == language


def test_english_keeps_accents_and_rules_out_other_scripts(recognizer):
    mask = recognizer.tokenizer.get_logit_mask("LATIN")
    assert not mask[recognizer.tokenizer.encode("José Müller paid €25")].any()
    assert mask[recognizer.tokenizer.encode("привет")].any()


def test_a_language_that_the_model_lacks_gets_a_note_and_no_code(corpora, transcriber):
    transcript = transcriber.transcribe(corpora.parent / "cases" / "audio" / "mandarin.flac")
    assert (transcript.language, transcript.notes) == (None, (UNSUPPORTED_LANGUAGE_NOTE,))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pbx.ul", "he began a confused complaint against the wizard who had vanished behind the curtain on the left"),
        ("hold-music.flac", "if she could only see phronsie for just one moment"),
    ],
)
def test_irregular_audio_gives_only_its_sentence(corpora, transcriber, name, expected):
    assert word_errors(expected, transcriber.transcribe(corpora.parent / "cases" / "audio" / name).text).errors <= 1


def test_one_speaker_on_two_channels_keeps_every_word_and_time(transcriber, opening):
    fractions = []
    single, default = (
        transcriber.transcribe(opening, speakers=1, progress=fractions.append),
        transcriber.transcribe(opening),
    )
    assert len(single.speakers) == 1
    assert [(turn.start, turn.end, turn.channel) for turn in single.turns] == [
        (turn.start, turn.end, turn.channel) for turn in default.turns
    ]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_the_recording_time_comes_from_the_name_or_else_the_file(transcriber, tmp_path):
    for name, expected in (("call-20260304-093000.ul", "2026-03-04T09:30:00"), ("call.ul", "2001-09-0")):
        (tmp_path / name).write_bytes(b"\xff" * 8_000)
        os.utime(tmp_path / name, (1e9, 1e9))
        assert transcriber.transcribe(tmp_path / name).recorded_at.startswith(expected)
