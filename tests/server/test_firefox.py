"""Playback and typing in Firefox. Playwright cannot drive the ESR build, so this speaks WebDriver BiDi directly."""

import json
import re
import shutil
import subprocess

import pytest

from rolecall.formats import html
from rolecall.server import realignment
from tests.server.fakes import EXAMPLE_AUDIO, LINES, TOKEN, build_transcript
from tests.server.helpers import wait_until

connect = pytest.importorskip("websockets.sync.client").connect
OFFLINE_PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}
BACKSPACE, ESCAPE, END, HOME, ARROW_RIGHT, DELETE = "\ue003\ue00c\ue010\ue011\ue014\ue017"
AUDIO = "document.querySelector('audio')"


class FirefoxTab:
    def __init__(self, websocket):
        self._websocket = websocket
        self._send_command("session.new", capabilities={})
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def open_url(self, url):
        self._send_command("browsingContext.navigate", context=self._context, url=url, wait="complete")
        self._send_command("browsingContext.activate", context=self._context)  # caret keys need a focused document

    def evaluate_script(self, expression):
        target = {"context": self._context}
        reply = self._send_command("script.evaluate", expression=expression, target=target, awaitPromise=False)
        assert reply["type"] == "success", reply
        return reply["result"].get("value")

    def click_word(self, text, click_count=1):
        word = f"[...document.querySelectorAll('.word')].find((word) => word.textContent === {json.dumps(text)})"
        box = json.loads(wait_until(lambda: self.evaluate_script(f"JSON.stringify({word}?.getBoundingClientRect())")))
        move = {"type": "pointerMove", "x": round(box["x"] + 9), "y": round(box["y"] + 9)}
        click = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self._perform_actions("pointer", [move, *click * click_count])

    def press_keys(self, keys):
        self._perform_actions("key", [{"type": type, "value": key} for key in keys for type in ("keyDown", "keyUp")])

    def _perform_actions(self, device, actions):
        sources = [{"type": device, "id": device, "actions": actions}]
        self._send_command("input.performActions", context=self._context, actions=sources)

    def _send_command(self, method, **params):
        self._websocket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self._websocket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]


@pytest.fixture
def tab(tmp_path):
    firefox = shutil.which("firefox-esr") or shutil.which("firefox")
    if firefox is None:
        pytest.skip("firefox is not on PATH")
    (profile := tmp_path / "profile").mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in OFFLINE_PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    log_path = tmp_path / "firefox.log"
    command = [firefox, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with log_path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            url = wait_until(lambda: re.search(r"BiDi listening on (ws:\S+)", log_path.read_text()))[1]
            with connect(f"{url}/session", proxy=None, open_timeout=60) as websocket:
                yield FirefoxTab(websocket)
        finally:
            process.terminate()


def test_playback_and_typing(tab, server, tmp_path, monkeypatch):
    def get_saved_texts():
        wait_until(lambda: tab.evaluate_script("Draft.unsaved.size === 0"))
        return [turn["text"] for turn in server.client.get_transcript(path)["turns"]]

    monkeypatch.setattr(realignment, "align_words", lambda recognizer, clip, words: None)
    path = server.client.add_recording()
    tab.open_url(f"{server.url}/?token={TOKEN}#{path.removeprefix('/api')}")
    wait_until(lambda: tab.evaluate_script(f"{AUDIO}?.readyState > 0"))
    tab.click_word("train", click_count=2)
    tab.press_keys(f"night ferry{ESCAPE}")
    wait_until(lambda: tab.evaluate_script(f"{AUDIO}.currentTime > 9.5"))
    assert tab.evaluate_script(f"{AUDIO}.played.start(0)") == pytest.approx(9, abs=0.1)
    tab.press_keys(f"{ESCAPE}{END}{ARROW_RIGHT}{DELETE}{DELETE}But of")
    assert tab.evaluate_script(f"{AUDIO}.paused")
    assert get_saved_texts()[1:3] == [LINES[1].replace("train", "night ferry"), LINES[2].replace("Of", "But of")]
    tab.press_keys(f"{HOME}{BACKSPACE}")
    assert len(get_saved_texts()) == 3

    (page_path := tmp_path / "page.html").write_text(html.render(build_transcript(), EXAMPLE_AUDIO), encoding="utf-8")
    tab.open_url(page_path.as_uri())
    tab.click_word("Would")
    wait_until(lambda: tab.evaluate_script(f"{AUDIO}.currentTime > 15.6"))
    assert tab.evaluate_script(f"{AUDIO}.played.start(0)") == pytest.approx(15, abs=0.1)
