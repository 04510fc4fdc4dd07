"""Storing, correcting, exporting and deleting recordings, and training roles on them."""

import io
import os
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import fields, replace

import pytest
from typer.testing import CliRunner

from rolecall import Speaker, Turn, Word
from rolecall.audio import open_recording
from rolecall.cli.app import app
from rolecall.errors import AudioError, FormatError, StorageError
from rolecall.formats import BINARY_MEDIA_TYPES, EXTENSIONS
from rolecall.roles import load_pack
from rolecall.server import learning, startup
from rolecall.server.corrections import CorrectedSpeaker, CorrectedTurn, CorrectedWord
from rolecall.server.store import (
    SCHEMA,
    RecordingNotFoundError,
    RecordingStore,
    StoreInUseError,
    TranscriptNotReadyError,
)
from tests.server.fakes import EXAMPLE_AUDIO, FakeTranscriber, build_transcript
from tests.server.helpers import read_all_bytes, rename_roles, rename_speaker, replace_word, wait_until


def test_correction_is_saved_passed_to_the_library_and_exported(client, library_updates):
    recording_path = client.add_recording()
    client.send_correction(recording_path, replace_word("train", "Eurostar"))
    assert (
        client.send_correction(recording_path, rename_speaker("Speaker 1", "Maria")).json()["talk"][0]["name"]
        == "Maria"
    )
    assert client.wait_until_idle(recording_path)["reviewed"]
    assert "a Eurostar for" in library_updates[-1].text
    assert library_updates[-1].turns[0].speaker == "Maria"
    for format in EXTENSIONS.keys() - BINARY_MEDIA_TYPES.keys():
        response = client.get(f"{recording_path}/export/{format}")
        assert ("maria" if format == "rttm" else "eurostar") in response.text.lower()
        assert response.headers["content-type"].startswith("text/plain")
    for format, media_type in BINARY_MEDIA_TYPES.items():
        response = client.get(f"{recording_path}/export/{format}")
        archive = zipfile.ZipFile(io.BytesIO(response.content))
        assert any(b"Eurostar" in archive.read(name) for name in archive.namelist())
        assert response.headers["content-type"] == media_type


def test_repeated_correction_is_idempotent_and_stale_one_is_rejected(client):
    recording_path = client.add_recording()
    deletion = client.build_correction(recording_path) | {"stop": 1, "turns": []}
    stale = client.build_correction(recording_path, replace_word("train", "tram"))
    responses = [client.patch(f"{recording_path}/transcript", json=body) for body in (deletion, deletion, stale)]
    assert [response.status_code for response in responses] == [200, 200, 409]
    assert len(client.get_transcript(recording_path)["turns"]) == 3


@pytest.mark.parametrize(
    "change",
    [
        replace_word("train", " "),
        replace_word("train", "two\nlines"),
        rename_speaker("Speaker 1", "Speaker 2"),
        rename_speaker("Speaker 1", "x" * 101),
        lambda document: document["speakers"].pop(),
        lambda document: document["turns"][0].update(end=1e9),
        lambda document: document["turns"][0].update(start="NaN"),
        lambda document: document["turns"][0].pop("words"),
        lambda document: document["turns"][0].update(channel=-1),
        lambda document: document["turns"][0]["words"][0].update(start=5),
        lambda document: document["turns"][0]["words"][0].update(confidence="NaN"),
        lambda document: document["speakers"][0].update(match_score=1.5),
    ],
)
def test_invalid_correction_changes_nothing(client, change):
    recording_path = client.add_recording()
    before = client.get_transcript(recording_path)
    assert client.send_correction(recording_path, change).status_code == 400
    assert client.get_transcript(recording_path) == before


def test_deleting_erases_audio_and_words(server, client):
    kept, recording_path = client.add_recording(b"other audio"), client.add_recording(name="Smithers.opus")
    client.send_correction(recording_path, replace_word("train", "Eurostar"))
    playback = client.get(f"{recording_path}/audio").content
    private_data = (EXAMPLE_AUDIO.read_bytes(), playback, b"Eurostar", b"Smithers")
    client.wait_until_idle(recording_path)
    assert client.search("Eurostar")
    assert all(value in read_all_bytes(server.recordings_directory) for value in private_data)
    assert client.delete(recording_path).status_code == 204
    assert not any(value in read_all_bytes(server.recordings_directory) for value in private_data)
    assert b"eurostar" not in read_all_bytes(server.recordings_directory).lower()
    assert [client.get(f"{recording_path}{suffix}").status_code for suffix in ("", "/audio", "/transcript")] == [
        404
    ] * 3
    assert client.get_transcript(kept)["turns"]


