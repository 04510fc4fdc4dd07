"""The transcript editor in Chromium, with a fake transcriber and no forced alignment."""

import random
import re
from dataclasses import replace

import pytest

from rolecall import Speaker, Transcript, Turn, Word
from rolecall.redaction import mask_words
from rolecall.server import realignment
from tests.server.editor_page import EditorPage, expect
from tests.server.fakes import LINES, FakeTranscriber, build_transcript
from tests.server.helpers import rename_speaker, replace_word

MARKUP = "<img/src=x/onerror=alert(1)>"
DIGITS = "five zero seven oh oh oh one eight nine too."


@pytest.fixture(autouse=True)
def disable_alignment(monkeypatch):
    monkeypatch.setattr(realignment, "align_words", lambda recognizer, clip, words: None)


@pytest.fixture
def editor(page, server):
    return EditorPage(page, server)


@pytest.fixture
def open_editor(page, start_server):
    def open_editor(transcript, query_string="", **options):
        return EditorPage(page, start_server(FakeTranscriber(lambda name: transcript, **options)), query_string)

    return open_editor


def build_number_transcript():
    words = [Word(text, index / 2, index / 2 + 0.4) for index, text in enumerate(f"It is {DIGITS}".split())]
    words[4] = replace(words[4], confidence=0.5, alternatives=("507-000-1892", "eleven"))
    return Transcript("call", 29, (Turn("Speaker 1", 0, 5.9, tuple(words)),), (Speaker("Speaker 1"),))


def test_typing_over_a_range_keeps_its_interval_and_is_one_undo_step(open_editor):
    editor = open_editor(build_number_transcript())
    editor.select_words("five", "too.")
    editor.press_keys("Backspace")
    editor.type_text("507-000-1893")
    editor.press_keys("Backspace", "2")
    word = editor.get_saved_words()["507-000-1892"]
    assert (word["start"], word["end"], word["confidence"], word["alternatives"]) == (1, 5.9, 1, [])
    assert "00:00:05,900" in editor.client.get(f"{editor.path}/export/srt").text
    editor.press_keys("Control+z")
    assert editor.get_saved_texts() == [f"It is {DIGITS}"]


def test_multiword_alternative_replaces_all_its_words(page, open_editor):
    editor = open_editor(build_number_transcript())
    page.locator(".low-confidence").click()
    editor.click_button("507-000-1892")
    assert editor.get_saved_texts() == ["It is 507-000-1892."]
    editor.press_keys("Control+z")
    assert editor.get_saved_texts() == [f"It is {DIGITS}"]
    editor.press_keys("Alt+n", "Alt+a")
    expect(page.locator(":focus")).to_have_text("507-000-1892")
    editor.press_keys("ArrowRight", "Enter")
    assert editor.get_saved_texts() == [f"It is {DIGITS.replace('seven', 'eleven')}"]


def test_typed_letters_are_never_shortcuts_and_survive_a_click_elsewhere(page, editor):
    editor.locate_word("train").dblclick()
    editor.type_text("cards too\n")
    editor.click_after("travel")
    editor.type_text(f"s {MARKUP}")
    editor.locate_word("please.").click()
    assert editor.get_saved_texts() == [
        LINES[0].replace("travel", f"travels {MARKUP}"),
        LINES[1].replace("train", "cards too"),
        *LINES[2:],
    ]
    assert editor.get_saved_labels() == [("Speaker 1", "agent"), ("Speaker 2", "customer")] * 2
    assert page.locator("img").count() == 0


