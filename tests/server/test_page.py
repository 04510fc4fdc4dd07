"""The self-contained page: its decoded audio, and its behaviour in a browser."""

import base64
import io
import re
from dataclasses import replace

import av
import numpy as np
import pytest

from rolecall import Speaker, Transcript, Turn, Word
from rolecall.formats import html
from rolecall.redaction import MASK, Kind
from tests.server.fakes import EXAMPLE_AUDIO, build_transcript

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "</script><!--<img src=x onerror=alert(1)>{script}&amp;"


@pytest.fixture
def open_transcript(page, tmp_path):
    def open_transcript(transcript, audio=None, fragment=""):
        path = tmp_path / "page.html"
        path.write_text(html.render(transcript, audio), encoding="utf-8")
        page.goto(path.as_uri() + fragment)

    return open_transcript


def compute_frame_rms(page_html):
    """Return the RMS amplitude of each 0.1 s frame of the page's embedded audio."""
    audio = base64.b64decode(re.search(r'id="audio">(.*?)</script>', page_html)[1])
    with av.open(io.BytesIO(audio)) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    return samples[: len(samples) // 4800 * 4800].reshape(-1, 4800).std(axis=1)


def test_audio_is_compressed_aligned_and_muted_where_redacted():
    tone = np.sin(np.arange(40 * 16_000) / 8).astype(np.float32) / 4
    tone[35 * 16_000 : 36 * 16_000] = 0
    words = (Word("Card", 0, 29), Word("4111", 29, 31), Word("thanks", 31, 38))
    plain = Transcript("call", 40, (Turn("A", 0, 38, words),), (Speaker("A"),))
    masked = replace(plain, turns=(Turn("A", 0, 38, (words[0], Word("[redacted].", 29, 31), words[2])),))

    def find_silent_frames(transcript, **options):
        return set(np.flatnonzero(compute_frame_rms(html.render(transcript, tone, **options)) < 0.1))

    pause, gap = set(range(350, 360)), set(range(382, 400))
    assert find_silent_frames(plain) == pause
    assert find_silent_frames(plain, redacted=True) == pause | gap
    assert find_silent_frames(masked) == set(range(287, 313)) | pause | gap
    assert len(html.render(plain, tone)) - len(html.render(plain)) < 40 * 4000


def test_rendering_is_deterministic():
    with EXAMPLE_AUDIO.open("rb") as file:
        assert html.render(build_transcript(), file) == html.render(build_transcript(), file)


def test_page_shows_roles_low_confidence_words_talk_time_and_evidence(page, open_transcript):
    open_transcript(build_transcript())
    expect(page.locator(".lane-names div")).to_have_text(["Speaker 1 · agent", "Speaker 2 · customer"])
    expect(page.locator(".low-confidence")).to_have_text(["train"])
    expect(page.locator(".legend li")).to_have_text(["Speaker 1 · agent51%", "Speaker 2 · customer49%"])
    expect(page.locator(".hint").first).to_contain_text("Why agent: 97% sure")
    colors = page.locator(".turn p").evaluate_all("all => all.map(p => getComputedStyle(p).borderLeftColor)")
    assert colors[0] == colors[2] != colors[1] == colors[3]
    expect(page.get_by_role("button", name="Play")).to_be_disabled()
    page.get_by_role("button", name="can i help").click()
    expect(page.locator(".match")).to_have_text(["can", "I", "help"])


def test_clicking_a_word_starts_playback_there(page, open_transcript):
    open_transcript(build_transcript(), EXAMPLE_AUDIO)
    page.get_by_text("Would", exact=True).click()
    page.wait_for_function("() => document.querySelector('audio').currentTime > 15.6")
    page.keyboard.press(" ")
    assert page.evaluate("document.querySelector('audio').played.start(0)") == pytest.approx(15, abs=0.05)
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    page.get_by_role("slider").press("Home")
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    expect(page.locator(".playing")).to_have_text("Friday,")


def test_keyboard_and_search(page, open_transcript):
    open_transcript(build_transcript())
    for key, word in [
        ("ArrowRight", "Good"),
        ("ArrowDown", "Hi."),
        ("ArrowLeft", "you?"),
        ("n", "train"),
        ("N", "train"),
    ]:
        page.keyboard.press(key)
        expect(page.locator(":focus")).to_have_text(word)
    page.keyboard.type("/ZOE at the cafe")
    expect(page.locator(".match")).to_have_text(["Zoë", "at", "the", "café."])
    page.get_by_role("searchbox").fill("morning")
    page.keyboard.press("Enter")
    expect(page.locator(".count")).to_have_text("2 of 2")
    page.keyboard.press("Escape")
    expect(page.locator(":focus")).to_have_text("morning?")


def test_words_and_names_are_not_parsed_as_html(page, open_transcript):
    turn = Turn(MARKUP, 0, 1, (Word(MARKUP, 0, 1, 0.1, (MARKUP,)),), MARKUP)
    open_transcript(
        Transcript(MARKUP, 1, (turn,), (Speaker(MARKUP, MARKUP, 0.5, (MARKUP,)),), MARKUP, MARKUP, (MARKUP,))
    )
    for selector in ("h1", ".word", ".turn-speaker b", ".turn .role", ".note", ".phrases", "h3", ".lane-names"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    assert (page.title(), page.locator("img").count()) == (MARKUP, 0)


def test_empty_transcript_renders(page, open_transcript):
    open_transcript(Transcript("quiet", 0, (), ()))
    page.keyboard.type("n p/x")
    expect(page.locator(".text")).to_have_text(re.compile("No speech"))


def test_two_hour_transcript_creates_word_elements_lazily(page, open_transcript):
    open_transcript(build_transcript(turn_count=1030))
    page.keyboard.type("/zoe")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".count")).to_have_text("257 of 257")
    expect(page.locator(".cursor")).to_be_in_viewport()
    assert page.locator(".turn").count() == 1030
    assert page.locator(".word").count() < 1000


