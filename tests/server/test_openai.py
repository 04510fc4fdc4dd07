"""OpenAI's endpoint through the official client, whose types validate each response."""

import io
import math
import re

import httpx
import openai
import pytest
import webvtt
from openai.types import audio as types
from pydantic import TypeAdapter

from rolecall.errors import StorageError
from rolecall.server import keep_alive
from tests.server.fakes import EXAMPLE_AUDIO, LINES, FakeTranscriber
from tests.server.helpers import TRANSCRIPTIONS_PATH, read_all_bytes

TEXT = " ".join(LINES)
REFERENCES = "known_speaker_references[]"


@pytest.fixture
def create_transcription(client):
    raw = client.create_openai_client().audio.transcriptions.with_raw_response
    return lambda **fields: raw.create(file=("call.wav", b"private audio"), model="whisper-1", **fields).text


def test_the_manuals_example_runs(server, tmp_path, monkeypatch, capsys):
    manual = "".join(path.read_text("utf-8") for path in (EXAMPLE_AUDIO.parents[1] / "docs").rglob("*.md"))
    code = re.search(r"```python\n(from openai import OpenAI.*?)```", manual, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "call.wav").write_bytes(b"audio")
    assert "http://127.0.0.1:8000" in code
    exec(code.replace("http://127.0.0.1:8000", server.url), {})
    assert capsys.readouterr().out.startswith(f"A agent {LINES[0]}")


def test_json(create_transcription):
    response = types.Transcription.model_validate_json(create_transcription(include=["logprobs"]), strict=True)
    assert (response.text, response.languages[0].code, response.usage.seconds) == (TEXT, "en", 29)
    assert {entry.token: entry.logprob for entry in response.logprobs}["train"] == pytest.approx(math.log(0.55))


