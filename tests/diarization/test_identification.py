import numpy as np
import pytest

from rolecall.diarization import SpeakerEmbedding, load_embedding_model, match_speakers
from rolecall.library.records import SpeakerProfile
from rolecall.personalization.identities import IdentifiedVoice, Identity

SIZE = 256


def make_voices(count, seed=0):
    """Return the statistics of 30 s of each of `count` unrelated voices."""
    return np.column_stack([np.random.default_rng(seed).normal(size=(count, SIZE)), np.full(count, 30)]).astype("f4")


def make_speaker(statistics, cosine=0.9, seconds=30):
    target, other = statistics[:-1], make_voices(1, seed=7)[0, :-1]
    other -= target * (target @ other) / (target @ target)
    vector = cosine * target / np.linalg.norm(target) + np.sqrt(1 - cosine**2) * other / np.linalg.norm(other)
    return SpeakerEmbedding(load_embedding_model().identity, np.append(vector, seconds))


def test_a_voice_is_found_among_ten_thousand_and_an_unknown_speaker_is_not():
    enrolled = make_voices(10_000)
    found, unknown = match_speakers([make_speaker(enrolled[4_321]), make_speaker(make_voices(1, seed=1)[0])], enrolled)
    assert (found.index, found.is_confident) == (4_321, True)
    assert unknown.probability < 0.001


def test_a_larger_library_needs_a_higher_similarity():
    enrolled = make_voices(10_000)
    speakers = (make_speaker(enrolled[0], cosine) for cosine in np.arange(0.4, 0.9, 0.01))
    borderline = next(candidate for candidate in speakers if match_speakers([candidate], enrolled[:2])[0].is_confident)
    assert not match_speakers([borderline], enrolled)[0].is_confident


def test_two_speakers_of_one_recording_are_never_the_same_voice():
    enrolled = make_voices(5)
    worse, better = match_speakers([make_speaker(enrolled[2], 0.75), make_speaker(enrolled[2], 0.95)], enrolled)
    assert (worse.is_confident, better.is_confident, better.index) == (False, True, 2)
    assert not any(candidate.is_confident for candidate in match_speakers([make_speaker(enrolled[2])] * 2, enrolled))


def test_a_duplicate_enrollment_halves_the_probability():
    enrolled = make_voices(5)
    (match,) = match_speakers([make_speaker(enrolled[0])], np.vstack([enrolled, enrolled[0]]))
    assert match.probability == pytest.approx(0.5, abs=0.01)


def test_there_is_no_match_without_speech_or_voices():
    enrolled = make_voices(5)
    assert match_speakers([make_speaker(enrolled[0], seconds=1)], enrolled) == [None]
    assert match_speakers([make_speaker(enrolled[0])], np.array([])) == [None]


def test_embeddings_of_two_models_do_not_add():
    with pytest.raises(ValueError, match="cannot be added"):
        SpeakerEmbedding("one", np.ones(3)) + SpeakerEmbedding("other", np.ones(3))


def test_a_role_that_the_voice_never_had_makes_a_borderline_match_uncertain():
    voice = IdentifiedVoice(1, SpeakerProfile("Ann", True, None, "", (), {"agent": 12}), is_labelled=False)
    borderline, clear = (Identity(make_speaker(make_voices(1)[0]), score, voice) for score in (0.95, 0.9999))
    assert borderline.weigh_role("agent") == borderline
    assert borderline.weigh_role("customer").voice is None
    assert borderline.weigh_role("customer").match_score == pytest.approx(0.19 / 0.24)
    assert clear.weigh_role("customer").voice == voice


def test_the_packaged_model_keeps_the_space_in_which_libraries_store_voices():
    assert load_embedding_model().identity == "rolecall-e1aa05b9394e7215"