def test_caret_keys_paste_and_composition(page, editor):
    editor.click_after("you?")
    editor.press_keys("ArrowRight", "Delete", "Delete")
    editor.type_text("Hello")
    editor.press_keys("Home", "ArrowLeft", "Control+Shift+ArrowLeft", "Control+Shift+ArrowLeft", "Control+x")
    editor.press_keys("Control+End", " ", "Control+v", " ")
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "\N{ACUTE ACCENT}", "selectionStart": 1, "selectionEnd": 1})
    session.send("Input.insertText", {"text": "É"})
    editor.type_text("va Smith")
    editor.press_keys("Control+Backspace")
    assert editor.get_saved_texts() == [
        LINES[0].removesuffix(" you?"),
        LINES[1].replace("Hi", "Hello"),
        LINES[2],
        f"{LINES[3]} you? Éva",
    ]


def test_typing_over_a_whole_turn_or_a_word_with_its_space(editor):
    editor.locate_word("Would").click(click_count=3)
    editor.type_text("Yes.")
    editor.click_before("booked")
    editor.press_keys(*["Shift+ArrowRight"] * len("booked "))
    editor.type_text("took")
    assert editor.get_saved_texts() == [LINES[0], LINES[1].replace("booked", "took"), "Yes.", LINES[3]]


def test_random_replacements_match_string_editing_and_keep_times_ordered(page, editor):
    generator, turn = random.Random(0), editor.get_saved_transcript()["turns"][1]
    texts, edits = [turn["text"]], []
    for _ in range(400):
        start = generator.randint(0, len(texts[-1]))
        end = min(start + generator.choice([0, 0, 1, 3, 12]), len(texts[-1]))
        edits.append((start, end, "".join(generator.choices("aB ,7", k=generator.randint(0, 6)))))
        texts.append(texts[-1][:start] + edits[-1][2] + texts[-1][end:])
    script = "([turn, edits]) => edits.map((edit) => (turn = replaceTurnText(turn, ...edit, 29)))"
    for text, edited in zip(texts[1:], page.evaluate(script, [turn, edits]), strict=True):
        assert [word["text"] for word in edited["words"]] == text.split()
        word_times = [word[edge] for word in edited["words"] for edge in ("start", "end")]
        times = [0, edited["start"], *word_times, edited["end"], 29]
        assert times == sorted(times)


def test_undo_and_redo_show_the_change_and_restore_the_review_state(page, editor):
    def is_reviewed():
        editor.get_saved_transcript()
        return editor.client.get(editor.path).json()["reviewed"]

    editor.press_keys("Alt+n")
    editor.type_text("ferry")
    editor.locate_word("travel").dblclick()
    editor.type_text("help")
    assert is_reviewed()
    editor.click_button("Undo")
    expect(page.locator(".change-status")).to_have_text("Undone: “travel” → “help”")
    expect(page.locator(".changed")).to_have_text(["travel"])
    editor.press_keys(" ")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert editor.get_saved_texts()[:2] == [LINES[0], LINES[1].replace("train", "ferry")]
    editor.click_button("Undo")
    assert not is_reviewed()
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    editor.click_button("Redo")
    editor.type_text("boat")
    assert editor.get_saved_texts()[1] == LINES[1].replace("train", "ferryboat")
    assert is_reviewed()


def test_deleting_all_words_keeps_the_caret(page, editor):
    editor.select_words("Yes,", "café.")
    editor.press_keys("Delete")
    assert editor.get_saved_texts() == list(LINES[:3])
    editor.type_text("No.")
    assert editor.get_saved_texts() == [*LINES[:3], "No."]
    editor.press_keys(*["Backspace"] * 4, "!")
    assert editor.get_saved_texts() == [*LINES[:2], f"{LINES[2]}!"]
    editor.select_words("desk.", "Would")
    editor.type_text("counter.")
    assert editor.get_saved_texts() == [
        "Good morning, you have reached the travel counter.",
        "you like to leave in the morning?!",
    ]
    editor.press_keys("Control+a", "Backspace")
    assert editor.get_saved_transcript()["speakers"] == []
    editor.type_text("Silence")
    assert editor.get_saved_texts() == ["Silence"]


