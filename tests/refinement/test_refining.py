"""Training and applying an adapter, with the real recogniser on the example call."""

import base64
import hashlib
import importlib.util
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import soundfile
from cryptography.fernet import Fernet
from typer.testing import CliRunner

from corpora.loaders import load_audio
from corpora.splices import read_speech
from rolecall import Segment, teaching
from rolecall.asr import FRAME_SECONDS, Conditioning, ParakeetModel
from rolecall.audio import open_recording
from rolecall.cli.app import app
from rolecall.errors import AudioError, LibraryError, ModelError, UsageError
from rolecall.formats import read_segments
from rolecall.lattice import best_words
from rolecall.library import Library
from rolecall.library.database import DATABASE_FILENAME
from rolecall.library.records import RefinementSummary
from rolecall.personalization.clips import load_clips
from rolecall.pipeline.recognition import RecognitionConfig, recognize_windows
from rolecall.refinement import refiner as refiner_module
from rolecall.refinement.context import RefinementObserver
from rolecall.refinement.decoding import ClipDecoder
from rolecall.refinement.refiner import Refiner
from rolecall.refinement.rescoring import PseudoLabelRescorer
from rolecall.refinement.teacher import label_clips
from rolecall.utils.spill import SpillFile

CALL_PATH = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"
SAMPLE_RATE = 16_000
EXCERPT_SECONDS = 24
IDENTITY_ADAPTER = {"encoder.layers.23.adapter.up": np.zeros((1, 1024), np.float32)}


@pytest.fixture(scope="module")
def stereo():
    return load_audio(CALL_PATH, "stereo")[:, : EXCERPT_SECONDS * SAMPLE_RATE]


@pytest.fixture(scope="module")
def reference_segments():
    return [
        segment
        for segment in read_segments(CALL_PATH.with_name("synthetic-call.seglst.json"))
        if segment.end < EXCERPT_SECONDS
    ]


@pytest.fixture(scope="module")
def enrolled_directory(transcriber, stereo, reference_segments, tmp_path_factory):
    directory = tmp_path_factory.mktemp("enrolled")
    soundfile.write(directory / "maria.wav", stereo[0], SAMPLE_RATE)
    segments = [
        Segment("", "", segment.text)
        for segment in reference_segments
        if segment.speaker == reference_segments[0].speaker
    ]
    teaching.add(transcriber, directory, "Maria", directory / "maria.wav", segments)
    return directory


@pytest.fixture
def library(enrolled_directory, tmp_path):
    shutil.copy(enrolled_directory / DATABASE_FILENAME, tmp_path)
    return Library(tmp_path)


@pytest.fixture(scope="module")
def refiner(recognizer):
    pytest.importorskip("transformers")
    return Refiner(recognizer)


@pytest.fixture
def get_encoded_seconds(monkeypatch):
    """A function that returns the seconds encoded by the upper blocks, with or without an adapter."""
    calls, run_upper_blocks = [], ParakeetModel.run_upper_blocks_packed

    def record_call(self, intermediates, parameters=None):
        calls.append((sum(map(len, intermediates)) * FRAME_SECONDS, bool(parameters)))
        return run_upper_blocks(self, intermediates, parameters)

    monkeypatch.setattr(ParakeetModel, "run_upper_blocks_packed", record_call)
    return lambda with_adapter: sum(seconds for seconds, has_adapter in calls if has_adapter == with_adapter)


def load_all_clips(library):
    return [
        clip
        for reference in library.refinements.list_references(None)
        for clip in load_clips(reference, library.refinements)
    ]


def install_adapter(library, voice_id, adapter=IDENTITY_ADAPTER):
    summary = RefinementSummary("2027-01-01T00:00:00Z", 60, "better")
    library.refinements.install(voice_id, summary, safetensors.numpy.save(adapter), set())


def make_harmful_adapter():
    """Return a random residual that overwhelms the encoder's output."""
    rng = np.random.default_rng(0)
    shapes = {"down": (1024, 16), "up": (16, 1024)}
    return {
        f"encoder.layers.23.adapter.{name}": rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()
    }


