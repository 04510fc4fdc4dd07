"""A server that redacts everything also masks what was stored before."""

import io
import wave

import numpy as np
import pytest

from rolecall.formats import BINARY_MEDIA_TYPES, EXTENSIONS, render
from tests.server.fakes import FakeTranscriber, build_transcript, write_output_directory
from tests.server.helpers import rename_speaker, replace_word

SECRET = "Eurostar"


def build_redacting_transcriber():
    """Masks e-mail addresses and one term, which needs no model."""
    return FakeTranscriber(redact_only="email", redact_terms=[SECRET])


@pytest.fixture
def earlier_path(start_server):
    """A recording with the secret at 9 s, which has been played, reviewed and trained on without redaction."""
    server = start_server()
    recording_path = server.client.add_recording()
    server.client.send_correction(recording_path, replace_word("train", SECRET))
    server.client.post("/api/roles/train").raise_for_status()
    server.client.get(f"{recording_path}/audio").raise_for_status()
    server.stop()
    return recording_path


def test_earlier_upload_is_masked_on_every_route(earlier_path, start_server, tmp_path):
    playback, pack = (next(tmp_path.rglob(pattern)).read_bytes() for pattern in ("*.webm", "*.pack"))
    client = start_server(build_redacting_transcriber()).client
    paths = [f"{earlier_path}/export/{format}" for format in EXTENSIONS.keys() - BINARY_MEDIA_TYPES.keys()]
    paths += [f"{earlier_path}/transcript", "/api/roles/reviewed.seglst.json", "/api/archive/search?q=booked"]
    assert [path for path in paths if SECRET.lower() in client.get(path).raise_for_status().text.lower()] == []
    assert client.search(SECRET) == []
    assert client.get(f"{earlier_path}/audio").content != playback
    assert client.get("/api/roles/reviewed.pack").content != pack
    with wave.open(io.BytesIO(client.get(f"{earlier_path}/export/wav").content)) as file:
        samples = np.frombuffer(file.readframes(-1), "<i2").reshape(-1, file.getnchannels())
        rate = file.getframerate()
    assert samples[: rate * 3].any()
    assert not samples[9 * rate : round(9.45 * rate)].any()
    assert client.post(f"{earlier_path}/unredact").status_code == 403


def test_masks_stay_without_the_option_until_explicitly_removed(earlier_path, start_server):
    start_server(build_redacting_transcriber()).stop()
    server = start_server()
    assert SECRET not in server.client.get(f"{earlier_path}/export/txt").text
    assert server.client.post(f"{earlier_path}/unredact").json()["reviewed"]
    assert SECRET in server.client.get(f"{earlier_path}/export/txt").text
    server.stop()
    assert SECRET not in start_server(build_redacting_transcriber()).client.get(f"{earlier_path}/export/txt").text


def test_queued_and_imported_recordings_are_redacted(tmp_path, start_server):
    server = start_server()
    server.transcriber.unblocked.clear()
    queued = f"/api/recordings/{server.client.upload().json()['id']}"
    server.stop()
    transcriber = FakeTranscriber(redact_only="email", redact_terms=["Friday"])
    client = start_server(transcriber, imports=[write_output_directory(tmp_path / "calls", 1)]).client
    assert client.wait_until_idle(queued)["options"]["redact"]
    client.delete(queued)
    client.upload(render(build_transcript(), "json").encode(), "call.json")
    assert (len(client.search("booked")), client.search("Friday")) == (2, [])


def test_redacted_export_has_no_speaker_names(client):
    recording_path = client.add_recording(redact=True)
    client.send_correction(recording_path, rename_speaker("Speaker 1", "Maria"))
    for path in (f"{recording_path}/export/json", "/api/roles/reviewed.seglst.json"):
        assert "Maria" not in client.get(path).raise_for_status().text