def test_split_join_and_insert_turns(page, editor):
    editor.click_before("How")
    editor.press_keys("Enter")
    turns = editor.get_saved_transcript()["turns"]
    assert (turns[0]["end"], turns[1]["start"], turns[1]["text"]) == (3.95, 4, "How can I help you?")
    editor.press_keys("Backspace")
    assert editor.get_saved_texts() == list(LINES)
    page.locator(".waveform").click(position={"x": 50 * 13.5, "y": 10})
    editor.click_button("Insert")
    editor.type_text("I see.\n")
    reply = editor.get_saved_transcript()["turns"][2]
    assert (reply["speaker"], reply["role"], reply["channel"], reply["text"]) == ("Speaker 1", "agent", 0, "I see.")
    assert reply["start"] == pytest.approx(13.5, abs=0.15)
    editor.click_before("Would")
    editor.click_button("Join")
    assert editor.get_saved_texts() == [*LINES[:2], f"I see. {LINES[2]}", LINES[3]]


def test_find_and_replace_matches_whole_words(page, editor):
    editor.press_keys("Control+h")
    editor.type_text("morning")
    editor.press_keys("Tab")
    editor.type_text("evening\n")
    assert [text.count("evening") for text in editor.get_saved_texts()] == [1, 0, 0, 0]
    page.get_by_role("searchbox").fill("i")
    page.get_by_label("Replace with").fill("we")
    editor.click_button("Replace all")
    assert editor.get_saved_texts()[1] == "Hi. we booked a train for Friday, and we need to change it."
    assert editor.get_saved_words()["we"]["start"] == 22
    editor.press_keys("Escape", "Control+z")
    assert editor.get_saved_texts()[1:] == list(LINES[1:])


def test_playback_keys_work_while_typing(page, open_editor):
    editor = open_editor(build_transcript(), "?t=15.1&q=like")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert page.evaluate("document.querySelector('audio').currentTime") >= 15.1
    expect(page.locator(".match")).to_have_text(["like"])
    editor.click_after("booked")
    editor.type_text(" not")
    editor.press_keys("Escape")
    assert editor.get_audio_property("paused")
    paused_time = editor.get_audio_property("currentTime")
    editor.press_keys("Alt+j")
    assert editor.get_audio_property("currentTime") == pytest.approx(paused_time - 3, abs=0.1)
    editor.type_text("hing but")
    assert "booked nothing but a train" in editor.get_saved_texts()[1]
    expect(page.locator(".waveform path")).to_have_count(4)  # masks, two roles, and the audio between words


def test_merging_speakers_asks_and_leaves_one_role(page, editor):
    editor.press_keys("Alt+n", "Alt+s")
    editor.type_text("speaker 1\n")
    expect(page.get_by_role("dialog")).to_contain_text("Merge Speaker 2 into Speaker 1?")
    editor.press_keys("Escape")
    assert len(editor.get_saved_transcript()["speakers"]) == 2
    editor.press_keys("Alt+s")
    editor.type_text("speaker 1\n")
    editor.click_button("Merge")
    assert editor.get_saved_labels() == [("Speaker 1", "agent")] * 4

    editor.press_keys("Alt+w", "Tab")
    editor.type_text("adviser\n")
    assert editor.get_saved_labels()[1:3] == [("Speaker 1", "agent"), ("Speaker 1", "adviser")]
    editor.press_keys("Alt+s")
    editor.type_text(f"{MARKUP}\n")
    assert editor.get_saved_labels() == [(MARKUP, "agent")] * 5


def test_speakers_in_one_role_have_their_own_lanes_and_colors_survive_reload(page, editor):
    def get_colors():
        return page.locator(".turn p").evaluate_all("all => all.map(p => getComputedStyle(p).borderLeftColor)")

    editor.press_keys("Alt+n", "Alt+s", "Tab")
    editor.type_text("Agent\n")
    expect(page.locator(".legend li")).to_have_text(["Speaker 1 · agent51%", "Speaker 2 · agent49%"])
    expect(page.locator(".lane")).to_have_count(2)
    editor.get_saved_transcript()
    editor.press_keys("Alt+s", "Tab")
    editor.type_text("banker\n")
    editor.get_saved_transcript()
    colors = get_colors()
    page.reload()
    expect(page.locator(".turn")).to_have_count(4)
    assert get_colors() == colors != [colors[0]] * 4