@pytest.fixture
def short_training(recognizer, monkeypatch):
    """Train one epoch on the short, clean example. The pretrained model labels it; validation is not mocked."""
    pytest.importorskip("transformers")
    from rolecall.refinement import training

    pretrained = ClipDecoder(recognizer, {})
    monkeypatch.setattr(refiner_module, "label_clips", lambda _, *arguments: label_clips(pretrained, *arguments))
    monkeypatch.setattr(refiner_module, "_MIN_SPEECH_SECONDS", 1)
    monkeypatch.setattr(refiner_module, "is_already_accurate", lambda _: False)
    monkeypatch.setattr(training, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(training, "_MAX_SUPERVISED_EPOCHS", 1)
    return training


def parse_error_rates(result):
    """Return the baseline's and the candidate's validation WER in percent."""
    return map(float, re.search(r"word errors went from ([\d.]+)% to ([\d.]+)%", result.reason).groups())


def run_voices_command(library, *arguments):
    return CliRunner().invoke(app, ["voices", *arguments], env={"ROLECALL_LIBRARY": str(library.directory)})


def test_the_loss_decreases_and_the_onnx_graph_matches_the_student(refiner, recognizer, library):
    (example,) = label_clips(
        ClipDecoder(recognizer, {}),
        PseudoLabelRescorer(library),
        [min(load_all_clips(library), key=lambda clip: clip.seconds)],
    )
    features = example.clip.features.astype(np.float32)
    features[:, 20:90] = 0
    intermediate, student = recognizer.encode_features(features), refiner._student
    student.reset()
    losses = [student.train_step([intermediate], [example.target]) for _ in range(5)]
    assert losses[-1] < 0.8 * losses[0]

    student._blocks.load_state_dict(student._average, strict=False)
    trained, _ = (
        output.detach().numpy()
        for output in student.encode([intermediate, np.vstack([intermediate, intermediate[:9]])])
    )
    adapted, pretrained = (
        recognizer.run_upper_blocks(intermediate, student.export_parameters()),
        recognizer.run_upper_blocks(intermediate),
    )
    assert np.linalg.norm(adapted - trained) < 0.7 * np.linalg.norm(pretrained - trained)


def test_an_interrupted_run_resumes_and_replaces_a_worse_adapter(refiner, library, short_training):
    class InterruptingObserver(RefinementObserver):
        def on_progress(self, stage, fraction):
            if stage == "Epoch 1":
                raise KeyboardInterrupt

    class MessageRecorder(RefinementObserver):
        def on_message(self, message):
            messages.append(message)

    voice_id, embeddings, messages = library.find_voice_id("Maria"), library.load_embeddings()[1], []
    pretrained_statistics = library.load_profile(voice_id).adaptation_statistics
    install_adapter(library, voice_id, make_harmful_adapter())
    harmful_ids = library.refinements.get_active_ids()
    with pytest.raises(KeyboardInterrupt):
        refiner.refine(library, "Maria", observer=InterruptingObserver())
    assert library.refinements.get_active_ids() == harmful_ids

    result = refiner.refine(library, "Maria", observer=MessageRecorder())
    baseline_wer, candidate_wer = parse_error_rates(result)
    assert result.kept
    assert candidate_wer < 20 < 80 < baseline_wer
    assert "interrupted" in messages[0]
    stored = safetensors.numpy.load(library.refinements.load_parameters(library.refinements.get_active_ids()[voice_id]))
    np.testing.assert_equal(stored, result.parameters)
    assert library.load_profile(voice_id).adaptation_statistics not in (None, pretrained_statistics)
    assert (library.load_embeddings()[1] == embeddings).all()
    assert result.reason in run_voices_command(library, "show", "Maria").stdout


@pytest.mark.parametrize("is_harmful", [True, False])
def test_an_adapter_that_is_no_better_is_rejected(refiner, library, short_training, monkeypatch, is_harmful):
    candidate = make_harmful_adapter() if is_harmful else IDENTITY_ADAPTER
    monkeypatch.setattr(short_training.Trainer, "generate_candidates", lambda _: [candidate])
    voice_id = library.find_voice_id("Maria")
    profile = library.load_profile(voice_id)
    result = refiner.refine(library, "Maria")
    baseline_wer, candidate_wer = parse_error_rates(result)
    assert not result.kept
    assert baseline_wer < 20
    assert candidate_wer > 80 if is_harmful else candidate_wer == baseline_wer
    assert (library.refinements.get_active_ids(), library.load_profile(voice_id)) == ({}, profile)
    assert library.refinements.get_last_attempt(voice_id) == result.reason


def test_the_command_exits_0_when_no_adapter_is_installed(refiner, library):
    result = run_voices_command(library, "refine", "maria")
    assert result.exit_code == 0
    assert "Maria stays as it was" in result.stderr


def test_invalid_requests_are_rejected_before_training(library, monkeypatch):
    for arguments in ([], ["Maria", "--all"], ["Maria", "--minutes", "0"], ["Maria", "--minutes", "nan"]):
        assert isinstance(run_voices_command(library, "refine", *arguments).exception, UsageError)
    assert isinstance(run_voices_command(library, "refine", "Nobody").exception, LibraryError)
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(ModelError, match=r"\.\[refine\]"):
        refiner_module.validate_request(1)


def test_the_reference_text_is_encrypted_with_a_key_from_the_recordings_file(library, tmp_path):
    (reference,) = library.refinements.list_references(None)
    texts = [clip.text for clip in load_clips(reference, library.refinements)]
    assert "travel desk" in " ".join(texts)

    salt, token = reference.excerpt.encrypted_text[:16], reference.excerpt.encrypted_text[16:]
    key = hashlib.blake2b(Path(reference.path).read_bytes(), digest_size=32, salt=salt).digest()
    assert json.loads(Fernet(base64.urlsafe_b64encode(key)).decrypt(token)) == texts
    assert b"travel" not in base64.urlsafe_b64decode(token)

    # The same samples in another container pass the digest check, so only the key can reject this file.
    copy_path = tmp_path / "copy.flac"
    soundfile.write(copy_path, *soundfile.read(reference.path, dtype="int16"))
    with open_recording(copy_path) as recording:
        assert recording.digest == reference.recording
    with pytest.raises(AudioError, match="changed since"):
        list(load_clips(replace(reference, path=str(copy_path)), library.refinements))


def test_moved_changed_and_deleted_files(transcriber, stereo, tmp_path):
    library, old_path, new_path = Library(tmp_path), tmp_path / "old.wav", tmp_path / "new.wav"
    soundfile.write(old_path, stereo[0, : 5 * SAMPLE_RATE], SAMPLE_RATE)
    teaching.add(transcriber, library, "Maria", old_path, [Segment("", "", "thank you for calling")])
    (original,) = load_all_clips(library)
    old_path.rename(new_path)
    with pytest.raises(AudioError, match="no longer there"):
        load_all_clips(library)
    teaching.add(transcriber, library, "Maria", new_path)
    assert load_all_clips(library)[0].text == original.text != ""

    shutil.copy(new_path, old_path)
    soundfile.write(new_path, stereo[1, : 5 * SAMPLE_RATE], SAMPLE_RATE)
    with pytest.raises(AudioError, match="changed since"):
        load_all_clips(library)
    teaching.add(
        transcriber, library, "Maria", old_path, [Segment("", "", "thank you for calling")], keep_features=True
    )
    old_path.unlink()
    (retained,) = load_all_clips(library)
    assert retained.text == original.text
    assert np.abs(retained.features - original.features).mean() < 0.02


def test_a_voice_on_its_own_channel_is_encoded_once_and_its_clips_are_stored(
    transcriber, library, stereo, get_encoded_seconds, tmp_path
):
    install_adapter(library, library.find_voice_id("Maria"))
    soundfile.write(tmp_path / "call.wav", stereo.T, SAMPLE_RATE)
    transcript = transcriber.transcribe(tmp_path / "call.wav", library=library.directory)
    for with_adapter in (True, False):
        speech_seconds = sum(
            turn.end - turn.start for turn in transcript.turns if (turn.speaker == "Maria") == with_adapter
        )
        assert speech_seconds - 1 <= get_encoded_seconds(with_adapter) < speech_seconds + 4
    assert {clip.reference.name for clip in load_all_clips(library)} == {"maria", "call"}
    assert library.load_profile(library.find_voice_id("Maria")).adaptation_statistics is not None


def test_in_one_channel_each_speaker_is_encoded_once_with_their_own_adapter(
    transcriber, library, stereo, get_encoded_seconds
):
    install_adapter(library, library.find_voice_id("Maria"))
    transcript = transcriber.transcribe(stereo.sum(axis=0), library=library.directory, learn=False)
    for with_adapter in (True, False):
        speech_seconds = sum(
            turn.end - turn.start for turn in transcript.turns if (turn.speaker == "Maria") == with_adapter
        )
        assert speech_seconds - 1 <= get_encoded_seconds(with_adapter) < speech_seconds + 4


def test_no_adapt_disables_the_adapter(transcriber, library, stereo, get_encoded_seconds):
    install_adapter(library, library.find_voice_id("Maria"))
    transcriber.transcribe(stereo[0, : 15 * SAMPLE_RATE], library=library.directory, learn=False, adapt=False)
    assert get_encoded_seconds(True) == 0 < get_encoded_seconds(False)


def test_the_shared_adapter_applies_to_unknown_speakers_in_one_pass(transcriber, library, stereo, get_encoded_seconds):
    install_adapter(library, None)
    assert transcriber.transcribe(stereo[1, : 12 * SAMPLE_RATE], library=library.directory).words
    assert get_encoded_seconds(False) == 0 < get_encoded_seconds(True)


def test_transcribing_with_an_adapter_and_restoring_do_not_import_pytorch(library, stereo, tmp_path):
    code = """
import sys
from rolecall import Transcriber
from rolecall.library import Library
from rolecall.refinement.refiner import Refiner

directory, audio = sys.argv[1:]
transcriber = Transcriber()
print(transcriber.transcribe(audio, library=directory, learn=False).text)
assert Refiner(transcriber.recognizer).restore(Library(directory), None) is None
assert not {"torch", "transformers"} & sys.modules.keys()
"""
    install_adapter(library, None)
    soundfile.write(tmp_path / "opening.wav", stereo[0, : 5 * SAMPLE_RATE], SAMPLE_RATE)
    command = [sys.executable, "-c", code, library.directory, tmp_path / "opening.wav"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "travel desk" in process.stdout.lower()
    assert library.refinements.get_active_ids() == {}
    assert library.load_profile(library.find_voice_id("Maria")).adaptation_statistics is not None


def test_a_retry_with_steering_keeps_the_adapter(corpora, recognizer, monkeypatch):
    spliced = np.concatenate([read_speech(reader, start, 5) for start in (1, 6) for reader in ("672", "7729")])
    conditioning = Conditioning(IDENTITY_ADAPTER)
    parameter_names, upper_packed = [], ParakeetModel.run_upper_blocks_packed

    def record_parameters(self, intermediates, parameters):
        parameter_names.append(set(parameters))
        return upper_packed(self, intermediates, parameters)

    monkeypatch.setattr(ParakeetModel, "run_upper_blocks_packed", record_parameters)
    with open_recording(spliced) as recording, SpillFile() as spill:
        (window,) = recognizer.encode_lower(recording.windows(), spill)
        (decoded,), _ = recognize_windows(
            recognizer, [replace(window, conditioning=conditioning)], spill, RecognitionConfig(language="en")
        )
    assert decoded.encoder_output.has_extra_steering
    assert [conditioning.adapter.keys() <= names for names in parameter_names] == [True, True]
    assert len(best_words(decoded.lattice)) > 45
