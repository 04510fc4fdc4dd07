"""The whole server, with the real recogniser, on the example call."""

import base64
import io
import json
import wave

import numpy as np
import openai
import pytest
from openai.types.audio import TranscriptionDiarized, TranscriptionVerbose

from corpora.loaders import get_audio_path, load_audio
from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.scoring import word_errors
from tests.server.fakes import EXAMPLE_AUDIO
from tests.server.helpers import TRANSCRIPTIONS_PATH, read_all_bytes, rename_speaker, replace_word, wait_until

REFERENCE = json.loads(EXAMPLE_AUDIO.with_suffix(".seglst.json").read_text())


@pytest.fixture
def server(start_server, transcriber):
    return start_server(transcriber)


def extract_turns(*turns):
    """Return the example call's turns with these indices as a mono WAV file."""
    with open_recording(EXAMPLE_AUDIO) as recording:
        pieces = [
            recording.read(index % 2, REFERENCE[index]["start_time"] - 0.2, REFERENCE[index]["end_time"] + 0.3)
            for index in turns
        ]
    return encode_wav(np.concatenate(pieces))


def encode_wav(samples):
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return content.getvalue()


def encode_data_url(content):
    return f"data:audio/wav;base64,{base64.b64encode(content).decode()}"


def test_the_official_client_gets_words_and_roles(client, recognizer):
    create = client.create_openai_client().audio.transcriptions.with_raw_response.create
    response = create(file=EXAMPLE_AUDIO, model="gpt-4o-transcribe-diarize", response_format="diarized_json")
    diarized = TranscriptionDiarized.model_validate_json(response.text, strict=True)
    assert word_errors(" ".join(turn["words"] for turn in REFERENCE), diarized.text).rate < 0.05
    assert [(turn.speaker, turn.role) for turn in diarized.segments] == [("A", "agent"), ("B", "customer")] * 3

    response = create(file=extract_turns(0), model="whisper-1", response_format="verbose_json")
    segment = TranscriptionVerbose.model_validate_json(response.text, strict=True).segments[0]
    assert recognizer.tokenizer.decode(segment.tokens).strip() == segment.text.strip()


def test_known_speakers_are_named_and_not_stored(server, client):
    known_speakers = {
        "known_speaker_names": ["Speaker 1", "Ann"],
        "known_speaker_references": [encode_data_url(extract_turns(index)) for index in (1, 0)],
    }
    create = client.create_openai_client().audio.transcriptions.create
    response = create(file=extract_turns(2, 3, 4, 5), model="m", response_format="diarized_json", **known_speakers)
    assert [segment.speaker for segment in response.segments] == ["Ann", "Speaker 1"] * 2
    assert {path.name for path in server.recordings_directory.parent.rglob("*")} - {"index.sqlite"} == {
        "recordings",
        "recordings.sqlite",
        "server.lock",
    }


def test_a_reference_may_start_in_mid_sentence(client, corpora):
    speech = load_audio(get_audio_path("librispeech-test", "3729"))
    clip, call = (encode_wav(speech[first * SAMPLE_RATE : last * SAMPLE_RATE]) for first, last in ((1, 4), (0, 10)))
    known_speakers = {"known_speaker_names[]": "Ann", "known_speaker_references[]": encode_data_url(clip)}
    assert (
        client.transcribe(call, response_format="diarized_json", **known_speakers).json()["segments"][0]["speaker"]
        == "Ann"
    )


def test_bad_audio_is_a_400_that_names_the_file(server, client):
    create = client.create_openai_client().audio.transcriptions.create
    with pytest.raises(openai.BadRequestError, match=r"notes\.wav: not a recording"):
        create(file=("notes.wav", b"Buy milk." * 99), model="m")
    with pytest.raises(openai.BadRequestError, match="the reference for Ann: not a recording"):
        create(
            file=EXAMPLE_AUDIO,
            model="m",
            known_speaker_names=["Ann"],
            known_speaker_references=[encode_data_url(b"text" * 99)],
        )
    assert (
        client.get(client.add_recording(b"Buy milk." * 99, "notes.wav"))
        .json()["problem"]
        .startswith("notes.wav: not a")
    )
    with client.send_partial_upload(TRANSCRIPTIONS_PATH, 1):
        pass
    assert wait_until(lambda: client.get_job_count() == 0)


def test_corrections_update_the_library_and_deletion_withdraws_them(server, client):
    recording_path = client.add_recording()
    client.send_correction(recording_path, rename_speaker("Speaker 1", "Maria"))
    client.send_correction(recording_path, replace_word("travel", "Travvel"))
    assert client.wait_until_idle(recording_path)["problem"] is None
    (voice,) = client.get("/api/voices").json()
    profile = server.library.load_profile(voice["id"])
    assert (voice["name"], voice["corrected"], profile.terms, profile.role_counts) == (
        "Maria",
        1,
        ("Travvel",),
        {"agent": 1},
    )
    assert profile.adaptation_statistics
    assert (
        client.transcribe(extract_turns(2, 4), response_format="diarized_json").json()["segments"][0]["speaker"]
        == "Maria"
    )
    client.delete(recording_path)
    assert client.get("/api/voices").json() == []
    assert b"Travvel" not in read_all_bytes(server.recordings_directory.parent)


def test_voices_page_renames_merges_and_deletes(page, server, client):
    from playwright.sync_api import expect

    def submit_dialog(action, name, text=None):
        page.get_by_role("button", name=f"{action} {name}").click()
        if text:
            page.keyboard.type(text)
        page.get_by_role("dialog").get_by_role("button", name=action).click()
        expect(page.get_by_role("dialog")).to_have_count(0)
        return client.get(recording_path).json()["speakers"]

    recording_path = client.add_recording()
    client.send_correction(recording_path, rename_speaker("Speaker 1", "Maria"))
    client.send_correction(recording_path, rename_speaker("Speaker 2", "Tom"))
    client.wait_until_idle(recording_path)
    page.goto(f"{server.url}/#/voices")
    expect(page.locator(".minutes")).to_have_text([f"{voice.seconds / 60:.1f}" for voice in server.library.voices()])
    assert submit_dialog("Rename", "Maria", "<i>Marie") == ["<i>Marie", "Tom"]
    expect(page.get_by_role("button", name="Rename <i>Marie")).to_be_visible()
    assert submit_dialog("Merge", "Tom") == ["<i>Marie"]
    expect(page.locator("td a")).to_have_text(["<i>Marie"])
    assert submit_dialog("Forget", "<i>Marie") == ["Speaker 1"]
    client.send_correction(recording_path)
    client.wait_until_idle(recording_path)
    assert server.library.voices() == []