def test_deletion_cancels_a_running_transcription(server, client):
    server.transcriber.unblocked.clear()
    id = client.upload().json()["id"]
    client.upload(name="next.opus")
    wait_until(lambda: server.transcriber.calls)
    client.delete(f"/api/recordings/{id}")
    assert wait_until(lambda: server.transcriber.calls[1:])[0][0] == "next"
    assert not list(server.recordings_directory.glob(f"{id}*"))


@pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX's")
def test_files_are_private_and_never_named_by_the_client(server, client):
    recording_path = client.add_recording(name="../../outside.opus")
    client.get(f"{recording_path}/audio")
    assert client.get(recording_path).json()["name"] == "outside"
    assert not list(server.recordings_directory.parents[1].rglob("outside*"))
    assert {
        path.stat().st_mode & 0o077 for path in (server.recordings_directory, *server.recordings_directory.iterdir())
    } == {0}


def test_failures_are_shown_and_can_be_retried(start_server, monkeypatch):
    def fail(*_):
        raise AudioError("unsupported codec")

    server = start_server(FakeTranscriber(fail))
    client, recording_path = server.client, server.client.add_recording()
    assert (client.wait_until_idle(recording_path)["state"], client.wait_until_idle(recording_path)["problem"]) == (
        "failed",
        "unsupported codec",
    )
    server.transcriber.transcript_factory = build_transcript
    client.post(f"{recording_path}/retry")
    assert client.wait_until_idle(recording_path)["state"] == "done"
    with monkeypatch.context() as patch:
        patch.setattr(learning.teaching, "correct", fail)
        client.send_correction(recording_path)
        assert client.wait_until_idle(recording_path)["problem"] == "unsupported codec"
    client.post(f"{recording_path}/retry")
    assert client.wait_until_idle(recording_path)["problem"] is None


def test_recording_fails_after_three_server_crashes(tmp_path, start_server):
    with closing(RecordingStore(tmp_path / "data")) as store:
        id = store.update_record(
            store.add_recording("call.wav", {"redact": False}, io.BytesIO(b"audio")).id, attempts=3
        ).id
    server = start_server()
    assert "crashed 3 times" in server.client.wait_until_idle(f"/api/recordings/{id}")["problem"]
    assert not server.transcriber.calls


def test_reviewed_transcripts_train_roles(tmp_path, start_server):
    server = start_server()
    client, recording_paths = server.client, [server.client.add_recording() for _ in range(3)]
    assert "no reviewed transcript" in client.post("/api/roles/train").json()["error"]["message"]
    for recording_path in recording_paths[:2]:
        client.send_correction(recording_path, rename_roles("nurse", "visitor"))
    assert client.post("/api/roles/train").json() == {"pack": "reviewed", "words": {"nurse": 46, "visitor": 44}}
    client.transcribe(roles="reviewed")
    assert load_pack(server.transcriber.calls[-1][2]["roles"]).roles == ("nurse", "visitor")

    transcripts, pack = tmp_path / "reviewed.seglst.json", tmp_path / "ward.pack"
    transcripts.write_bytes(client.get("/api/roles/reviewed.seglst.json").content)
    CliRunner().invoke(app, ["roles", "train", str(transcripts), "-o", str(pack)], catch_exceptions=False)
    assert "2 conversations" in load_pack(pack).description

    client.delete(recording_paths[0])
    pack.write_bytes(client.get("/api/roles/reviewed.pack").content)
    assert "1 conversation." in load_pack(pack).description
    client.delete(recording_paths[1])
    assert client.get("/api/roles/reviewed.pack").status_code == 404


def test_startup_deletes_only_the_stores_orphaned_files(tmp_path):
    with closing(RecordingStore(tmp_path)) as store:
        kept = [
            store.get_audio_path(store.add_recording("call.wav", {}, io.BytesIO(b"audio")).id),
            store.directory / "mine.webm",
        ]
        orphans = [store.directory / f"{'a' * 32}.upload.ul", store.directory / f".{'b' * 16}.part"]
        for path in (*kept, *orphans):
            path.touch()
    RecordingStore(tmp_path).close()
    assert [path.exists() for path in (*kept, *orphans)] == [True, True, False, False]


def test_two_servers_never_share_recordings(tmp_path, monkeypatch):
    monkeypatch.setattr(startup, "user_data_path", lambda *_, **__: tmp_path)
    stores = [startup._open_default_store(library) for library in (None, None, tmp_path / "voices")]
    assert len({store.directory for store in stores}) == 3
    with pytest.raises(StoreInUseError, match="another server"):
        RecordingStore(stores[0].directory.parent)
    for store in stores:
        store.close()


def test_newer_schema_version_is_rejected(tmp_path):
    RecordingStore(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "recordings" / "recordings.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {SCHEMA.version + 1}")
    with pytest.raises(FormatError, match="upgrade Rolecall"):
        RecordingStore(tmp_path)


