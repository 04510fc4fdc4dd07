"""Access control. Other hosts and origins appear only as headers, sent to the test's own server."""

import mimetypes
import re
import signal
from types import SimpleNamespace

import openai
import pytest
from starlette.datastructures import Headers
from typer.testing import CliRunner
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rolecall.cli import serve
from rolecall.cli.app import app
from rolecall.errors import UsageError
from rolecall.server import startup
from rolecall.server.access import AccessPolicy
from rolecall.server.admission import Limits
from tests.server.fakes import TOKEN, FakeTranscriber


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "", "calls.example", "localhost.example"])
def test_non_loopback_host_requires_api_key(host):
    with pytest.raises(UsageError, match="API key"):
        AccessPolicy(host)
    assert AccessPolicy(host, "secret").host == host


@pytest.mark.parametrize("settings", [{"allowed_hosts": ["calls.example"]}, {"api_key": ""}, {"api_key": "two words"}])
def test_unsafe_policy_is_rejected(settings):
    with pytest.raises(UsageError, match="API key"):
        AccessPolicy(**settings)


def test_command_defaults_to_loopback_and_rejects_other_hosts_without_key(monkeypatch):
    policies = []
    monkeypatch.setattr(startup, "run_server", lambda _, policy, *rest, **keywords: policies.append(policy))
    CliRunner().invoke(app, ["serve"], env={"ROLECALL_API_KEY": None}, catch_exceptions=False)
    result = CliRunner().invoke(app, ["serve", "--host", "0.0.0.0"], env={"ROLECALL_API_KEY": ""})
    assert policies == [AccessPolicy("127.0.0.1")]
    assert isinstance(result.exception, UsageError)


def test_missing_extra_error_has_install_command(monkeypatch):
    monkeypatch.setattr(serve, "find_spec", lambda _: None)
    assert "pip install '.[serve]'" in str(CliRunner().invoke(app, ["serve"]).exception)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "calls.example"},
        {"host": "127.0.0.1.example"},
        {"host": "calls.example@localhost"},
        {"origin": "https://calls.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site", "sec-fetch-mode": "navigate"},
    ],
)
def test_wrong_host_or_origin_returns_403(server, client, headers):
    client.headers.update(headers)
    responses = [client.get("/api/recordings"), client.transcribe(), client.upload(), client.options("/api/voices")]
    assert [response.status_code for response in responses] == [403] * 4
    assert not server.transcriber.calls


def test_same_origin_requests_and_navigation_are_allowed(server, client):
    for host in (f"localhost:{server.port}", f"[::1]:{server.port}"):
        headers = {"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}
        assert client.get("/api/recordings", headers=headers).status_code == 200
    page = client.get("/", headers={"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"})
    assert page.status_code == 200
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(page.headers["content-security-policy"].split("; "))


@pytest.mark.parametrize(
    ("host", "is_allowed"), [("192.0.2.7:8000", True), ("Calls.example", True), ("b.example", False)]
)
def test_public_server_accepts_ip_literals_and_allowed_hosts(host, is_allowed):
    policy = AccessPolicy("0.0.0.0", "secret", ["calls.example"])
    assert (policy.find_violation("GET", "/health", Headers({"host": host})) is None) == is_allowed


def test_every_data_route_requires_api_key(start_server):
    client = start_server(policy=AccessPolicy(api_key="secret")).client
    paths = client.get("/openapi.json").json()["paths"]
    statuses = {path: {client.request(method, path).status_code for method in paths[path]} for path in paths}
    assert statuses == {path: {200 if path == "/health" else 401} for path in paths}
    assert client.get("/api/state", headers={"authorization": "Bearer"}).status_code == 401
    with pytest.raises(openai.AuthenticationError):
        client.create_openai_client("wrong").audio.transcriptions.create(file=b"audio", model="m")
    assert client.create_openai_client("secret").audio.transcriptions.create(file=b"audio", model="m").text


def test_by_default_every_stored_data_route_requires_the_token(client):
    client.headers["authorization"] = "Bearer any"
    paths = {path: methods for path, methods in client.get("/openapi.json").json()["paths"].items() if "/api/" in path}
    assert {client.request(method, path).status_code for path in paths for method in paths[path]} == {401}


def test_other_keys_transcribe_without_the_library_or_the_trained_pack(server, client):
    client.send_correction(client.add_recording())
    client.post("/api/roles/train").raise_for_status()
    client.headers["authorization"] = "Bearer any"
    assert client.transcribe().status_code == 200
    assert server.transcriber.calls[-1][2] == {"redact": False, "library": None, "learn": False}
    assert client.transcribe(learn=True).status_code == 401
    message = client.transcribe(roles="reviewed").json()["error"]["message"]
    assert message.endswith("none, not 'reviewed'")


def test_printed_address_has_a_private_token_that_survives_restarts(tmp_path, monkeypatch, capsys):
    policies = []

    def create_server(service, policy):
        policies.append(policy)
        return SimpleNamespace(run=lambda _: service.store.close())

    monkeypatch.setattr(startup, "create_server", create_server)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(startup.os, "umask", lambda _: None)
    for name in ("first", "first", "second"):
        startup.run_server(FakeTranscriber(), AccessPolicy(), 0, Limits(1, 1), tmp_path / name, None)
    tokens = re.findall(r"http://127.0.0.1:\d+/\?token=(\w{48})\n", capsys.readouterr().err)
    assert tokens == [policy.token for policy in policies]
    assert tokens[0] == tokens[1] != tokens[2]
    assert (tmp_path / "first" / "recordings" / "token").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("key", "origin", "status"), [("wrong", None, 401), (TOKEN, "https://calls.example", 403), (None, None, 401)]
)
def test_websocket_is_checked_like_a_request(server, key, origin, status):
    protocols = ["realtime", f"openai-insecure-api-key.{key}"] if key else None
    with pytest.raises(InvalidStatus) as error:
        connect(f"ws://127.0.0.1:{server.port}/api/record", subprotocols=protocols, origin=origin, proxy=None)
    assert error.value.response.status_code == status


def test_websocket_key_may_be_percent_encoded_and_its_host_is_checked():
    policy, headers = AccessPolicy(api_key="a(b)"), {"sec-websocket-protocol": "x, openai-insecure-api-key.a%28b%29"}
    assert policy.find_violation("WEBSOCKET", "/v1/realtime", Headers(headers | {"host": "localhost"})) is None
    assert policy.find_violation("WEBSOCKET", "/v1/twilio", Headers({"host": "calls.example"})).status_code == 403


def test_scripts_are_javascript_whatever_the_system_says(start_server):
    mimetypes.add_type("text/plain", ".js")
    assert start_server().client.get("/static/app.js").headers["content-type"].startswith("text/javascript")
