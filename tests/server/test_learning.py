"""What recordings teach the library and the role pack, how it reaches other recordings, and how it is erased."""

import io
import shutil
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest

from rolecall.audio.decode import decode_audio
from rolecall.errors import StorageError
from rolecall.formats import json as json_format
from rolecall.formats import render
from rolecall.library import Library, Supervision
from rolecall.library.names import is_anonymous
from rolecall.personalization.collection import Collection
from rolecall.roles import load_pack
from rolecall.server import learning, startup
from rolecall.server.access import AccessPolicy
from rolecall.server.admission import Limits
from tests.library.factories import make_contribution, make_lesson, store_contribution
from tests.server.fakes import FakeTranscriber, make_similar_embedding
from tests.server.helpers import read_all_bytes, rename_roles, rename_speaker, replace_word, wait_until


@pytest.fixture(autouse=True)
def fake_teaching(library_updates, monkeypatch):
    """Replaces `teaching.correct` by one that stores a synthetic contribution for each named speaker."""

    def correct(transcriber, library, audio, transcript):
        names = [speaker.name for speaker in transcript.speakers if not is_anonymous(speaker.name)]
        contributions = [make_contribution(name, "call", supervision=Supervision.CORRECTED) for name in names]
        with ExitStack() as exit_stack:
            digest = decode_audio(audio, None, exit_stack).digest
        lesson = make_lesson(transcript.name, *contributions, complete=True)
        library.store(replace(lesson, recording=digest, path=str(audio)))

    monkeypatch.setattr(learning.teaching, "correct", correct)


def add_call(client, name, speaker=None):
    """Upload audio that is unique to `name`, and name its first speaker."""
    recording_path = client.add_recording(name.encode() * 2000, f"{name}.ul")
    if speaker:
        name_speaker(client, recording_path, speaker)
    return recording_path


def name_speaker(client, recording_path, name):
    client.send_correction(recording_path, rename_speaker(client.get(recording_path).json()["speakers"][0], name))
    assert client.wait_until_idle(recording_path)["problem"] is None


def list_voice_names(server):
    return [voice.name for voice in server.library.voices()]


def test_deletion_withdraws_after_the_data_directory_has_moved(tmp_path, start_server):
    server = start_server()
    corrected, recognized = add_call(server.client, "monday", "Maria"), add_call(server.client, "tuesday")
    path = str(server.service.store.get_audio_path(recognized.rpartition("/")[2]))
    server.library.store(replace(make_lesson("tuesday", make_contribution("Tom", "tuesday")), path=path))
    server.stop()
    shutil.move(tmp_path / "data", tmp_path / "moved")
    server = start_server(directory=tmp_path / "moved")
    server.client.delete(corrected)
    assert list_voice_names(server) == ["Tom"]
    server.client.delete(recognized)
    assert list_voice_names(server) == []


def test_failed_withdrawal_keeps_the_recording_for_another_attempt(server, client, monkeypatch):
    def fail(*_, **__):
        raise StorageError("the disk is full")

    recording_path = add_call(client, "monday", "Maria")
    with monkeypatch.context() as patch:
        patch.setattr(Library, "withdraw", fail)
        assert client.delete(recording_path).status_code == 500
    assert client.get(f"{recording_path}/audio").status_code == 200
    assert client.delete(recording_path).status_code == 204
    assert list_voice_names(server) == []


@pytest.mark.parametrize("deleted_index", [0, 1])
def test_voice_outlives_one_of_two_copies(server, client, deleted_index):
    copies = [add_call(client, "monday", "Maria") for _ in range(2)]
    client.delete(copies.pop(deleted_index))
    client.wait_until_idle(copies[0])
    assert list_voice_names(server) == ["Maria"]
    client.delete(copies[0])
    assert list_voice_names(server) == []


def test_approving_an_unnamed_copy_keeps_the_voice(server, client):
    named, copy = add_call(client, "monday", "Maria"), add_call(client, "monday")
    client.send_correction(copy)
    client.wait_until_idle(copy)
    assert list_voice_names(server) == ["Maria"]
    client.delete(named)
    client.wait_until_idle(copy)
    assert list_voice_names(server) == []


