"""/v1/twilio against a stand-in for Twilio on loopback, whose signature comes from Twilio's own library."""

import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from twilio.request_validator import RequestValidator

from rolecall.audio import open_recording
from rolecall.server.access import AccessPolicy
from rolecall.server.twilio_tracks import MAX_GAP_SECONDS, TrackAligner
from tests.server.fakes import TOKEN
from tests.server.helpers import wait_until
from tests.server.live_helpers import (
    LiveTranscriber,
    encode_base64,
    encode_samples,
    get_denial,
    load_speech,
    open_socket,
    read_until_closed,
)

PATH, PUBLIC_HOST, AUTH_TOKEN = "/v1/twilio", "calls.example", "twilio-auth-token"
TRACKS = ("inbound", "outbound")
FRAME_SAMPLES = 160


def sign_url(url=f"wss://{PUBLIC_HOST}{PATH}", auth_token=AUTH_TOKEN):
    return {"x-twilio-signature": RequestValidator(auth_token).compute_signature(url, {})}


@pytest.fixture
def server(start_server, recognizer):
    policy = AccessPolicy(api_key=TOKEN, allowed_hosts=[PUBLIC_HOST], twilio_token=AUTH_TOKEN)
    return start_server(LiveTranscriber(recognizer), policy)


def send_start(socket, call_sid, **parameters):
    socket.send(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
    media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    start = {"callSid": call_sid, "tracks": TRACKS, "customParameters": parameters, "mediaFormat": media_format}
    socket.send(json.dumps({"event": "start", "sequenceNumber": "1", "streamSid": "MZ1", "start": start}))


def send_media(socket, audio, start_ms=0):
    """Send (samples, 2) at 8 kHz in frames of 20 ms. Like a congested Twilio, it omits some silent frames."""
    for index in range(len(audio) // FRAME_SAMPLES):
        for track, samples in zip(TRACKS, audio[index * FRAME_SAMPLES :][:FRAME_SAMPLES].T, strict=True):
            if index % 10 == 9 or np.abs(samples).max() > 1e-4:
                position = {"chunk": str(start_ms // 20 + index + 1), "timestamp": str(start_ms + 20 * index)}
                media = {"track": track, "payload": encode_base64(encode_samples(samples, "ULAW"))} | position
                socket.send(json.dumps({"event": "media", "streamSid": "MZ1", "media": media}))


def test_call_is_followed_live_and_kept_after_a_drop_while_another_sends_garbage(server):
    audio = np.concatenate([load_speech(3.3, 4.9, 8_000), load_speech(14.7, 16.3, 8_000), np.zeros((12_800, 2))])
    with open_socket(server, PATH, sign_url()) as socket, open_socket(server, PATH, sign_url()) as other:
        send_start(socket, "CA1", channel_roles="agent,customer", unrelated="value")
        send_start(other, "CA2")
        for message in ['{"event": "media", "media": {"payload": "%"}}', "garbage", b"\xff", "[]", "{}"] * 10:
            other.send(message)
        assert read_until_closed(other)[1].code == 1008
        socket.send("one garbage frame")
        send_media(socket, audio)
        (stream,) = wait_until(lambda: server.client.get("/api/streams").json()["streams"])
        stream_path = f"/api/streams/{stream['id']}"
        wait_until(lambda: server.client.get(stream_path, params={"skip": 1}).json()["events"])
        socket.socket.shutdown(2)
    state = wait_until(lambda: (state := server.client.get(stream_path).json())["ended"] and state)
    assert [(event["channel"], event["role"], event["text"].lower()[:14]) for event in state["events"]] == [
        (0, "agent", "how can i help"),
        (1, "customer", "in the morning"),
    ]
    assert state["events"][1]["start"] == pytest.approx(1.7, abs=0.3)
    assert server.client.wait_until_idle(f"/api/recordings/{state['recording']}")["name"] == "CA1"
    ((_, content, options),) = server.transcriber.calls
    assert options["channel_roles"] == "agent,customer"
    with open_recording(io.BytesIO(content)) as recording:
        assert (recording.channels, recording.duration) == ((0, 1), pytest.approx(4.8, abs=0.7))


def test_stop_ends_the_call_and_nothing_is_sent(server):
    with open_socket(server, PATH, sign_url(f"wss://127.0.0.1:{server.port}{PATH}/")) as socket:
        send_start(socket, "CA1")
        send_media(socket, np.zeros((1_600, 2)), start_ms=2_000)
        socket.send(json.dumps({"event": "stop", "stop": {"callSid": "CA1"}}))
        messages, close = read_until_closed(socket)
    assert (messages, close.code) == ([], 1000)
    assert [recording["name"] for recording in server.client.list_recordings()] == ["CA1"]


def test_oversized_message_closes_the_stream(server):
    with open_socket(server, PATH, sign_url()) as socket:
        socket.send("x" * 1_000_001)
        assert read_until_closed(socket)[1].code == 1009


def test_signature_is_required(server):
    for headers in ({}, sign_url(auth_token="other"), sign_url(f"wss://other.example{PATH}")):
        assert get_denial(server, PATH, headers) == (403, "invalid_signature")


def test_server_without_an_auth_token_refuses_every_call(start_server):
    server = start_server()
    headers = sign_url(f"wss://127.0.0.1:{server.port}{PATH}", auth_token="")
    assert get_denial(server, PATH, headers) == (403, "invalid_signature")


def align_frames(frames):
    """`frames` are (track, frame index), and each frame's samples equal its index plus 1."""
    aligner = TrackAligner(2)
    parts = [
        aligner.add_frame(track, index + 1, 20 * index, np.full(FRAME_SAMPLES, index % 1_000 + 1, np.int16))
        for track, index in frames
    ]
    return np.concatenate([*parts, aligner.flush()])


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 200)), min_size=1))
def test_skipped_and_repeated_frames_are_placed_by_timestamp(frames):
    frames.sort(key=lambda frame: frame[1])
    expected = np.zeros((frames[-1][1] + 1, 2), np.int16)
    for track, index in frames:
        expected[index, track] = index + 1
    np.testing.assert_array_equal(align_frames(frames), expected.repeat(FRAME_SAMPLES, axis=0))


def test_reordered_frame_is_put_back_and_a_late_track_is_not_dropped():
    assert align_frames([(0, 0), (0, 2), (0, 1), (0, 3)])[::FRAME_SAMPLES, 0].tolist() == [1, 2, 3, 4]
    late = align_frames([(track, index) for track in range(2) for index in range(50)])[::FRAME_SAMPLES, 1]
    assert late[late > 0].tolist() == list(range(1, 51))


def test_huge_timestamp_jump_is_shortened():
    audio = align_frames([(0, 0), (1, 0), (0, 10**12), (1, 10**12), (0, 10**12 + 1)])
    assert len(audio) == 8_000 * MAX_GAP_SECONDS + 3 * FRAME_SAMPLES
    assert audio[-2 * FRAME_SAMPLES :: FRAME_SAMPLES].tolist() == [[1, 1], [2, 0]]
