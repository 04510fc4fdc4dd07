"""The editor with the real recogniser: realignment, masks that stay silent, and unmasking."""

import base64
import io
import re

import pytest

from corpora.loaders import get_audio_path, load_audio
from rolecall import Word
from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.server import learning
from rolecall.server.realignment import Clip, align_words
from tests.server.editor_page import EditorPage, expect


@pytest.fixture
def editor(page, start_server, transcriber, monkeypatch):
    monkeypatch.setattr(learning.teaching, "correct", lambda *arguments: None)
    page.set_default_timeout(120_000)
    return EditorPage(page, start_server(transcriber))


def transcribe_exported_audio(editor, transcriber, start, end):
    page_html = editor.client.get(f"{editor.path}/export/html").text
    audio = io.BytesIO(base64.b64decode(re.search(r'id="audio">(.*?)</script>', page_html)[1]))
    with open_recording(audio) as recording:
        return transcriber.transcribe(recording.read(0, start, end), speakers=1, roles="none").text.lower()


def test_typed_words_are_realigned_and_masked_audio_stays_silent(page, editor, transcriber):
    def get_times(words, *texts):
        return [words[text][edge] for text in texts for edge in ("start", "end")]

    recognized = editor.get_saved_words()
    editor.select_words("pay", "anything?")
    editor.press_keys("Shift+Home", "Home", "Shift+End", "Backspace")
    editor.locate_word("travel").click()
    assert "please." not in editor.get_saved_words()
    editor.press_keys("Alt+i")
    page.get_by_label("Starts at").fill("0:14.5")
    page.get_by_label("Words").fill("In the morning, please. Do I have to pay anything?")
    editor.press_keys("Enter")
    expected = pytest.approx(get_times(recognized, "please.", "pay", "anything?"), abs=0.3)
    assert get_times(editor.get_saved_words(), "please.", "pay", "anything?") == expected

    editor.select_words("train", "Friday,")
    editor.press_keys("Alt+m")
    editor.type_text(" so")
    editor.click_before("[redacted],")
    editor.type_text("new ")
    assert "booked a new [redacted], so and" in editor.get_saved_texts()[1]
    editor.select_words("new", "[redacted],")
    editor.type_text("one two three four [redacted],")
    assert "booked a one two three four [redacted], so and" in editor.get_saved_texts()[1]
    heard = transcribe_exported_audio(editor, transcriber, 5, 10.5)
    assert "saturday" in heard
    assert not re.search("train|friday", heard)

    editor.press_keys(*["Control+z"] * 3)
    editor.locate_word("[redacted],").click()
    editor.click_button("Unmask")
    expect(page.locator(".mask")).to_have_count(0, timeout=120_000)
    assert "booked a train for Friday, and" in editor.get_saved_texts()[1]
    assert "train for friday" in transcribe_exported_audio(editor, transcriber, 5, 10.5)


def test_formatted_number_is_aligned_to_all_its_spoken_digits(corpora, recognizer):
    samples = load_audio(get_audio_path("bank-calls", "d69cc21d8dc747ef"), "stereo")[1]
    words = [Word("number", 18.4, 19.1), Word("is", 18.7, 19.3), Word("054-818-5193.", 18.9, 27)]
    intervals = align_words(recognizer, Clip(17, samples[17 * SAMPLE_RATE : 28 * SAMPLE_RATE]), words)
    assert intervals[-1] == pytest.approx((19.12, 25.2), abs=0.2)
