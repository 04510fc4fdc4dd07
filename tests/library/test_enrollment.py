"""Choosing one person's speech to enroll, and naming only that person afterwards."""

from pathlib import Path

import pytest
import soundfile
from typer.testing import CliRunner

from corpora.loaders import get_audio_path, list_call_sides, load_audio
from rolecall import teaching
from rolecall.cli.app import app
from rolecall.errors import AudioError
from rolecall.formats import read_segments
from rolecall.library import Library

CALL_PATH = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"


def test_two_speakers_are_enrolled_together_only_as_a_group(transcriber, tmp_path):
    for audio, segments in (
        (CALL_PATH, None),
        (load_audio(CALL_PATH), None),
        (CALL_PATH, read_segments(CALL_PATH.with_suffix(".seglst.json"))),
    ):
        with pytest.raises(AudioError, match="2 people speak"):
            teaching.add(transcriber, tmp_path, "Maria", audio, segments)
    assert Library(tmp_path).voices() == []
    assert teaching.add(transcriber, tmp_path, "Desk", CALL_PATH, group=True) > 17


@pytest.mark.parametrize(("is_mono", "selection"), [(False, {"channel": 1}), (True, {"role": "Customer"})])
def test_a_channel_or_a_role_selects_one_person(transcriber, tmp_path, is_mono, selection):
    assert (
        7
        < teaching.add(transcriber, tmp_path, "Tom", load_audio(CALL_PATH) if is_mono else CALL_PATH, **selection)
        < 13
    )
    first, second = transcriber.transcribe(CALL_PATH, library=tmp_path, learn=False).speakers
    assert (first.name, second.name) == ("Speaker 1", "Tom")
    assert first.match_score < 0.1 < 0.9 < second.match_score


def test_a_role_selects_its_words_from_a_transcript(transcriber, tmp_path):
    teaching.add(
        transcriber, tmp_path, "Tom", CALL_PATH, read_segments(CALL_PATH.with_suffix(".seglst.json")), role="customer"
    )
    text = Library(tmp_path).load_profile(Library(tmp_path).find_voice_id("Tom")).text
    assert "booked a train" in text
    assert "travel desk" not in text


@pytest.mark.parametrize(("selection", "cause"), [({"channel": 2}, "no channel 2"), ({"role": "doctor"}, "agent, cus")])
def test_a_selection_without_a_speaker_is_rejected(transcriber, tmp_path, selection, cause):
    with pytest.raises(AudioError, match=cause):
        teaching.add(transcriber, tmp_path, "Tom", CALL_PATH, **selection)


def test_the_command_warns_of_a_short_enrollment(transcriber, tmp_path, monkeypatch):
    monkeypatch.setattr("rolecall.pipeline.transcriber.ParakeetModel", lambda *_: transcriber.recognizer)
    soundfile.write(tmp_path / "short.wav", load_audio(CALL_PATH, "stereo")[:, :160_000].T, 16_000)
    arguments = ["voices", "add", "Maria", str(tmp_path / "short.wav"), "--channel", "0", "--library", str(tmp_path)]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0
    assert "often not be recognised" in result.stderr


def test_a_similar_caller_does_not_get_the_enrolled_name(transcriber, corpora, tmp_path):
    first, second = [side for side in list_call_sides("tune") if side[2] == "hv44"][:2]
    teaching.add(transcriber, tmp_path, "Ann", get_audio_path("bank-calls", first[0]["session_id"]), channel=first[1])
    transcript, lesson = transcriber.study(get_audio_path("bank-calls", "010d38f5ada54e0d"), library=tmp_path)
    assert ([speaker.name for speaker in transcript.speakers], lesson) == (["Speaker 1", "Speaker 2"], None)
    returning = transcriber.transcribe(get_audio_path("bank-calls", second[0]["session_id"]), library=tmp_path)
    assert {turn.channel for turn in returning.turns if turn.speaker == "Ann"} == {second[1]}
