"""The default pipeline on real speech."""

import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from corpora.evaluation import SETS, score_transcript
from corpora.loaders import get_audio_path, load_audio, load_reference
from corpora.splices import make_silence, read_speech
from rolecall.audio import SAMPLE_RATE
from rolecall.diarization import segmentation
from rolecall.errors import ModelError, UsageError
from rolecall.formats import read_segments, read_transcript, render
from rolecall.scoring import word_errors
from rolecall.scoring.speakers import count_diarization_errors
from rolecall.transcript import Segment
from rolecall.utils.hub import fetch_hub_files

EXAMPLE = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"
MAN, OTHER_MAN, WOMAN = "1320", "908", "8555"


@pytest.fixture(scope="module")
def call(corpora):
    """A real call, (2, samples), with both sides at one level."""
    samples = load_audio(corpora / "harper-valley/call.wav", "stereo")
    return samples * 0.03 / samples.std(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def clean(transcriber, call):
    return transcriber.transcribe(call)


@pytest.fixture(scope="module")
def call_with_television(call):
    """The customer's side also has continuous speech, about 20 dB under the customer."""
    return call + np.stack([0 * call[0], 0.15 * read_speech(MAN, 0, 60)[: call.shape[1]]])


def get_speaker_at(transcript, time):
    return min(transcript.turns, key=lambda turn: max(turn.start - time, time - turn.end)).speaker


def get_role_text(transcript, role):
    return " ".join(turn.text for turn in transcript.turns if turn.role == role)


def assert_same_conversation(transcript, expected, max_errors=2):
    assert len([speaker for speaker in transcript.speakers if speaker.name != "Background"]) == 2
    for role in ("agent", "customer"):
        assert word_errors(get_role_text(expected, role), get_role_text(transcript, role)).errors <= max_errors


def test_a_mono_mix_has_the_words_and_roles_of_the_stereo_call(transcriber, call, clean):
    assert_same_conversation(transcriber.transcribe(call.sum(axis=0)), clean)


def test_a_soft_caller_in_one_channel_stays(transcriber, call, clean):
    transcript = transcriber.transcribe(call[0] + 0.1 * call[1])
    assert_same_conversation(transcript, clean)
    assert transcript.notes == ()


def test_a_speakers_own_quiet_sentence_stays(transcriber, call, clean):
    quiet = call.copy()
    quiet[0, 37 * SAMPLE_RATE : 41 * SAMPLE_RATE] *= 0.1
    assert_same_conversation(transcriber.transcribe(quiet), clean)


def test_a_television_in_one_channel_adds_no_words(transcriber, call_with_television, clean):
    transcript = transcriber.transcribe(call_with_television.sum(axis=0))
    assert word_errors(clean.text, transcript.text).insertions <= 4
    assert word_errors(clean.text, transcript.text).rate < 0.2


def test_a_television_on_one_side_is_left_out_with_a_note(transcriber, call_with_television, clean):
    transcript = transcriber.transcribe(call_with_television)
    assert_same_conversation(transcript, clean, max_errors=4)
    (note,) = transcript.notes
    assert 15 < int(note.split()[0]) < 51
    assert "background" in note


def test_kept_background_has_its_own_label_and_no_role(transcriber, call_with_television, clean):
    transcript = transcriber.transcribe(call_with_television, keep_background=True)
    assert_same_conversation(transcript, clean, max_errors=4)
    background = [turn for turn in transcript.turns if turn.speaker == "Background"]
    assert {turn.role for turn in background} == {None}
    assert sum(len(turn.words) for turn in background) > 50
    assert transcript.notes == ()


def test_word_times_map_back_from_joined_windows(transcriber, call, clean):
    delayed = np.insert(call, [22 * SAMPLE_RATE] * 8 * SAMPLE_RATE, 0, axis=1)
    starts = {(word.text, round(word.start)): word.start for word in clean.words if word.start > 22}
    shifted = [word for word in transcriber.transcribe(delayed).words if (word.text, round(word.start - 8)) in starts]
    errors = [abs(word.start - 8 - starts[word.text, round(word.start - 8)]) for word in shifted]
    assert len(errors) > 30
    assert np.quantile(errors, 0.95) <= 0.1


def test_the_intervals_survive_json(clean, tmp_path):
    (tmp_path / "call.json").write_text(render(clean, "json"))
    assert all(speaker.intervals for speaker in clean.speakers)
    assert read_transcript(tmp_path / "call.json") == clean


def test_short_replies_are_recognised_in_their_speakers_context(transcriber, corpora):
    transcript = transcriber.transcribe(get_audio_path("bank-calls", "196f8bde51ef4618"))
    assert score_transcript(SETS["stereo-calls"], transcript)["WER by role"].rate < 0.05
    assert "you too" in get_role_text(transcript, "customer").lower()
    assert transcript.text.isascii()


def test_part_of_a_real_meeting_has_its_four_speakers_and_their_overlap(transcriber, corpora):
    start, end = 260, 560
    samples = load_audio(get_audio_path("ami-meetings", "TS3012a"))[start * SAMPLE_RATE : end * SAMPLE_RATE]
    transcript = transcriber.transcribe(samples)
    reference = [
        Segment("", segment.speaker, "", max(segment.start - start, 0), min(segment.end, end) - start)
        for segment in load_reference("ami-meetings", "TS3012a")
        if segment.end > start and segment.start < end
    ]
    intervals = sorted(transcript.list_speaker_intervals(), key=lambda segment: segment.start)
    errors = count_diarization_errors(reference, intervals)
    assert len(transcript.speakers) == 4
    assert errors.confusion / errors.length < 0.1
    assert sum(later.start < earlier.end for earlier, later in pairwise(intervals)) >= 5


def test_ten_speakers_with_two_turns_each(transcriber, corpora):
    transcript = transcriber.transcribe(corpora.parent / "cases" / "audio" / "ten-speakers.opus")
    assert [turn.speaker for turn in transcript.turns] == [f"Speaker {number}" for number in range(1, 11)] * 2


def test_a_monologue_has_one_speaker(transcriber, corpora):
    assert len(transcriber.transcribe(read_speech(MAN, 0, 40)).speakers) == 1


def test_a_speaker_with_five_percent_of_the_speech_is_found(transcriber, corpora):
    pause = make_silence(0.4)
    parts = read_speech(MAN, 0, 24), pause, read_speech(OTHER_MAN, 1, 2.5), pause, read_speech(MAN, 24, 23.5)
    transcript = transcriber.transcribe(np.concatenate(parts))
    assert [get_speaker_at(transcript, time) for time in (15, 25.65, 35)] == ["Speaker 1", "Speaker 2", "Speaker 1"]


def test_a_change_of_speaker_with_no_pause(transcriber, corpora):
    samples = np.concatenate([read_speech(reader, start, 5) for start in (1, 6) for reader in (MAN, OTHER_MAN)])
    turns = transcriber.transcribe(samples).turns
    changes = [after.start for before, after in pairwise(turns) if before.speaker != after.speaker]
    assert changes == pytest.approx([5, 10, 15], abs=0.4)


def test_a_backchannel_is_attributed_to_its_speaker(transcriber, call):
    spans = (34.05, 34.43), (12.6, 15.3), (17.1, 20.3)
    word, *context = (call[1, round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] for start, end in spans)
    before = np.concatenate([*context, make_silence(0.4), read_speech(WOMAN, 1, 5), make_silence(0.4)])
    transcript = transcriber.transcribe(np.concatenate([before, word, make_silence(0.4), read_speech(WOMAN, 6, 5)]))
    (yes,) = (turn for turn in transcript.turns if turn.text.lower().startswith("yes"))
    assert (yes.speaker, len(transcript.speakers)) == ("Speaker 1", 2)


def test_a_second_softer_person_on_one_side_stays(transcriber, corpora):
    left = np.concatenate([read_speech(MAN, 0, 14), make_silence(12), 0.25 * read_speech(WOMAN, 0, 14)])
    right = np.concatenate([make_silence(15), read_speech(OTHER_MAN, 0, 10), make_silence(15)])
    transcript = transcriber.transcribe(np.stack([left, right]))
    assert [get_speaker_at(transcript, time) for time in (7, 20, 33)] == ["Speaker 1", "Speaker 2", "Speaker 3"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 2),
        ({"min_speakers": 3}, 3),
        ({"max_speakers": 1}, 1),
        ({"min_speakers": 2, "max_speakers": 5}, 2),
        ({"diarizer": "bic", "speakers": 2}, 2),
    ],
)
def test_the_speaker_count_obeys_its_bounds(transcriber, options, expected):
    transcript = transcriber.transcribe(load_audio(EXAMPLE)[: 18 * SAMPLE_RATE], **options)
    assert len(transcript.speakers) == expected
    assert word_errors(" ".join(segment.text for segment in read_script()[:4]), transcript.text).rate < 0.1


