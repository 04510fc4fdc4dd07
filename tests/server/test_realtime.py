"""/v1/realtime through OpenAI's client, whose types validate every event."""

import json
from contextlib import contextmanager

import pytest
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from rolecall.server.access import AccessPolicy
from tests.server.fakes import TOKEN
from tests.server.helpers import wait_until
from tests.server.live_helpers import (
    TIMEOUT_SECONDS,
    LiveTranscriber,
    encode_base64,
    encode_samples,
    get_denial,
    load_speech,
    open_socket,
    read_until_closed,
)

PATH = "/v1/realtime"
EVENT_ADAPTER = TypeAdapter(RealtimeServerEvent)


@pytest.fixture
def server(start_server, recognizer):
    return start_server(LiveTranscriber(recognizer))


@contextmanager
def connect_client(server, key=TOKEN, **audio_input):
    client = server.client.create_openai_client(key)
    options = {"proxy": None, "open_timeout": TIMEOUT_SECONDS, "ping_interval": None}
    with client.realtime.connect(extra_query={"intent": "transcription"}, websocket_connection_options=options) as api:
        assert read_until(api, "session.created")[0].session.audio.input.format.rate == 24_000
        include = ["item.input_audio_transcription.logprobs"]
        api.session.update(session={"type": "transcription", "include": include, "audio": {"input": audio_input}})
        read_until(api, "session.updated")
        yield api


def read_until(api, suffix):
    events = []
    while not events or not events[-1].type.endswith((suffix, "error")):
        events.append(EVENT_ADAPTER.validate_json(api.recv_bytes()))
    assert events[-1].type.endswith(suffix), events[-1]
    return events


def append_audio(api, data, piece_bytes=4_801):
    for start in range(0, len(data), piece_bytes):
        api.input_audio_buffer.append(audio=encode_base64(data[start : start + piece_bytes]))


def test_server_vad_makes_an_item_of_each_utterance(server):
    with connect_client(server, key="any-key") as api:
        append_audio(api, encode_samples(load_speech(10.4, 14.6, 24_000)[:, 0], "PCM_16") + bytes(48_000))
        events = read_until(api, "completed")
    kinds = list(dict.fromkeys(event.type.rpartition(".")[2] for event in events))
    assert kinds == ["speech_started", "speech_stopped", "committed", "added", "delta", "segment", "completed"]
    started, stopped, *_, segment, completed = events
    assert {event.item_id for event in events if hasattr(event, "item_id")} == {started.item_id}
    assert completed.transcript.startswith("Of course")
    assert completed.transcript == segment.text == "".join(getattr(event, "delta", "") for event in events)
    assert completed.transcript == "".join(entry.token for entry in completed.logprobs)
    assert started.audio_start_ms <= 1000 * segment.start < 1000 * segment.end <= stopped.audio_end_ms
    assert segment.speaker == "Speaker 1"
    assert server.client.list_recordings() == []


@pytest.mark.parametrize(("audio_format", "subtype"), [("audio/pcmu", "ULAW"), ("audio/pcma", "ALAW")])
def test_client_commits_and_clears_g711(server, audio_format, subtype):
    with connect_client(server, format={"type": audio_format}, turn_detection=None) as api:
        append_audio(api, encode_samples(load_speech(0.4, 1.4, 8_000)[:, 0], subtype))
        api.input_audio_buffer.clear()
        read_until(api, "cleared")
        api.input_audio_buffer.commit(event_id="early")
        error = read_until(api, "error")[0].error
        assert (error.code, error.event_id) == ("input_audio_buffer_commit_empty", "early")
        append_audio(api, encode_samples(load_speech(3.3, 4.7, 8_000)[:, 0], subtype))
        api.input_audio_buffer.commit()
        events = read_until(api, "completed")
    assert events[0].type == "input_audio_buffer.committed"
    assert events[-1].transcript.lower() == "how can i help you?"
    assert events[-1].usage.seconds == pytest.approx(1.4)