def test_undone_review_is_withdrawn(server, client):
    recording_path = add_call(client, "monday", "Maria")
    server.service.store.update_record(recording_path.rpartition("/")[2], reviewed=False, update_pending_since=0.0)
    client.wait_until_idle(recording_path)
    assert list_voice_names(server) == []


@pytest.fixture
def similar_calls(server, client):
    """Calls whose first speaker resembles Maria to the given cosine. None is named yet."""
    cosines = {"same": 1.0, "approved": 1.0, "redacted": 1.0, "uncertain": 0.77, "other": 0.3}
    for name, cosine in cosines.items():
        server.transcriber.embeddings[name, "Speaker 1"] = make_similar_embedding("Maria", cosine)
    paths = {
        name: client.add_recording(name.encode() * 2000, f"{name}.ul", redact=name == "redacted") for name in cosines
    }
    client.send_correction(paths["approved"])
    return paths


def get_match(client, recording_path):
    status = client.get(recording_path).json()
    return status["speakers"][0], [suggestion["voice"] for suggestion in status["suggestions"]]


def wait_for_matches(server):
    store = server.service.store
    wait_until(
        lambda: store.get_setting("matched_voices", {}).keys() == {str(voice.id) for voice in server.library.voices()}
    )
    wait_until(lambda: all(record.matched_revision == record.revision for record in store.list_records()))


def test_naming_a_voice_reaches_earlier_calls(server, client, similar_calls):
    add_call(client, "monday", "Maria")
    wait_for_matches(server)
    assert {name: get_match(client, path) for name, path in similar_calls.items()} == {
        "same": ("Maria", []),
        "approved": ("Speaker 1", ["Maria"]),
        "redacted": ("Speaker 1", []),
        "uncertain": ("Speaker 1", ["Maria"]),
        "other": ("Speaker 1", []),
    }
    assert not client.get(similar_calls["same"]).json()["reviewed"]
    details = client.get(f"/api/voices/{server.library.voices()[0].id}").json()
    assert [(entry["name"], entry["path"], bool(entry["id"])) for entry in details["entries"]] == [
        ("monday", None, True)
    ]
    assert {status["name"] for status in details["suggested"]} == {"approved", "uncertain"}


def test_suggestions_are_confirmed_or_rejected_for_good(server, client, similar_calls):
    store_contribution(server.library, "Maria", "sample")
    wait_for_matches(server)
    for name, is_accepted in (("uncertain", True), ("approved", False)):
        answer = {"speaker": "Speaker 1", "voice": "Maria", "is_accepted": is_accepted}
        client.post(f"{similar_calls[name]}/suggestions", json=answer).raise_for_status()
    client.send_correction(similar_calls["approved"], replace_word("train", "tram"))
    wait_for_matches(server)
    assert get_match(client, similar_calls["uncertain"]) == ("Maria", [])
    assert get_match(client, similar_calls["approved"]) == ("Speaker 1", [])


def test_withdrawn_name_leaves_the_calls_that_it_reached(server, client, similar_calls):
    recording_path = add_call(client, "monday", "Maria")
    wait_for_matches(server)
    name_speaker(client, recording_path, "Tom")
    wait_for_matches(server)
    assert {get_match(client, path)[0] for path in similar_calls.values()} == {"Speaker 1"}
    assert wait_until(lambda: b"maria" not in read_all_bytes(server.recordings_directory).lower())


def get_pack_state(server):
    pack = load_pack(server.service.pack.path)
    return pack.roles, pack.description.split(" in ")[1]


@pytest.fixture
def bank_calls(client):
    """Two calls with the roles banker and client, after three that keep the built-in roles and are reviewed."""
    paths = [client.add_recording(b"audio", f"{index}.wav") for index in range(5)]
    for index, path in enumerate(paths):
        client.send_correction(path, rename_roles("banker", "client") if index > 2 else None)
    return paths


def test_training_takes_one_set_of_roles_unless_recordings_are_chosen(server, client, bank_calls):
    assert client.post("/api/roles/train").json()["words"].keys() == {"banker", "client"}
    chosen_ids = [path.rpartition("/")[2] for path in bank_calls[:2]]
    client.post("/api/roles/train", json={"recordings": chosen_ids})
    assert get_pack_state(server) == (("agent", "customer"), "2 conversations.")
    client.delete(bank_calls[0])
    assert get_pack_state(server) == (("agent", "customer"), "1 conversation.")


