"""Transcription and enrollment with a library, on the example call."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from corpora.loaders import load_audio
from rolecall import Segment, Word, teaching
from rolecall.adaptation import Statistics
from rolecall.asr.utterance import Utterance
from rolecall.cli.app import app
from rolecall.diarization import SpeakerMatch
from rolecall.errors import AudioError, FormatError, StorageError, UsageError
from rolecall.formats import read_segments
from rolecall.lattice import best_words, from_words
from rolecall.library import Library, Supervision
from rolecall.library.database import DATABASE_FILENAME
from rolecall.personalization import identities, lessons
from rolecall.personalization.clean_speech import exclude_intervals, list_overlap_intervals
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.options import Options
from rolecall.pipeline.stages import revise_draft

CALL_PATH = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"
SAMPLE_RATE = 16000


@pytest.fixture(scope="module")
def reference_segments():
    return read_segments(CALL_PATH.with_name("synthetic-call.seglst.json"))


@pytest.fixture(scope="module")
def stereo():
    return load_audio(CALL_PATH, "stereo")


@pytest.fixture(scope="module")
def enrolled_snapshot(transcriber, stereo, tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("enrolled"))
    teaching.add(transcriber, library, "Maria", stereo[0])
    return library.create_snapshot()


@pytest.fixture
def library(enrolled_snapshot, tmp_path):
    """A library in which the agent is enrolled as Maria."""
    (tmp_path / DATABASE_FILENAME).write_bytes(enrolled_snapshot)
    return Library(tmp_path)


def run_voices_command(library, *arguments):
    return CliRunner().invoke(app, ["voices", *map(str, arguments)], env={"ROLECALL_LIBRARY": str(library.directory)})


def test_an_enrolled_voice_is_identified_and_updated_and_an_unknown_speaker_is_not_stored(transcriber, library):
    transcript, lesson = transcriber.study(CALL_PATH, library=library.directory)
    assert [speaker.name for speaker in transcript.speakers] == ["Maria", "Speaker 2"]
    assert library.voice("Maria").recordings == 1

    library.store(pickle.loads(pickle.dumps(lesson)))
    entry = library.entries("Maria")[-1]
    assert (entry.path, entry.role, entry.source) == (str(CALL_PATH.resolve()), "agent", Supervision.HEARD)
    assert [voice.name for voice in library.voices()] == ["Maria"]
    assert b"travel desk" in library.create_snapshot()
    assert b"booked" not in library.create_snapshot()
    assert transcriber.study(CALL_PATH, library=library.directory) == (transcript, None)


def test_a_correction_names_a_stored_unknown_speaker(transcriber, library, monkeypatch):
    monkeypatch.setattr(lessons, "MIN_UNKNOWN_SPEAKER_SECONDS", 5)
    transcript = transcriber.transcribe(CALL_PATH, library=library.directory, remember_strangers=True)
    assert [(voice.name, voice.named) for voice in library.voices()] == [("Maria", True), ("Voice 2", False)]

    def correct_turn(turn):
        words = tuple(replace(word, text=word.text.replace("train", "Traynex"), confidence=1) for word in turn.words)
        return replace(turn, speaker=turn.speaker.replace("Speaker 2", "Tom"), words=words)

    teaching.correct(
        transcriber, library, CALL_PATH, replace(transcript, turns=tuple(map(correct_turn, transcript.turns)))
    )
    assert [(voice.name, voice.recordings, voice.corrected) for voice in library.voices()] == [
        ("Maria", 2, 1),
        ("Tom", 1, 1),
    ]
    assert library.load_profile(library.find_voice_id("Tom")).terms == ("Traynex",)
    assert library.load_profile(library.find_voice_id("Maria")).terms == ()


def test_a_segment_label_selects_the_voice_regardless_of_the_embedding(transcriber, library, reference_segments):
    turn = replace(reference_segments[1], speaker="maria")
    transcript = transcriber.transcribe(CALL_PATH, library=library.directory, segments=[turn])
    assert transcript.turns[0].speaker == "maria"
    assert [entry.source for entry in library.entries("Maria")] == [Supervision.NAMED] * 2


def test_an_ambiguous_match_has_a_score_but_no_name_and_no_lesson(transcriber, library, stereo, monkeypatch):
    monkeypatch.setattr(identities, "match_speakers", lambda *_: [SpeakerMatch(0, 0.8)])
    transcript, lesson = transcriber.study(stereo[0], library=library.directory, remember_strangers=True)
    assert (transcript.speakers[0].name, transcript.speakers[0].match_score, lesson) == ("Speaker 1", 0.8, None)


def test_redacted_words_are_not_stored_and_are_erased_by_a_second_transcription(transcriber, library, stereo):
    def study(**options):
        turn = Segment("recording", "Maria", "", 0, 5)
        options |= {"library": library.directory, "segments": [turn], "keep_features": True}
        return transcriber.study(stereo[0, : 5 * SAMPLE_RATE], **options)[1]

    def get_tokens(lesson):
        return set(Statistics.from_bytes(lesson.contributions[0].adaptation_statistics).tokens)

    def store_as_recognized(lesson):
        (contribution,) = lesson.contributions
        library.store(replace(lesson, contributions=(replace(contribution, supervision=Supervision.HEARD),)))

    store_as_recognized(plain := study())
    voice_id = library.find_voice_id("Maria")
    assert "travel desk" in library.load_profile(voice_id).text.splitlines()[-1]
    store_as_recognized(masked := study(redact_only="card", redact_terms=["travel desk"]))
    sensitive_tokens = set(transcriber.recognizer.tokenizer.encode("travel desk"))
    assert sensitive_tokens <= get_tokens(plain)
    assert get_tokens(masked)
    assert not sensitive_tokens & get_tokens(masked)
    assert "travel" not in masked.contributions[0].text + library.load_profile(voice_id).text.splitlines()[-1]
    assert plain.contributions[0].excerpt.features[500:600] not in (library.directory / DATABASE_FILENAME).read_bytes()


def test_a_pickled_draft_is_revised_with_the_current_names(transcriber, library, stereo):
    draft = transcriber.create_draft(stereo[0, : 10 * SAMPLE_RATE], library=library.directory)
    draft = pickle.loads(pickle.dumps(draft))
    assert list(draft.embeddings) == ["Maria"]
    config = PipelineConfig.load(Options(library=library.directory), "")
    assert revise_draft(draft, config) == draft.transcript
    library.forget("Maria")
    assert {turn.speaker for turn in revise_draft(draft, config).turns} == {"Speaker 1"}


def test_a_failed_library_write_still_returns_the_transcript(transcriber, library, stereo, monkeypatch):
    def raise_disk_full(*_):
        raise StorageError("disk full")

    monkeypatch.setattr(Library, "store", raise_disk_full)
    turn = Segment("recording", "Maria", "", 0, 5)
    transcript = transcriber.transcribe(stereo[0, : 5 * SAMPLE_RATE], library=library.directory, segments=[turn])
    assert "morning" in transcript.text
    assert "disk full" in transcript.notes[-1]


def test_add_rejects_silence_a_mismatched_transcript_and_an_invalid_name(transcriber, library, stereo):
    before = library.create_snapshot()
    with pytest.raises(AudioError, match="no speech"):
        teaching.add(transcriber, library, "Tom", np.zeros(SAMPLE_RATE, np.float32))
    with pytest.raises(FormatError):
        teaching.add(transcriber, library, "Tom", stereo[1], [Segment("", "", "quite unrelated words " * 20)])
    with pytest.raises(UsageError):
        teaching.add(transcriber, library, "Speaker 1", stereo[1])
    assert library.create_snapshot() == before


def test_voices_commands(transcriber, library, reference_segments, monkeypatch):
    monkeypatch.setattr("rolecall.pipeline.transcriber.ParakeetModel", lambda *_: transcriber.recognizer)
    reference = CALL_PATH.with_name("synthetic-call.seglst.json")
    assert (
        run_voices_command(
            library, "add", reference_segments[1].speaker, CALL_PATH, "--transcript", reference
        ).exit_code
        == 0
    )
    assert run_voices_command(library, "rename", reference_segments[1].speaker, "Tom").exit_code == 0
    tom = json.loads(run_voices_command(library, "show", "tom", "--json").stdout)
    assert (tom["corrected"], tom["entries"][0]["path"]) == (1, str(CALL_PATH.resolve()))
    assert tom["gain"]["reference_word_count"] > 20 > tom["gain"]["baseline_errors"]
    assert "booked a train" in library.load_profile(tom["id"]).text
    assert "travel desk" not in library.load_profile(tom["id"]).text

    assert run_voices_command(library, "merge", "Tom", "Maria").exit_code == 0
    assert run_voices_command(library, "list").stdout.splitlines()[1].split()[::2] == [
        "Maria",
        "2",
        tom["last_heard"][:10],
    ]
    assert CALL_PATH.name in run_voices_command(library, "show", "Maria").stdout
    assert run_voices_command(library, "withdraw", CALL_PATH).exit_code == 0
    assert library.voice("Maria").recordings == 1
    assert run_voices_command(library, "forget", "Maria").exit_code == 0
    assert json.loads(run_voices_command(library, "list", "--json").stdout) == []


def test_overlapped_words_are_excluded():
    words = [Word(str(second), second, second + 0.9) for second in range(10)]
    lattice = replace(from_words(words), offsets=np.arange(11), tokens=np.arange(10), frames=np.arange(10))
    others = [Utterance("B", start, end, None, None) for start, end in ((-1, 0.6), (3.4, 5.5), (9, 12))]
    parts = exclude_intervals([Utterance("A", 0, 10, None, lattice)], list_overlap_intervals(others))
    assert [[word.text for word in best_words(part.lattice)] for part in parts] == [["1", "2"], ["6", "7", "8"]]
    assert exclude_intervals([Utterance("A", 0, 10, None, lattice)], [(-1, 11)]) == []