def test_invalid_events_get_errors_and_leave_the_session_as_it_was(server):
    def build_update(**audio_input):
        return json.dumps({"type": "session.update", "session": {"audio": {"input": audio_input}}})

    invalid_messages = [
        "{",
        b"\xff\x00",
        "[]",
        "[" * 100_000,
        '{"type": "response.create"}',
        '{"type": "input_audio_buffer.append", "audio": "%%%"}',
        '{"type": "input_audio_buffer.append", "audio": 3}',
        build_update(format={"type": "audio/pcm", "rate": 16_000}),
        build_update(transcription={"language": "ja"}),
        build_update(turn_detection={"type": "server_vad", "silence_duration_ms": -1}),
    ]
    with connect_client(server, transcription={"keywords": ["Zoë"]}) as api:
        for message in invalid_messages:
            api.send_raw(message)
            assert read_until(api, "error")[0].error.type == "invalid_request_error"
        api.send_raw(build_update(transcription={"language": "en"}))
        settings = read_until(api, "session.updated")[0].session.audio.input
    assert (settings.transcription.language, settings.turn_detection.silence_duration_ms) == ("en", 500)
    assert settings.transcription.model_dump()["keywords"] == ["Zoë"]


def test_beta_client_is_understood(server):
    with open_socket(server, PATH, {"openai-beta": "realtime=v1"}) as socket:
        socket.send(
            json.dumps({"type": "transcription_session.update", "session": {"input_audio_format": "g711_ulaw"}})
        )
        created, updated = (json.loads(socket.recv(TIMEOUT_SECONDS)) for _ in range(2))
    assert (created["type"], created["session"]["input_audio_format"]) == ("transcription_session.created", "pcm16")
    assert (updated["type"], updated["session"]["input_audio_format"]) == ("transcription_session.updated", "g711_ulaw")


def test_redacting_server_sends_no_part_of_a_masked_term(start_server, recognizer):
    server = start_server(LiveTranscriber(recognizer, redact_terms=["travel desk"]))
    audio = encode_samples(load_speech(0.4, 3.3, 24_000)[:, 0], "PCM_16")
    with open_socket(server, PATH) as socket:
        socket.send(json.dumps({"type": "session.update", "session": {"include": ["rolecall.events"]}}))
        for start in range(0, len(audio), 4_800):
            append = {"type": "input_audio_buffer.append", "audio": encode_base64(audio[start : start + 4_800])}
            socket.send(json.dumps(append))
        socket.send(json.dumps({"type": "input_audio_buffer.commit"}))
        messages = []
        while not messages or "completed" not in json.loads(messages[-1])["type"]:
            messages.append(socket.recv(TIMEOUT_SECONDS))
    assert "[redacted]" in json.loads(messages[-1])["transcript"]
    assert "travel" not in "".join(messages).lower()


def test_sockets_get_the_key_and_origin_checks(start_server):
    server = start_server(policy=AccessPolicy(api_key=TOKEN))
    for path in (PATH, "/api/record?sample_rate=16000"):
        assert get_denial(server, path, {}) == (401, "invalid_api_key")
        assert get_denial(server, path, origin="http://other.example") == (403, "wrong_origin")


@pytest.mark.parametrize(
    ("limits", "code"), [({"max_streams": 1}, "too_many_streams"), ({"max_jobs": 1}, "queue_full")]
)
def test_stream_past_a_limit_is_refused_until_a_slot_is_free(start_server, limits, code):
    server = start_server(**limits)
    with open_socket(server, PATH):
        assert get_denial(server, PATH) == (429, code)
    wait_until(lambda: server.client.get_job_count() == 0)
    with open_socket(server, PATH) as socket:
        assert json.loads(socket.recv(TIMEOUT_SECONDS))["type"] == "session.created"


def test_stalled_stream_is_closed(start_server):
    with open_socket(start_server(read_timeout_seconds=0.2), PATH) as socket:
        messages, close = read_until_closed(socket)
    assert (messages[-1]["error"]["code"], close.code) == ("stalled", 1008)


def test_audio_past_the_length_limit_is_refused(start_server):
    with open_socket(start_server(max_stream_seconds=120), PATH) as socket:
        socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": encode_base64(bytes(48_000 * 121))}))
        messages, close = read_until_closed(socket)
    assert (messages[-1]["error"]["code"], close.code) == ("session_expired", 1008)