def test_trained_pack_is_the_default_for_every_client_wherever_the_data_moves(
    tmp_path, server, client, bank_calls, start_server
):
    client.post("/api/roles/train")
    server.transcriber.unblocked.clear()
    queued = f"/api/recordings/{client.upload().json()['id']}"
    server.stop()
    shutil.move(tmp_path / "data", tmp_path / "moved")
    server = start_server(directory=tmp_path / "moved")
    assert server.client.wait_until_idle(queued)["options"]["roles"] == "reviewed"
    assert server.transcriber.calls[0][2]["roles"] == str(server.service.pack.path)
    assert server.client.get("/api/settings").json()["packs"][0] == "reviewed"
    server.client.put("/api/roles/default", json={"is_default": False})
    assert "roles" not in server.client.upload().json()["options"]


def test_kept_transcript_stays_in_the_pack_until_it_is_erased(server, client, bank_calls):
    client.send_correction(bank_calls[3], replace_word("train", "Eurostar"))
    client.post("/api/roles/train")
    client.delete(bank_calls[3], params={"keep_learned": True})
    client.delete(bank_calls[4])
    assert get_pack_state(server) == (("banker", "client"), "1 conversation.")
    assert "Eurostar" not in client.get("/api/roles/reviewed.seglst.json").text
    client.delete(f"/api/roles/kept/{bank_calls[3].rpartition('/')[2]}")
    assert not server.service.pack.path.exists()
    assert b"Eurostar" not in read_all_bytes(server.recordings_directory)


def test_transcripts_teach_later_and_earlier_ones_without_a_library(server, client, monkeypatch):
    """The stand-in model is the set of recordings that it was built from, and "tram" needs three others."""

    def revise(draft, corpus_lm, **_):
        document = render(draft.transcript, "json")
        return json_format.read(document.replace("train", "tram")) if len(corpus_lm) >= 3 else draft.transcript

    monkeypatch.setattr(Collection, "build_lm", lambda collection, key=None: collection._entries.keys() - {key})
    server.transcriber.revise = revise
    server.transcriber.embeddings["a", "Speaker 1"] = make_similar_embedding("Maria", 1.0)
    store_contribution(server.library, "Maria", "sample")
    paths = [add_call(client, name) for name in "ab"]
    client.send_correction(paths[1])
    paths += [add_call(client, name) for name in "cde"]
    assert len(server.transcriber.corpus_lm) == 4
    assert wait_until(lambda: "a" in [hit["recording"] for hit in client.search("tram") if hit["is_exact"]])
    assert client.get(paths[0]).json()["speakers"] == ["Maria", "Speaker 2"]
    assert "a train" in client.get_transcript(paths[1])["turns"][1]["text"]
    client.delete(paths[0])
    client.transcribe()
    assert server.transcriber.corpus_lm == {path.rpartition("/")[2] for path in paths[1:]}
    client.headers["authorization"] = "Bearer any"
    client.transcribe()
    assert server.transcriber.corpus_lm is None


def test_refinement_runs_beside_the_server_and_waits_for_an_empty_queue(tmp_path, monkeypatch):
    events = []

    def create_refiner(recognizer, library, options, is_idle, model_directory):
        return SimpleNamespace(start=lambda: events.append(is_idle()), stop=lambda: events.append(is_idle()))

    def create_server(service, policy):
        return SimpleNamespace(run=lambda _: service.store.add_recording("call.wav", {}, io.BytesIO(b"audio")))

    monkeypatch.setattr(startup, "IdleRefiner", create_refiner)
    monkeypatch.setattr(startup, "validate_request", lambda _: None)
    monkeypatch.setattr(startup, "create_server", create_server)
    monkeypatch.setattr(startup.signal, "signal", lambda *_: None)
    monkeypatch.setattr(startup.os, "umask", lambda _: None)
    startup.run_server(FakeTranscriber(), AccessPolicy(), 0, Limits(1, 1), tmp_path, None, refine=True)
    assert events == [True, False]
