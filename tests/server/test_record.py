"""The Record page in Chromium, whose fake microphone plays a file."""

import io
import re
import shutil

import numpy as np
import pytest
import soundfile

from rolecall.audio import open_recording
from tests.server.helpers import OFFLINE_CHROMIUM_ARGS
from tests.server.live_helpers import LiveTranscriber, load_speech, open_socket, read_until_closed

sync_api = pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    soundfile.write(path, np.pad(load_speech(10.4, 14.6, 16_000)[:, 0], 24_000), 16_000)
    microphone_args = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={path}%noloop",
    ]
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_CHROMIUM_ARGS + microphone_args)
        yield browser
        browser.close()


@pytest.fixture
def server(start_server, recognizer):
    return start_server(LiveTranscriber(recognizer))


def test_record_shows_the_live_transcript_and_keeps_a_recording(page, server):
    page.goto(f"{server.url}/#/record")
    page.get_by_label("Name", exact=True).fill("<b>Monday")
    page.get_by_role("button", name="Record").click()
    # On a busy machine the fake microphone underruns, and its gap may split the sentence between any two words.
    expected = re.compile("leave.*(morning|afternoon)|course.*afternoon", re.IGNORECASE)
    sync_api.expect(page.get_by_role("log")).to_contain_text(expected, timeout=90_000)
    sync_api.expect(page.get_by_role("log")).to_contain_text("Speaker 1")
    page.get_by_role("link", name="Voices").click()
    page.get_by_role("link", name="Record", exact=True).click()
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("link", name="Open the recording").click()
    sync_api.expect(page.locator(".word").first).to_be_visible()
    ((name, content, _),) = server.transcriber.calls
    with open_recording(io.BytesIO(content)) as recording:
        assert (name, recording.channels) == ("<b>Monday", (0,))


@pytest.mark.parametrize(("query", "field"), [("sample_rate=1", "sample_rate"), ("sample_rate=8000&roles=x", "roles")])
def test_invalid_setting_is_named_and_stores_nothing(server, query, field):
    with open_socket(server, f"/api/record?{query}") as socket:
        (error,), close = read_until_closed(socket)
    assert field in error["message"]
    assert (close.code, server.client.list_recordings()) == (1008, [])
