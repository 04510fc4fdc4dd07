"""Terms in whole transcriptions. In the clip, Piper's voices john and ljspeech each say `REFERENCE`."""

from pathlib import Path

import pytest

from corpora.loaders import load_audio
from rolecall import Segment, teaching
from rolecall.library import Library

CLIP = Path(__file__).with_name("synthetic-terms.opus")
CALL = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"
REFERENCE = "Did the Symbicort help, Mr. Okonkwo?"
TURNS = [Segment("", "Tom", "", 0.0, 4.0), Segment("", "Maria", "", 4.0, 8.0)]
SAMPLE_RATE = 16000


def test_listed_terms_are_recognized_after_role_rescoring(transcriber, tmp_path):
    path = tmp_path / "terms.txt"
    path.write_text("- SYMBICORT\n- Ngozi Okonkwo\n- Help\n")
    assert "symbicort" not in transcriber.transcribe(CLIP, segments=TURNS).text.lower()
    for turn in transcriber.transcribe(CLIP, segments=TURNS, roles="clinical", vocabulary=path).turns:
        assert turn.text.startswith("Did the SYMBICORT help")


def test_speech_without_the_terms_is_unchanged(transcriber):
    terms = ["Symbicort", "Okonkwo", "Qashqai", "Zhang Wei", "Will", "Train", "IT", "Fryday"]
    assert transcriber.transcribe(CALL, vocabulary=terms).text == transcriber.transcribe(CALL).text


@pytest.fixture
def enroll_speaker(transcriber, tmp_path):
    """Enroll one speaker's half of the clip as a separate recording, with its reference transcript."""

    def enroll_speaker(turn):
        samples = load_audio(CLIP)[int(turn.start * SAMPLE_RATE) : int(turn.end * SAMPLE_RATE)]
        teaching.add(transcriber, tmp_path, turn.speaker, samples, [Segment("", turn.speaker, REFERENCE)])

    return enroll_speaker


def test_learned_term_applies_to_its_speaker_until_deletion(transcriber, enroll_speaker, tmp_path):
    def list_speakers_with_term(**options):
        transcript = transcriber.transcribe(CLIP, segments=TURNS, library=tmp_path, learn=False, **options)
        return [turn.speaker for turn in transcript.turns if "Symbicort" in turn.text]

    enroll_speaker(TURNS[0])
    assert list_speakers_with_term() == ["Tom"]
    assert list_speakers_with_term(adapt=False) == []
    Library(tmp_path).forget("Tom")
    assert list_speakers_with_term() == []


def test_term_learned_from_two_speakers_applies_to_all(transcriber, enroll_speaker, tmp_path):
    for turn in TURNS:
        enroll_speaker(turn)
    unknown_speaker = [Segment("", "Ann", "", 0.0, 4.0)]
    assert "Symbicort" in transcriber.transcribe(CLIP, segments=unknown_speaker, library=tmp_path, learn=False).text