def test_verbose_json(create_transcription):
    text = create_transcription(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    response = types.TranscriptionVerbose.model_validate_json(text, strict=True)
    assert (response.language, response.duration, response.text) == ("english", 29, TEXT)
    assert [word.word for word in response.words] == TEXT.split()
    assert [segment.id for segment in response.segments] == list(range(8))
    assert "".join(segment.text for segment in response.segments).strip() == TEXT
    assert (response.segments[1].start, response.segments[1].end) == (4, 6.45)
    assert (
        types.TranscriptionVerbose.model_validate_json(create_transcription(response_format="verbose_json")).words
        is None
    )


def test_diarized_json_has_roles(create_transcription):
    text = create_transcription(
        response_format="diarized_json", chunking_strategy={"type": "server_vad", "threshold": 0.5}
    )
    segments = types.TranscriptionDiarized.model_validate_json(text, strict=True).segments
    assert [(segment.speaker, segment.role) for segment in segments] == [("A", "agent"), ("B", "customer")] * 2
    assert tuple(segment.text for segment in segments) == LINES


def test_raw_formats(create_transcription):
    assert create_transcription(response_format="text", prompt="Trains.", temperature=0.2) == f"{TEXT}\n"
    for format in ("srt", "vtt"):
        captions = webvtt.from_buffer(io.StringIO(create_transcription(response_format=format)), format=format)
        assert "Zoë at the café" in " ".join(captions[-1].text.split())


@pytest.mark.parametrize("format", ["json", "diarized_json"])
def test_streaming(client, format):
    stream = client.create_openai_client().audio.transcriptions.create(
        file=b"audio", model="m", response_format=format, stream=True
    )
    events = [TypeAdapter(types.TranscriptionStreamEvent).validate_python(event.to_dict()) for event in stream]
    assert "".join(event.delta for event in events if event.type == "transcript.text.delta") == events[-1].text == TEXT
    assert sum(event.type == "transcript.text.segment" for event in events) == 4 * (format == "diarized_json")


def test_options_reach_the_transcriber_and_nothing_is_stored(server, create_transcription):
    create_transcription(languages=["de"], extra_body={"roles": "Clinical", "speakers": 3, "redact": True})
    (_, content, options) = server.transcriber.calls[0]
    assert content == b"private audio"
    expected = {"language": "de", "roles": "clinical", "speakers": 3, "redact": True, "learn": False}
    assert options == expected | {"library": server.library.directory}
    assert b"private audio" not in read_all_bytes(server.recordings_directory)
    assert server.client.list_recordings() == []


def test_keywords_extend_the_server_vocabulary(start_server):
    server = start_server(FakeTranscriber(vocabulary=["Eurostar"]))
    server.client.create_openai_client().audio.transcriptions.create(file=b"audio", model="m", keywords=["Zoë"])
    assert server.transcriber.calls[0][2]["vocabulary"] == ["Zoë", "Eurostar"]


def test_client_cannot_disable_server_redaction(start_server):
    server = start_server(FakeTranscriber(redact=True))
    server.client.transcribe(redact="false")
    assert server.transcriber.calls[0][2]["redact"]


@pytest.mark.parametrize(
    ("fields", "message", "param"),
    [
        ({"response_format": "xml"}, "response_format", "response_format"),
        ({"language": "tlh"}, "tlh", None),
        ({"response_format": "srt", "stream": True}, "can be streamed", "stream"),
        ({"extra_body": {"speakers": 0}}, "greater than 0", "speakers"),
        ({"extra_body": {"roles": "../recordings/reviewed.pack"}}, "`roles` must be one of", None),
        ({"known_speaker_names": ["Ann"]}, "one reference for each", REFERENCES),
        ({"known_speaker_names": ["Ann"], "known_speaker_references": ["ann.wav"]}, "not a data URL", REFERENCES),
        (
            {"known_speaker_names": ["Ann"], "known_speaker_references": ["data:audio/wav;base64,A"]},
            "not a data URL",
            REFERENCES,
        ),
    ],
)
def test_bad_requests(server, create_transcription, fields, message, param):
    with pytest.raises(openai.BadRequestError, match=message) as exception_info:
        create_transcription(**fields)
    error = openai.types.ErrorObject.model_validate(exception_info.value.body)
    assert (error.type, error.param) == ("invalid_request_error", param)
    assert not server.transcriber.calls


def test_missing_and_malformed_parts(client):
    responses = [
        client.post(TRANSCRIPTIONS_PATH, files={"file": b"audio"}),
        client.post(TRANSCRIPTIONS_PATH, data={"model": "m"}),
        client.post(TRANSCRIPTIONS_PATH, json={"model": "m"}),
        client.post(
            TRANSCRIPTIONS_PATH, content=b"nonsense", headers={"content-type": "multipart/form-data; boundary=x"}
        ),
    ]
    assert [response.status_code for response in responses] == [400] * 4
    assert [response.json()["error"]["param"] for response in responses[:2]] == ["model", "file"]
    assert client.get("/v1/nothing").json()["error"]["message"] == "Not Found"
    assert client.get_job_count() == 0


@pytest.mark.parametrize("error", [StorageError("the disk is full"), KeyError("secret")])
def test_internal_errors_return_500(start_server, error):
    def fail(_):
        raise error

    response = start_server(FakeTranscriber(fail)).client.transcribe()
    assert (response.status_code, response.json()["error"]["type"]) == (500, "server_error")
    assert "secret" not in response.text


def test_models_and_health(client):
    assert [model.id for model in client.create_openai_client().models.list()] == ["rolecall"]
    assert client.create_openai_client().models.retrieve("rolecall").owned_by == "rolecall"
    assert client.get("/health").json()["status"] == "ok"
    assert TRANSCRIPTIONS_PATH in client.get("/openapi.json").json()["paths"]


def test_streaming_has_logprobs(client):
    create = client.create_openai_client().audio.transcriptions.create
    *deltas, done = create(file=b"audio", model="m", stream=True, include=["logprobs"])
    assert [entry.token for delta in deltas for entry in delta.logprobs] == TEXT.split()
    assert {entry.token: entry.logprob for entry in done.logprobs}["train"] == pytest.approx(math.log(0.55))


def transcribe_slowly(server, **fields):
    """Return the response to a transcription that ends only after the server has sent padding twice."""
    server.transcriber.unblocked.clear()
    form = {"files": {"file": b"audio"}, "data": {"model": "m"} | fields}
    with server.client.stream(
        "POST", TRANSCRIPTIONS_PATH, headers={"x-stainless-read-timeout": "0.1"}, **form
    ) as response:
        chunks = response.iter_text()
        padding = next(chunks) + next(chunks)
        server.transcriber.unblocked.set()
        return padding + "".join(chunks)


def test_long_transcription_sends_padding_that_each_format_ignores(server):
    assert types.Transcription.model_validate_json(transcribe_slowly(server)).text == TEXT
    captions = webvtt.from_buffer(io.StringIO(transcribe_slowly(server, response_format="vtt")))
    assert [caption.text for caption in captions] == [
        caption.text
        for caption in webvtt.from_buffer(io.StringIO(server.client.transcribe(response_format="vtt").text))
    ]
    assert transcribe_slowly(server, stream=True).startswith(": transcribing\n\n")


def test_official_client_sets_the_padding_interval(server, client, monkeypatch):
    intervals, get_interval_seconds = [], keep_alive._get_interval_seconds
    monkeypatch.setattr(
        keep_alive, "_get_interval_seconds", lambda headers: intervals.append(get_interval_seconds(headers)) or 0.001
    )
    create = client.create_openai_client().audio.transcriptions.create
    assert [create(file=b"audio", model="m", timeout=timeout).text for timeout in (600, 60)] == [TEXT, TEXT]
    assert intervals == [50, 20]


def test_failure_after_padding_is_never_a_transcript(start_server):
    def fail(_):
        raise StorageError("the disk is full")

    server = start_server(FakeTranscriber(fail))
    with pytest.raises(httpx.RemoteProtocolError):
        transcribe_slowly(server, response_format="text")
    assert 'data: {"error":{"message":"the disk is full"' in transcribe_slowly(server, stream=True)