@pytest.mark.parametrize(
    ("model", "record"), [(CorrectedWord, Word), (CorrectedTurn, Turn), (CorrectedSpeaker, Speaker)]
)
def test_correction_models_have_every_transcript_field(model, record):
    assert set(model.model_fields) == {field.name for field in fields(record)}


def test_store_raises_domain_errors(tmp_path):
    with closing(RecordingStore(tmp_path)) as store:
        id = store.add_recording("call.wav", {}, io.BytesIO(b"audio")).id
        with pytest.raises(RecordingNotFoundError):
            store.get_record("unknown")
        with pytest.raises(TranscriptNotReadyError):
            store.read_transcript(id)
    with pytest.raises(StorageError, match="closed"):
        store.update_record(id, attempts=1)


def test_domain_errors_map_to_status_and_code(server, client):
    def get_error(path):
        response = client.get(path)
        return response.status_code, response.json()["error"]["code"]

    server.transcriber.unblocked.clear()
    transcript_path = f"/api/recordings/{client.upload().json()['id']}/transcript"
    assert get_error("/api/recordings/unknown") == (404, "not_found")
    assert get_error(transcript_path) == (409, "not_ready")
    wait_until(lambda: server.transcriber.calls)
    (server.recordings_directory / "recordings.sqlite").write_bytes(b"corrupt" * 1000)
    assert get_error(transcript_path) == (500, None)


def test_record_with_non_utf8_path_survives_reopening(tmp_path):
    with closing(RecordingStore(tmp_path)) as store:
        id = store.add_recording("call.wav", {"roles": "caf\udce9.pack"}, io.BytesIO(b"audio")).id
        record = store.update_record(id, error_message="caf\udce9.pack: not found")
    with closing(RecordingStore(tmp_path)) as store:
        assert store.list_records() == [record]


def test_duplicate_is_reported_while_its_original_exists(client):
    original, other = client.add_recording(name="monday.opus"), client.add_recording(b"other audio")
    duplicate = client.upload(name="copy.opus").json()
    assert duplicate["duplicate_of"] == {"id": original.rpartition("/")[2], "name": "monday"}
    assert [client.get(path).json()["duplicate_of"] for path in (original, other)] == [None, None]
    client.delete(original)
    assert client.wait_until_idle(f"/api/recordings/{duplicate['id']}")["duplicate_of"] is None


def test_retry_takes_new_options_and_keeps_redaction(start_server):
    server = start_server(FakeTranscriber(build_failure("call: `channel_roles` names 3 roles")))
    recording_path = server.client.add_recording(channel_roles="a,b,c", language="de", redact=True)
    server.transcriber.transcript_factory = build_transcript
    assert server.client.post(f"{recording_path}/retry", json={"language": "tlh"}).status_code == 400
    server.client.post(f"{recording_path}/retry", json={"style": "clean"})
    assert server.client.wait_until_idle(recording_path)["state"] == "done"
    assert server.transcriber.calls[-1][2] == {"style": "clean", "redact": True, "library": server.library.directory}


def build_failure(message):
    def fail(_):
        raise AudioError(message)

    return fail


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/srv/my data/library: no voice is called 'A'; `voices list` shows them", "library: no voice is called 'A'"),
        ("C:\\Users\\Ann Lee\\ward.pack: not found; give a pack", "ward.pack: not found; give a pack"),
        ("cannot write /srv/data/a.webm (disk full); free space", "cannot write a.webm (disk full); free space"),
        ("call.wav: --channel-roles names 3 roles; drop --channel-roles", "call.wav: `channel_roles` names 3 roles"),
        ("'AC/DC' and/or 1/2 are kept; retry", "'AC/DC' and/or 1/2 are kept; retry"),
    ],
)
def test_messages_have_no_server_paths_or_flags(start_server, message, expected):
    client = start_server(FakeTranscriber(build_failure(message))).client
    assert client.get(client.add_recording(b"audio")).json()["problem"] == expected


@pytest.mark.parametrize(("name", "seconds"), [("call.UL", 3), ("call.sln16", 0.75), ("call.12000hz.raw", 1)])
def test_headerless_audio_is_decoded_on_both_upload_routes(start_server, name, seconds):
    class DurationTranscriber(FakeTranscriber):
        def transcribe(self, audio, *, name, **_):
            with open_recording(audio) as recording:
                return replace(build_transcript(name), duration=recording.duration)

    client, content = start_server(DurationTranscriber()).client, bytes(range(1, 241)) * 100
    assert client.transcribe(content, name).json()["usage"]["seconds"] == pytest.approx(seconds, abs=0.01)
    assert client.get(client.add_recording(content, name)).json()["duration"] == pytest.approx(seconds, abs=0.01)
    assert "as in call.16000hz.raw" in client.transcribe(content, "call.raw").json()["error"]["message"]
    assert client.get(client.add_recording(content, "call.raw")).json()["problem"].endswith("as in call.16000hz.raw")