def test_undoing_the_only_mask_restores_the_audio(page, editor):
    editor.select_words("train", "Friday,")
    editor.click_button("Mask")
    transcript = editor.get_saved_transcript()
    assert transcript["turns"][1]["text"] == "Hi. I booked a [redacted], and I need to change it."
    assert [8.7, 10.75] in transcript["masked_intervals"]
    expect(page.get_by_role("button", name="Unmask")).to_be_visible()
    editor.press_keys("Control+z")
    transcript = editor.get_saved_transcript()
    assert (transcript["turns"][1]["text"], transcript["masked_intervals"], transcript["is_redacted"]) == (
        LINES[1],
        [],
        False,
    )


def test_undoing_a_mask_keeps_the_earlier_mask_under_it(open_editor):
    editor = open_editor(mask_words(build_transcript(), 17, 19))
    intervals = editor.get_saved_transcript()["masked_intervals"]
    editor.click_after("[redacted]")
    editor.press_keys("Backspace")
    editor.type_text("seat")
    editor.select_words("booked", "seat")
    editor.press_keys("Alt+m")
    assert editor.get_saved_transcript()["masked_intervals"] != intervals
    editor.press_keys("Control+z")
    assert "booked a seat Friday" in editor.get_saved_texts()[1]
    assert editor.get_saved_transcript()["masked_intervals"] == intervals


def test_corrections_are_retried_while_server_is_unreachable(page, editor):
    page.route("**/transcript", lambda route: route.abort())
    editor.press_keys("Alt+n")
    editor.type_text("ferry")
    expect(page.locator(".saved")).to_have_text(re.compile("Not saved yet"))
    editor.type_text(" trip")
    page.unroute("**/transcript")
    assert "booked a ferry trip for" in editor.get_saved_texts()[1]


def test_concurrent_rename_is_merged_and_concurrent_text_is_not_overwritten(page, editor):
    page.route(f"**{editor.path}", lambda route: route.fulfill(json=stale_status) if is_stale else route.continue_())
    stale_status, is_stale = editor.client.get(editor.path).json(), False
    editor.press_keys("Alt+n")
    editor.type_text("fer")
    editor.get_saved_transcript()
    stale_status, is_stale = editor.client.get(editor.path).json(), True  # polling must not see the changes first
    editor.client.send_correction(editor.path, rename_speaker("Speaker 2", "Speaker 7"))
    editor.type_text("ry")
    turn = editor.get_saved_transcript()["turns"][1]
    assert (turn["speaker"], turn["text"]) == ("Speaker 7", LINES[1].replace("train", "ferry"))
    stale_status = editor.client.get(editor.path).json()
    editor.client.send_correction(editor.path, replace_word("Friday,", "Monday,"))
    editor.type_text("s")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    expect(page.locator(".turn p").nth(1)).to_contain_text("ferry for Monday")


def test_typing_in_two_hour_transcript_sends_and_renders_one_turn(page, open_editor):
    editor = open_editor(build_transcript(turn_count=1030))
    page.evaluate("window.rows = new Set(document.querySelectorAll('.turn'))")
    editor.press_keys("Alt+Shift+n")
    with page.expect_request(lambda request: request.method == "PATCH") as captured:
        editor.type_text("ferry")
    assert len(captured.value.post_data_json["turns"]) == 1
    assert "ferry" in editor.get_saved_texts()[1029]
    assert page.evaluate("[...document.querySelectorAll('.turn')].filter((row) => !rows.has(row)).length") == 1
    expect(page.locator(".cursor")).to_be_in_viewport()
    assert page.locator(".word").count() < 1000