def read_script():
    return read_segments(EXAMPLE.with_suffix(".seglst.json"))


def test_one_speaker_on_two_channels_keeps_every_turn_on_its_channel(transcriber):
    transcript = transcriber.transcribe(load_audio(EXAMPLE, "stereo")[:, : 18 * SAMPLE_RATE], speakers=1)
    assert [(turn.speaker, turn.channel) for turn in transcript.turns] == [("Speaker 1", 0), ("Speaker 1", 1)] * 2


@pytest.mark.parametrize(
    "options", [{"min_speakers": 0}, {"min_speakers": 3, "max_speakers": 2}, {"speakers": 4, "max_speakers": 3}]
)
def test_contradictory_bounds_are_rejected(transcriber, options):
    with pytest.raises(UsageError, match="speakers"):
        transcriber.transcribe(EXAMPLE, **options)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_a_sentence_in_another_language_is_preserved(transcriber, tmp_path):
    def synthesize(voice, text):
        subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", tmp_path / "speech.wav", text], check=True)
        return np.append(load_audio(tmp_path / "speech.wav"), make_silence(2))

    sentence = "Buenos días, he perdido mi tarjeta y necesito una nueva."
    english = synthesize("en-us", "Hello, my name is John and I would like to check my balance today. Thank you.")
    assert sentence in transcriber.transcribe(np.concatenate([english, synthesize("es", sentence), english])).text


def test_the_segmentation_model_loads_from_a_directory_without_the_hub(tmp_path, monkeypatch):
    downloaded = fetch_hub_files(segmentation.REPOSITORY, ["onnx/model.onnx"], "", segmentation.REVISION)
    shutil.copytree(downloaded, tmp_path / "copy" / "onnx")
    monkeypatch.setattr(segmentation, "fetch_hub_files", None)
    monkeypatch.setenv(segmentation.DIRECTORY_VARIABLE, str(tmp_path / "copy"))
    assert segmentation.load_segmentation_model().get_outputs()[0].shape[-1] == 7
    monkeypatch.setenv(segmentation.DIRECTORY_VARIABLE, str(tmp_path))
    with pytest.raises(ModelError, match=segmentation.DIRECTORY_VARIABLE):
        segmentation.load_segmentation_model()
