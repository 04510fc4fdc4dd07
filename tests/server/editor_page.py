"""A page object for the transcript editor, driven by real key presses and clicks."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect


class EditorPage:
    """A new recording that is open in the editor."""

    def __init__(self, page, server, query_string="", **upload_fields):
        self.page, self.server, self.client = page, server, server.client
        self.path = server.client.add_recording(**upload_fields)
        page.goto(f"{server.url}/#{self.path.removeprefix('/api')}{query_string}")
        expect(page.locator(".word").first).to_be_attached()

    def locate_word(self, text):
        return self.page.locator(".word").get_by_text(text, exact=True).first

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def click_before(self, text, **options):
        self.locate_word(text).click(position={"x": 1, "y": 8}, **options)

    def click_after(self, text, **options):
        word = self.locate_word(text)
        word.click(position={"x": word.bounding_box()["width"] - 1, "y": 8}, **options)

    def select_words(self, first_text, last_text):
        self.click_before(first_text)
        self.click_after(last_text, modifiers=["Shift"])

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type_text(self, text):
        self.page.keyboard.type(text)

    def get_saved_transcript(self):
        expect(self.page.locator("dialog")).to_have_count(0)
        self.page.wait_for_function("() => Draft.unsaved.size === 0")
        return self.client.get_transcript(self.path)

    def get_saved_texts(self):
        return [turn["text"] for turn in self.get_saved_transcript()["turns"]]

    def get_saved_words(self):
        """Map each word's text to its last occurrence."""
        return {word["text"]: word for turn in self.get_saved_transcript()["turns"] for word in turn["words"]}

    def get_saved_labels(self):
        return [(turn["speaker"], turn["role"]) for turn in self.get_saved_transcript()["turns"]]

    def get_audio_property(self, name):
        return self.page.locator("audio").evaluate("(audio, name) => audio[name]", name)