def test_search_ignores_hyphens_and_digit_grouping(page, open_transcript):
    words = tuple(Word(text, 0, 1) for text in ["Harper", "Valley,", "well-known", "880-576-7196", "we'll"])
    open_transcript(Transcript("call", 1, (Turn("A", 0, 1, words),), (Speaker("A"),)))
    for query, expected in [
        ("harper-valley", ["Harper", "Valley,"]),
        ("well known", ["well-known"]),
        ("8805767196", ["880-576-7196"]),
        ("576 7196", ["880-576-7196"]),
        ("we\N{RIGHT SINGLE QUOTATION MARK}ll", ["well-known", "we'll"]),
        ("perval", []),
    ]:
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(".match")).to_have_text(expected)


def test_every_kind_of_mask_is_marked(page, open_transcript):
    masks = [MASK, *(f"[{kind.name}]," for kind in Kind)]
    words = tuple(Word(text, 0, 1) for text in [*masks, "[laughter]"])
    open_transcript(Transcript("call", 1, (Turn("A", 0, 1, words),), (Speaker("A"),)))
    expect(page.locator(".mask")).to_have_text(masks)


def test_time_fragment_moves_the_cursor(page, open_transcript):
    open_transcript(build_transcript(turn_count=100), fragment="#t=569")
    expect(page.locator(".cursor")).to_have_text("train")
    expect(page.locator(".cursor")).to_be_in_viewport()
    page.evaluate("location.hash = 't=0.6'")
    expect(page.locator(".cursor")).to_have_text("morning,")


MIN_CONTRAST_SCRIPT = """elements => Math.min(...elements.map((element) => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    const paint = (color) => {
        context.fillStyle = color;
        context.fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data].map((value) =>
            value <= 10 ? value / 255 / 12.92 : ((value / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    paint(getComputedStyle(document.body).backgroundColor);
    const { backgroundColor, color } = getComputedStyle(element);
    const ratio = paint(backgroundColor) / paint(color);
    return Math.max(ratio, 1 / ratio);
}))"""


@pytest.mark.parametrize(("color_scheme", "width"), [("light", 1280), ("dark", 360)])
def test_labels_masks_and_role_contrast(page, open_transcript, color_scheme, width):
    page.emulate_media(color_scheme=color_scheme)
    page.set_viewport_size({"width": width, "height": 800})
    speakers = [Speaker(f"Alexandra{index} Featherstonehaugh", f"project manager {index}") for index in range(8)]
    words = (Word("[NAME].", 0, 1), Word("Hello", 1, 2))
    open_transcript(Transcript("call", 2, tuple(Turn(one.name, 0, 2, words, one.role) for one in speakers), speakers))
    colors = page.locator(".turn .role").evaluate_all("all => all.map(pill => getComputedStyle(pill).color)")
    assert len(set(colors)) == 8
    assert page.locator(".role, .mask").evaluate_all(MIN_CONTRAST_SCRIPT) >= 4.5
    assert page.locator(".turn-speaker").first.bounding_box()["height"] < 25
    assert page.locator(".turn header").first.bounding_box()["height"] < 60
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.locator(".mask").first).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")
