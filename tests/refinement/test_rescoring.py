"""Pseudo-labels use the same terms, adaptation and LMs as transcription. The audio is the degraded example call."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from corpora.loaders import load_audio, simulate_telephone_line
from rolecall import Segment, teaching
from rolecall.errors import RolecallError
from rolecall.formats import read_segments
from rolecall.lattice import get_best_path_words
from rolecall.library import Library
from rolecall.personalization.clips import load_clips
from rolecall.refinement.decoding import ClipDecoder
from rolecall.refinement.rescoring import PseudoLabelRescorer
from rolecall.scoring import word_errors

CALL_PATH = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"
SAMPLE_RATE = 16_000
NOISE_LEVEL = -7


@pytest.fixture(scope="module")
def agent():
    segments = read_segments(CALL_PATH.with_name("synthetic-call.seglst.json"))
    return load_audio(CALL_PATH, "stereo")[0], " ".join(
        segment.text for segment in segments if segment.speaker == segments[0].speaker
    )


def enroll_clips(transcriber, library, name, samples, text=None):
    soundfile.write(path := library.directory / f"{name}.wav", samples, SAMPLE_RATE)
    teaching.add(transcriber, library, "Maria", path, text and [Segment("", "", text)])
    (reference,) = (entry for entry in library.refinements.list_references(None) if entry.name == name)
    return list(load_clips(reference, library.refinements))


def decode_lattices(recognizer, library, clips, **options):
    features = [clip.features for clip in clips]
    return PseudoLabelRescorer(library, **options).decode_lattices(
        ClipDecoder(recognizer, {}), clips, features, use_stored_statistics=False
    )


def get_text(lattices):
    return " ".join(word for lattice in lattices for word in get_best_path_words(lattice))


def test_the_pack_and_the_voices_stored_text_rescore_pseudo_labels(transcriber, recognizer, agent, tmp_path):
    (samples, reference_text), library = agent, Library(tmp_path)
    clips = enroll_clips(transcriber, library, "muffled", simulate_telephone_line(samples, NOISE_LEVEL))
    without_pack, with_pack = (
        decode_lattices(recognizer, library, clips, roles=roles) for roles in ("auto", "service")
    )
    assert not any(np.any(lattice.language) for lattice in without_pack)
    assert all(np.any(lattice.language) for lattice in with_pack)

    for divisor in (1, 2):
        enroll_clips(transcriber, library, f"clear {divisor}", samples / divisor, reference_text)
    with_history = decode_lattices(recognizer, library, clips)
    assert (
        word_errors(reference_text, get_text(with_history)).errors
        < word_errors(reference_text, get_text(without_pack)).errors
    )


def test_vocabulary_terms_bias_pseudo_labels(transcriber, recognizer, agent, tmp_path):
    library = Library(tmp_path)
    clips = enroll_clips(transcriber, library, "opening", agent[0][: 5 * SAMPLE_RATE])
    assert "travell" not in get_text(decode_lattices(recognizer, library, clips)).lower()
    assert "travell" in get_text(decode_lattices(recognizer, library, clips, vocabulary=["Travell Desk"])).lower()


@pytest.mark.parametrize(
    ("option", "role_counts", "pack"),
    [
        ("auto", {"doctor": 3, "customer": 1}, "clinical"),
        ("auto", {"tutor": 3}, None),
        ("auto", {}, None),
        ("none", {"doctor": 3}, None),
        ("service", {"doctor": 3}, "service"),
    ],
)
def test_the_pack_is_the_named_one_or_that_of_the_voices_usual_role(option, role_counts, pack, tmp_path):
    selected = PseudoLabelRescorer(Library(tmp_path), option)._select_pack(role_counts)
    assert (selected and selected.name) == pack


@pytest.mark.parametrize("option", ["roles", "vocabulary"])
def test_a_missing_file_is_rejected_before_decoding(option, tmp_path):
    with pytest.raises(RolecallError, match="absent"):
        PseudoLabelRescorer(Library(tmp_path), **{option: tmp_path / "absent"})
