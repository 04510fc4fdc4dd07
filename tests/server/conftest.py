import shutil

import pytest

pytest.importorskip("fastapi", reason="the server's tests need the serve extra")

from rolecall.server import learning, voice_matching, worker
from rolecall.server.known_speakers import embed_transcript_speakers
from tests.server.fakes import TOKEN, FakeTranscriber, ServerThread
from tests.server.helpers import OFFLINE_CHROMIUM_ARGS, Client


@pytest.fixture
def library_updates(monkeypatch):
    """The transcripts passed to `teaching.correct`, which is skipped for a FakeTranscriber."""
    transcripts, original_correct = [], learning.teaching.correct

    def embed_speakers(transcriber, transcript, audio, speakers):
        if isinstance(transcriber, FakeTranscriber):
            return transcriber.embed_speakers(transcript, speakers)
        return embed_transcript_speakers(transcriber, transcript, audio, speakers)

    def correct(transcriber, library, audio, transcript):
        transcripts.append(transcript)
        if not isinstance(transcriber, FakeTranscriber):
            original_correct(transcriber, library, audio, transcript)

    monkeypatch.setattr(learning.teaching, "correct", correct)
    monkeypatch.setattr(voice_matching, "embed_transcript_speakers", embed_speakers)
    monkeypatch.setattr(worker, "_DEBOUNCE_SECONDS", 0)
    monkeypatch.setattr(worker, "_DEBOUNCE_PER_AUDIO_SECOND", 0)
    return transcripts


@pytest.fixture
def start_server(tmp_path, library_updates):
    """A factory of servers that share one data directory. Each has a `client`."""
    servers = []

    def start_server(transcriber=None, policy=None, directory=tmp_path / "data", **limits):
        server = ServerThread(directory, transcriber or FakeTranscriber(), policy, **limits)
        server.client = Client(server.port)
        servers.append(server)
        return server

    yield start_server
    for server in servers:
        if isinstance(server.transcriber, FakeTranscriber):
            server.transcriber.unblocked.set()
        server.client.close()
        server.stop()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_CHROMIUM_ARGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, a Content Security Policy violation or a non-local request."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.add_init_script(f"location.host && (localStorage.getItem('key') ?? localStorage.setItem('key', '{TOKEN}'))")
    page, failures = context.new_page(), []
    page.on("pageerror", lambda error: failures.append(error.stack))
    page.on("console", lambda message: "Content Security Policy" in message.text and failures.append(message.text))
    local_prefixes = ("file:", "blob:", "data:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(local_prefixes) or failures.append(request.url))
    yield page
    context.close()
    assert not failures
