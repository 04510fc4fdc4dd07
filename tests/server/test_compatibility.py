"""A data directory written by commit 84a6ace opens with all of its content.

The archive has that server's `data` directory, and its last responses in `responses.json`. The server ran with a fake
transcriber and was stopped with four recordings: corrected, failed, pending a library update, and queued.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from rolecall.library import Library
from rolecall.roles import load_pack
from rolecall.server.store import RecordingStore
from tests.server.helpers import replace_word


@pytest.fixture(autouse=True)
def expected(tmp_path):
    with tarfile.open(Path(__file__).with_name("data-84a6ace.tar.xz")) as archive:
        archive.extractall(tmp_path)
    return json.loads((tmp_path / "responses.json").read_text("utf-8"))


@pytest.fixture
def paths(expected):
    """Each recording's URL path, by name."""
    return {recording["name"]: f"/api/recordings/{recording['id']}" for recording in expected["recordings"]}


def test_records_transcripts_audio_voices_and_pack_are_served(tmp_path, expected, paths, start_server):
    directory = tmp_path / "data" / "recordings"
    playback = (directory / f"{Path(paths['corrected']).name}.webm").read_bytes()
    client = start_server().client
    for recording in expected["recordings"]:
        if recording["name"] in ("corrected", "failed"):
            assert recording.items() <= client.get(paths[recording["name"]]).json().items()
        assert (directory / f"{recording['id']}.upload").exists()
    assert [recording["name"] for recording in client.list_recordings()] == list(paths)
    assert {path: client.get(f"{path}/transcript").json() for path in expected["transcripts"]} == expected[
        "transcripts"
    ]
    assert client.get(f"{paths['corrected']}/audio").content == playback
    assert client.get("/api/voices").json() == expected["voices"]
    assert "reviewed" in client.get("/api/recordings").json()["packs"]
    assert [hit["recording"] for hit in client.search("Eurostar")] == ["corrected"]
    assert {source["name"]: source["is_trained"] for source in client.get("/api/roles").json()["sources"]}["corrected"]
    assert load_pack(directory / "reviewed.pack").roles == ("agent", "customer")


def test_unfinished_jobs_resume(paths, server, client, library_updates):
    assert client.wait_until_idle(paths["queued"])["state"] == "done"
    ((name, content, options),) = server.transcriber.calls
    assert (name, content[:4]) == ("queued", b"RIFF")
    stored = {"roles": "clinical", "speakers": 2, "channel_roles": "agent,customer", "language": "de", "redact": True}
    assert options == stored | {"library": server.library.directory}
    assert [transcript.name for transcript in library_updates] == ["corrected"]  # same audio as "pending"


def test_transcript_is_editable_and_tracks_a_voice_renamed_before_startup(tmp_path, paths, start_server):
    Library(tmp_path / "data" / "library").rename("Maria", "Marie")
    client = start_server().client
    response = client.send_correction(paths["corrected"], replace_word("Eurostar", "tram"))
    assert response.json()["speakers"] == ["Marie", "Speaker 2"]


def test_records_are_written_back_with_the_same_keys_and_values(tmp_path):
    def read_records():
        with closing(sqlite3.connect(tmp_path / "data" / "recordings" / "recordings.sqlite")) as connection:
            return {id: json.loads(text) for id, text in connection.execute("SELECT id, record FROM recordings")}

    original = read_records()
    with closing(RecordingStore(tmp_path / "data")) as store:
        for id in original:
            store.update_record(id)
    assert all(original[id].items() <= record.items() for id, record in read_records().items())
