"""Clients for the live routes, and a transcriber whose streams are real."""

import base64
import io
import json
from functools import cache

import pytest
import soundfile
from scipy.signal import resample_poly
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from corpora.loaders import load_audio
from tests.server.fakes import EXAMPLE_AUDIO, TOKEN, FakeTranscriber

TIMEOUT_SECONDS = 120


class LiveTranscriber(FakeTranscriber):
    """Streams use `recognizer`. Stored recordings are only noted in `calls`."""

    def __init__(self, recognizer, **options):
        super().__init__(**options)
        self.recognizer = recognizer


@cache
def load_speech(start, end, sample_rate):
    """Return (samples, 2) of the example call, between two times in seconds."""
    audio = load_audio(EXAMPLE_AUDIO, "stereo").T[round(16_000 * start) : round(16_000 * end)]
    return resample_poly(audio, sample_rate, 16_000).clip(-1, 1)


def encode_samples(samples, subtype):
    """Return headerless bytes in libsndfile's `subtype`: PCM_16, ULAW or ALAW."""
    soundfile.write(file := io.BytesIO(), samples, 8_000, subtype, "LITTLE", "RAW")
    return file.getvalue()


def encode_base64(data):
    return base64.b64encode(data).decode()


def open_socket(server, path, headers=None, **arguments):
    headers = {"authorization": f"Bearer {TOKEN}"} if headers is None else headers
    url = f"ws://127.0.0.1:{server.port}{path}"
    return connect(url, additional_headers=headers, proxy=None, open_timeout=TIMEOUT_SECONDS, **arguments)


def get_denial(server, path, headers=None, **arguments):
    """Return the HTTP status and the error code with which the handshake is denied."""
    with pytest.raises(InvalidStatus) as denial, open_socket(server, path, headers, **arguments):
        pass
    return denial.value.response.status_code, json.loads(denial.value.response.body)["error"]["code"]


def read_until_closed(socket):
    """Return the remaining messages, and the server's close frame."""
    messages = []
    try:
        while True:
            messages.append(json.loads(socket.recv(TIMEOUT_SECONDS)))
    except ConnectionClosed as closed:
        return messages, closed.rcvd
