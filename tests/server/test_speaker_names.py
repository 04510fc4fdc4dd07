"""Speaker names in stored transcripts are synchronized with the library, whichever process modifies it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from rolecall.library import Library
from rolecall.server import learning
from tests.library.factories import make_contribution, make_lesson, store_contribution
from tests.server.helpers import read_all_bytes, rename_speaker, wait_until


def add_named_recording(server):
    """Return the URL path of a new recording whose two speakers are voices of the library."""
    recording_path = server.client.add_recording()
    for number, name in enumerate(("Maria", "Thomas"), 1):
        store_contribution(server.library, name, f"sample {number}")
        server.client.send_correction(recording_path, rename_speaker(f"Speaker {number}", name))
    server.client.wait_until_idle(recording_path)
    return recording_path


def swap_names(library):
    for old, new in (("Maria", "temporary"), ("Thomas", "Maria"), ("temporary", "Thomas")):
        library.rename(old, new)


def recreate_library(library):
    shutil.rmtree(library.directory)
    store_contribution(library, "Somebody", "else")


@pytest.mark.parametrize(
    ("change", "speakers"),
    [
        (lambda library: library.forget("maria"), ["Speaker 1", "Thomas"]),
        (lambda library: library.forget("Maria", "Thomas"), ["Speaker 1", "Speaker 2"]),
        (lambda library: library.rename("Maria", "MARIA"), ["MARIA", "Thomas"]),
        (lambda library: library.merge(["Maria"], "Thomas"), ["Thomas"]),
        (swap_names, ["Thomas", "Maria"]),
        (lambda library: library.withdraw("sample 1"), ["Maria", "Thomas"]),
        (recreate_library, ["Maria", "Thomas"]),
    ],
)
def test_external_library_change_is_synced_before_library_update(server, client, library_updates, change, speakers):
    recording_path = add_named_recording(server)
    change(Library(server.library.directory))
    client.send_correction(recording_path).raise_for_status()
    assert client.wait_until_idle(recording_path)["speakers"] == speakers
    assert [speaker.name for speaker in library_updates[-1].speakers] == speakers


def test_startup_erases_name_deleted_while_server_was_stopped(start_server):
    server = start_server()
    add_named_recording(server)
    server.stop()
    server.library.forget("Maria")
    start_server()
    assert wait_until(lambda: b"maria" not in read_all_bytes(server.recordings_directory).lower())
    assert b"Thomas" in read_all_bytes(server.recordings_directory)


def test_correction_based_on_unsynced_revision_is_stale(server, client):
    recording_path = add_named_recording(server)
    correction = client.build_correction(recording_path)
    server.library.forget("Maria")
    assert client.patch(f"{recording_path}/transcript", json=correction).status_code == 409


def test_name_differing_only_in_case_keeps_the_revision(server, client):
    store_contribution(server.library, "Maria", "sample")
    recording_path = client.add_recording()
    revision = client.send_correction(recording_path, rename_speaker("Speaker 1", "maria")).json()["revision"]
    assert client.wait_until_idle(recording_path)["revision"] == revision


def test_voice_deleted_during_library_update_stays_deleted(server, client, monkeypatch):
    def correct(transcriber, library, audio, transcript):
        named = [
            make_contribution(speaker.name, "call")
            for speaker in transcript.speakers
            if speaker.name in ("Maria", "Thomas")
        ]
        if len(named) == 2:
            library.forget("Maria")
        library.store(make_lesson("call", *named, complete=True))

    recording_path = add_named_recording(server)
    monkeypatch.setattr(learning.teaching, "correct", correct)
    client.send_correction(recording_path)
    assert client.wait_until_idle(recording_path)["speakers"] == ["Speaker 1", "Thomas"]
    assert [voice.name for voice in server.library.voices()] == ["Thomas"]


def test_version_1_store_gets_tracking_tokens(start_server):
    server = start_server()
    recording_path = add_named_recording(server)
    server.stop()
    with closing(sqlite3.connect(server.recordings_directory / "recordings.sqlite")) as database:
        for table in ("settings", "embeddings", "unredacted", "kept_transcripts"):
            database.execute(f"DROP TABLE {table}")
        database.executescript("UPDATE recordings SET record = json_remove(record, '$.marks'); PRAGMA user_version = 1")
    client = start_server().client
    assert client.get(recording_path).json()["speakers"] == ["Maria", "Thomas"]
    server.library.forget("Maria")
    assert client.get(recording_path).json()["speakers"] == ["Speaker 1", "Thomas"]
