"""Limits, concurrent clients, disconnects and restarts."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import openai
import pytest

from rolecall import Word
from tests.server.fakes import EXAMPLE_AUDIO, FakeTranscriber, build_transcript
from tests.server.helpers import TRANSCRIPTIONS_PATH, Client, read_all_bytes, replace_word, wait_until


def build_transcript_of_name(name):
    transcript = build_transcript(name)
    return replace(transcript, turns=(replace(transcript.turns[0], words=(Word(name, 0, 1),)),))


def test_twenty_concurrent_clients_get_their_own_responses_despite_disconnects(start_server):
    server = start_server(FakeTranscriber(build_transcript_of_name))
    client, names = server.client, [f"call-{number}" for number in range(20)]
    server.transcriber.unblocked.clear()
    with ThreadPoolExecutor(20) as pool:
        responses = pool.map(lambda name: client.transcribe(name.encode() * 200_000, name), names)
        wait_until(lambda: client.get_job_count() == 20 and server.transcriber.calls)
        with client.send_partial_upload(TRANSCRIPTIONS_PATH, 0.5), client.send_partial_upload(TRANSCRIPTIONS_PATH, 1):
            wait_until(lambda: client.get_job_count() == 22)
        wait_until(lambda: client.get_job_count() == 20)
        server.transcriber.unblocked.set()
        assert [response.json()["text"] for response in responses] == names
    assert sorted(name for name, _, _ in server.transcriber.calls) == sorted(names)
    assert all(content == name.encode() * 200_000 for name, content, _ in server.transcriber.calls)


def test_client_disconnect_cancels_transcription(server, client):
    server.transcriber.unblocked.clear()
    with client.send_partial_upload(TRANSCRIPTIONS_PATH, 1):
        wait_until(lambda: server.transcriber.calls)
    wait_until(lambda: client.get_job_count() == 0)
    server.transcriber.unblocked.set()
    assert client.transcribe().status_code == 200


def test_aborted_upload_leaves_no_files(server, client):
    before = set(server.recordings_directory.iterdir())
    with client.send_partial_upload("/api/recordings", 0.8):
        wait_until(lambda: client.get_job_count() == 1)
    wait_until(lambda: client.get_job_count() == 0)
    assert (client.list_recordings(), set(server.recordings_directory.iterdir())) == ([], before)


def test_stalled_upload_releases_its_queue_slot(start_server):
    client = start_server(max_jobs=1, read_timeout_seconds=0.3).client
    with client.send_partial_upload(TRANSCRIPTIONS_PATH, 0.5) as connection:
        assert b" 408 " in connection.recv(100)
        assert wait_until(lambda: client.transcribe().status_code == 200)


def test_full_queue_returns_429_and_recovers(start_server):
    server = start_server(max_jobs=2)
    client = server.client
    server.transcriber.unblocked.clear()
    responses = [client.upload() for _ in range(3)]
    assert [response.status_code for response in responses] == [202, 202, 429]
    assert int(responses[2].headers["retry-after"]) > 0
    with pytest.raises(openai.RateLimitError, match="queue is full"):
        client.create_openai_client().audio.transcriptions.create(file=bytes(20_000_000), model="m")
    assert wait_until(lambda: [recording["progress"] for recording in client.list_recordings()] == [None, 0.5])
    server.transcriber.unblocked.set()
    wait_until(lambda: client.get_job_count() == 0)
    assert client.transcribe().status_code == 200
    assert [recording["state"] for recording in client.list_recordings()] == ["done", "done"]


def test_upload_limit_applies_with_or_without_content_length(start_server):
    server = start_server(max_upload_bytes=1_000_000)
    request = server.client.build_request(
        "POST", TRANSCRIPTIONS_PATH, files={"file": bytes(3_000_000)}, data={"model": "m"}
    )
    headers = {"content-type": request.headers["content-type"]}
    for response in (
        server.client.send(request),
        server.client.post(TRANSCRIPTIONS_PATH, content=iter([request.read()]), headers=headers),
        server.client.upload(bytes(3_000_000)),
    ):
        assert response.status_code == 413
        assert "limit of 1 MB" in response.json()["error"]["message"]
    assert not server.transcriber.calls


def test_jobs_and_corrections_survive_a_kill(tmp_path, start_server, library_updates):
    first_server = start_server()
    corrected = first_server.client.add_recording(name="corrected.opus")
    first_server.stop()

    command = [sys.executable, "-m", "tests.server.fakes", str(first_server.recordings_directory.parent)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=EXAMPLE_AUDIO.parents[1]) as process:
        try:
            client = Client(int(process.stdout.readline()))
            queued_ids = [client.upload(name=f"{number}.opus").json()["id"] for number in range(3)]
            wait_until(lambda: any(recording["progress"] for recording in client.list_recordings()))
            assert client.send_correction(corrected, replace_word("train", "Eurostar")).status_code == 200
            with client.send_partial_upload(TRANSCRIPTIONS_PATH, 1):
                wait_until(lambda: client.get_job_count() == 4)
                process.kill()
        finally:
            process.kill()
    assert bytes(1_000_000) not in read_all_bytes(tmp_path)

    second_server = start_server()
    assert [second_server.client.wait_until_idle(f"/api/recordings/{id}")["state"] for id in queued_ids] == ["done"] * 3
    assert [entry[:2] for entry in second_server.transcriber.calls] == [
        (name, EXAMPLE_AUDIO.read_bytes()) for name in "012"
    ]
    assert "Eurostar" in second_server.client.get_transcript(corrected)["turns"][1]["text"]
    assert ["Eurostar" in transcript.text for transcript in library_updates] == [True]


def test_shutdown_cancels_job_without_counting_an_attempt(start_server):
    for attempt in range(4):
        blocked = FakeTranscriber()
        blocked.unblocked.clear()
        server = start_server(blocked)
        if attempt == 0:
            id = server.client.upload().json()["id"]
        wait_until(blocked.calls.copy)
        server.stop()
    assert start_server().client.wait_until_idle(f"/api/recordings/{id}")["state"] == "done"
